import {byId, clock, el, get, link, money, redraw} from './dom.js';

let subject = '';

export function ask(next) {
  subject = next;
  byId('why').hidden = !subject;
  redraw(byId('answer'), subject, () => [el('h2', '', subject)]);
  return refreshAnswer();
}

export async function refreshAnswer() {
  const asked = subject;
  if (!asked) return;
  const [why, node] = await Promise.all([
    get('api/why', {subject: asked}).catch(error => ({summary: error.message})),
    asked.startsWith('node/') && get('ui/node', {name: asked.slice('node/'.length)}).catch(() => false),
  ]);
  if (asked === subject) redraw(byId('answer'), [asked, why, node], answer);
}

function answer([asked, why, node]) {
  return [
    el('h2', '', asked),
    node && el('p', 'quiet', [node.type, node.spot && 'spot', node.zone, node.pool && 'pool ' + node.pool].filter(Boolean).join(' · ')),
    el('p', 'summary', why.reason && el('span', 'badge', why.reason), why.summary),
    why.node && !node && el('p', '', 'Node: ', link('node/' + why.node, why.node)),
    why.hourlyCost && el('p', '', `Keeping it costs ${money(why.hourlyCost)} an hour.`),
    why.nextCheck && el('p', '', `Next check at ${clock(why.nextCheck)}.`),
    el('ul', 'rows', ...(why.blockers ?? []).map(blocker)),
    ...(node?.gauges ?? []).map(gauge),
    node?.podNames && el('h3', '', 'Pods'),
    el('ul', 'pods', ...(node?.podNames ?? []).map(name => el('li', '', link('pod/' + name, name)))),
  ];
}

const blocker = b => el('li', '',
  el('span', 'badge warning', b.reason),
  /^(pod|node)\//.test(b.object) ? link(b.object, b.object) : b.object,
  el('p', '', b.detail),
  b.remedy && el('p', 'quiet', 'What would help: ' + b.remedy));

function gauge(g) {
  const bar = el('progress');
  Object.assign(bar, {max: 100, value: g.percent});
  return el('label', 'gauge', `${g.percent}% of ${g.of}`, bar);
}
