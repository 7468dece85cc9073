import {byId, count, dated, el, money, monthly, number, redraw} from './dom.js';

function figures(state) {
  if (!state.known) return ['Bill per hour', 'Lower bound', 'Nodes', 'Waiting pods'].map(name => [name, '–', '']);
  const nodes = state.nodes ?? [];
  const inState = (...states) => nodes.filter(node => states.includes(node.state)).length;
  const {bound, cost, saved} = state;
  const evictions = count(state.evictions, 'eviction') + ' in 24 h';
  return [
    ['Bill per hour', money(cost), `${monthly(cost)} a month${state.estimated ? ', estimated' : ''}`],
    saved && ['Saved by moves', saved.since ? '≈ ' + money(saved.amount) : '–', saved.since ? `since ${dated(saved.since)}` : 'no move has ended yet', evictions],
    ['Lower bound', bound || !cost ? money(bound) : '–',
      bound && cost >= bound ? `bill is ${(100 * (cost / bound - 1)).toFixed(1)}% above` : 'no fleet can cost less'],
    ['Nodes', number(nodes.length), `${inState('Upcoming')} coming, ${inState('Closing', 'Leaving')} leaving`],
    ['Waiting pods', number(state.pending), `${number(state.stuck)} cannot run`],
  ].filter(Boolean);
}

function headline({before, after, percent, evictions, others}, estimated) {
  const about = estimated || others ? 'about ' : '', change = before - after;
  const bills = `The bill would go from ${monthly(before)} to ${monthly(after)} a month, for ${count(evictions, 'eviction')}.` +
    (others ? ` Both include an estimate for ${count(others, 'node')} that Neap would leave alone.` : '');
  if (Math.abs(change) < 1e-9) return [el('p', 'headline', 'Neap finds nothing to save as things stand')];
  if (change < 0) return [el('p', 'headline', `Neap would spend ${about}${monthly(change)} a month more`), el('p', '', bills)];
  return [el('p', 'headline', 'Neap would save ', el('b', '', `${about}${monthly(change)} a month`), `, or ${percent}`), el('p', '', bills)];
}

const lever = step => el('li', '',
  el('span', 'aside amount', `${monthly(step.saving)} a month`), el('b', '', step.title),
  el('p', 'quiet', step.risk, step.evictions > 0 && ` It takes ${count(step.evictions, 'more eviction')}.`, step.workloads[0] && ` It concerns ${step.workloads[0]}.`),
  el('p', 'quiet', `In ${step.where}: `, el('code', '', step.configuration)));

const warning = w => el('li', '', el('span', 'badge warning', w.reason), `${w.object}: ${w.detail}`, w.more > 0 && ` (and ${number(w.more)} more)`);

function prospect([plan, estimated]) {
  if (!plan) return [el('p', 'headline', 'Working out what Neap would save')];
  const {levers, warnings} = plan;
  return [
    ...headline(plan, estimated),
    el('h2', '', 'Further steps, each by itself'),
    levers?.length ? el('ul', 'rows', ...levers.map(lever)) : el('p', 'quiet', levers ? 'None would save anything.' : 'They are being weighed.'),
    warnings && el('h2', '', 'Caveats'),
    warnings && el('ul', 'rows', ...warnings.map(warning)),
  ];
}

export function drawFigures(state) {
  byId('prospect').hidden = !state.dryRun;
  redraw(byId('prospect'), [state.prospect, state.estimated], prospect);
  redraw(byId('figures'), figures(state), all => all.map(([name, value, ...notes]) =>
    el('div', '', el('dt', '', name), el('dd', 'value', value), ...notes.map(note => el('dd', 'quiet', note)))));
}
