import {drawChart} from './chart.js';
import {byId, clock, count, el, get, link, money, redraw} from './dom.js';
import {drawFleet} from './fleet.js';
import {ask, refreshAnswer} from './why.js';

const hoursInMonth = 730;

function figures(state, nodes) {
  const inState = (...states) => nodes.filter(node => states.includes(node.state)).length;
  const plan = state.planned, bound = plan?.lowerBound;
  const stuck = (state.waiting ?? []).reduce((sum, row) => sum + (row.reason ? row.count : 0), 0);
  return [
    ['Bill per hour', money(state.cost), `${money(state.cost * hoursInMonth)} a month`],
    state.dryRun && plan && ['With Neap', money(plan.after),
      `${money(Math.abs(plan.before - plan.after) * hoursInMonth)} a month ${plan.after > plan.before ? 'more' : 'less'}`],
    ['Lower bound', plan ? money(bound) : '–',
      bound && state.cost >= bound ? `the bill is ${(100 * (state.cost / bound - 1)).toFixed(1)}% above` : 'no fleet can cost less'],
    ['Nodes', nodes.length.toLocaleString('en'), `${inState('Upcoming')} on the way, ${inState('Closing', 'Leaving')} leaving`],
    ['Waiting pods', state.pending.toLocaleString('en'), `${stuck} cannot run`],
  ].filter(Boolean);
}

function list(id, items, empty, row) {
  redraw(byId(id), items ?? [], all => all.length ? all.map(item => el('li', '', ...row(item))) : [el('li', 'quiet', empty)]);
}

function draw(state) {
  const nodes = state.nodes ?? [];
  notice(state.stale ? 'Nothing is removed while the view is stale: ' + state.stale
    : state.leading ? '' : 'This replica is not leading. Open the dashboard of the leader.');
  byId('clock').textContent = state.leading ? `${state.version} · ${clock(state.at)}` : state.version;
  redraw(byId('badges'), [state.simulated && 'Simulated machines and prices', state.dryRun && 'Shadow mode: nothing is changed'],
    badges => badges.map(text => text && el('span', 'badge', text)));
  redraw(byId('figures'), figures(state, nodes),
    all => all.map(([name, value, note]) => el('div', '', el('dt', '', name), el('dd', 'value', value), el('dd', 'quiet', note))));
  drawChart(byId('chart'), state.history ?? []);
  drawFleet(byId('fleet'), nodes);
  list('waiting', state.waiting, 'Nothing is waiting.', row => [
    el('span', 'aside', count(row.count, 'pod')), link('pod/' + row.pod, row.workload),
    row.reason && el('p', '', el('span', 'badge warning', row.reason), row.detail)]);
  list('upcoming', state.upcoming, 'None is being created.', group => [
    el('span', 'aside', count(group.nodes, 'node')), group.name, el('p', 'quiet', 'pool ' + group.pool)]);
  list('decisions', state.decisions, 'None yet.', event => [
    el('span', 'aside', clock(event.at)), el('span', event.warning ? 'badge warning' : 'badge', event.kind),
    /^(pod|node)\//.test(event.object) ? link(event.object, event.object) : event.object, el('p', 'quiet', event.message)]);
}

function notice(text) {
  Object.assign(byId('notice'), {textContent: text, hidden: !text});
}

async function follow() {
  if (!document.hidden) {
    const state = await get('ui/state').catch(() => notice('The controller does not answer. These figures are the last that it gave.'));
    if (state) draw(state);
    await refreshAnswer();
  }
  setTimeout(follow, 1000);
}

document.addEventListener('click', event => {
  const target = event.target.closest('[data-subject]');
  if (target) ask(target.dataset.subject);
});
document.addEventListener('keydown', event => event.key === 'Escape' && ask(''));
byId('close').addEventListener('click', () => ask(''));
byId('ask').addEventListener('submit', event => {
  event.preventDefault();
  ask(event.target.subject.value.trim());
});
follow();
