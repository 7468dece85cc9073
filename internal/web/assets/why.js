import {Refusal, addressOf, byId, clock, el, get, link, linkIn, money, redraw, subjectOf} from './dom.js';

// The address says what the panel is about, so that it survives a reload, follows Back, and can be sent on.
const subject = () => subjectOf(location.hash);

// opener had the focus when the panel opened, in that part of the page.
let opener = null, openerPart = null;

export function ask(next) {
  if (next === subject()) return;
  history.pushState(null, '', next ? addressOf(next) : location.pathname + location.search);
  follow();
}

// follow brings the panel in line with the address.
export function follow() {
  const panel = byId('why'), asked = subject();
  if (asked && !panel.contains(document.activeElement)) {
    opener = document.activeElement;
    openerPart = opener.parentElement?.closest('[id]');
  }
  const closing = !asked && !panel.hidden;
  panel.hidden = !asked;
  document.title = asked ? `${asked} · Neap` : 'Neap';
  redraw(byId('answer'), asked, () => [el('h2', '', asked)]);
  if (asked) panel.focus({preventScroll: true});
  else if (closing) returnFocus();
  refreshAnswer();
}

function returnFocus() {
  const successor = opener?.isConnected ? opener : openerPart && linkIn(openerPart, opener.hash);
  (successor && successor !== document.body ? successor : byId('ask').subject).focus({preventScroll: true});
}

export async function refreshAnswer() {
  const asked = subject();
  if (!asked) return;
  let why, node;
  try {
    why = await get('api/why', {subject: asked});
    node = why.subject.startsWith('node/') && await get('ui/node', {name: why.subject.slice('node/'.length)}).catch(ignoreRefusal);
  } catch (error) {
    // The last answer stands while there is none, and the page's notice says why.
    if (!(error instanceof Refusal)) return;
    why = {subject: asked, summary: error.message};
  }
  if (asked !== subject()) return;
  // A claim's address becomes that of its node.
  if (why.subject !== asked && why.subject.startsWith('node/')) history.replaceState(null, '', addressOf(why.subject));
  redraw(byId('answer'), [subject(), why, node], answer);
}

function ignoreRefusal(error) {
  if (!(error instanceof Refusal)) throw error;
  return false;
}

function answer([asked, why, node]) {
  return [
    el('h2', '', why.subject),
    why.subject.startsWith('pod/') && asked.split('/').at(-1) !== why.subject.split('/').at(-1) && el('p', 'quiet', `One of the pods of ${asked}`),
    node && el('p', 'quiet', [node.type, node.spot && 'spot', node.zone, node.pool && 'pool ' + node.pool].filter(Boolean).join(' · ')),
    el('p', 'summary', why.reason && el('span', 'badge', why.reason), why.summary),
    why.node && !node && el('p', '', 'Node: ', link('node/' + why.node, why.node)),
    why.hourlyCost && el('p', '', `It costs ${why.estimated ? 'an estimated ' : ''}${money(why.hourlyCost)} an hour.`),
    node && !node.pool && el('p', '', 'Its price is unknown, as Neap does not own it.'),
    why.nextCheck && el('p', '', `Next check at ${clock(why.nextCheck)}.`),
    why.blockers?.length && el('ul', 'rows', ...why.blockers.map(b => blocker(b, why.subject))),
    ...(node?.gauges ?? []).map(gauge),
    node?.podNames && el('h3', '', 'Pods'),
    node?.podNames && el('ul', 'pods', ...node.podNames.map(name => el('li', '', link('pod/' + name, name)))),
  ];
}

const blocker = (b, about) => el('li', '',
  el('span', 'badge warning', b.reason),
  b.object === about ? b.object : link(b.object),
  el('p', '', b.detail),
  b.remedy && el('p', 'quiet', 'What would help: ' + b.remedy));

function gauge(g) {
  const bar = el('progress');
  Object.assign(bar, {max: 100, value: g.percent});
  return el('label', 'gauge', `${g.percent}% of ${g.of}`, bar);
}
