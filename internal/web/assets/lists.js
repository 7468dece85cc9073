import {byId, count, el, link, moment, money, number, redraw} from './dom.js';

// A list that is scrolled is being read, and so is one under the pointer or the keyboard. Its rows hold still.
const beingRead = list => list.scrollTop > 0 || list.matches(':hover') && matchMedia('(hover: hover)').matches || list.querySelector(':focus-visible');

function fill(id, {rows, more}, empty, row) {
  redraw(byId(id), [rows ?? [], more, empty], ([all]) => [
    ...all.map(item => el('li', '', ...row(item))),
    !all.length && el('li', 'quiet', empty),
    more && el('li', 'quiet', `This list is cut short: ${count(more, 'more row')} not shown.`),
  ]);
}

// newestShown is the first row of the decisions as they are drawn.
let newestShown = '';

function drawDecisions(state, empty) {
  const decisions = state.decisions ?? [];
  const held = state.known && newestShown && beingRead(byId('decisions'));
  if (!held) {
    newestShown = JSON.stringify(decisions[0]);
    fill('decisions', {rows: decisions}, empty, event => [
      el('span', 'aside', moment(event.at, state.at)), el('span', event.warning ? 'badge warning' : 'badge', event.kind),
      link(event.object), el('p', 'quiet', event.message)]);
  }
  const position = decisions.findIndex(event => JSON.stringify(event) === newestShown);
  const newer = position < 0 ? decisions.length : position;
  Object.assign(byId('newer'), {hidden: !newer, textContent: `${number(newer)} newer`});
}

function moveRow(move, now) {
  const [first, ...others] = move.nodes;
  const outcome = move.over ? `realised ${money(move.realised)}/h` : 'under way';
  return [
    el('span', 'aside', moment(move.began, now)), link('node/' + first, first), others.length > 0 && ` and ${others.length} more`,
    el('p', 'quiet', `planned ${money(move.planned)}/h · `, el('span', move.missed ? 'missed' : 'realised', outcome),
      ` · ${count(move.evictions, 'eviction')}`, move.planned < 0 && ' · first stage of a replacement'),
  ];
}

export function drawLists(state) {
  const none = text => state.known ? text : '–';
  const {saved, at} = state;
  drawDecisions(state, none('None yet.'));
  fill('upcoming', {rows: state.upcoming}, none('None is being created.'), group => [
    el('span', 'aside', count(group.nodes, 'node')), link('group/' + group.name, group.name), el('p', 'quiet', 'pool ' + group.pool)]);
  const lists = {
    waiting: [state.waiting, 'Nothing is waiting.', row => [
      el('span', 'aside', count(row.count, 'pod')), link('pod/' + row.pod, row.workload),
      row.reason && el('p', '', el('span', 'badge warning', row.reason), row.detail)]],
    moves: [{rows: saved?.moves}, 'None yet.', move => moveRow(move, at)],
    evicted: [state.evicted, 'None.', row => [
      el('span', 'aside', count(row.count, 'eviction')), link(row.workload),
      el('p', 'quiet', `${number(row.toSave)} to save money · last at ${moment(row.last, at)}`)]],
  };
  for (const [id, [rows, empty, row]] of Object.entries(lists)) {
    if (!state.known || !byId(id).scrollTop) fill(id, rows, none(empty), row);
  }
  byId('harm').hidden = state.dryRun;
  byId('moves-note').textContent = saved?.planned > 0 ? `in all, ${Math.round(100 * saved.realised / saved.planned)}% of what was planned` : '';
}
