import {drawChart} from './chart.js';
import {Refusal, byId, clock, day, el, get, redraw, subjectOf} from './dom.js';
import {drawFigures} from './figures.js';
import {drawFleet} from './fleet.js';
import {drawLists} from './lists.js';
import {ask, follow, refreshAnswer} from './why.js';

// latest is the last state that the controller gave.
let latest = null;

function draw(state) {
  latest = state;
  notice(state.notice);
  byId('clock').textContent = state.known ? `${state.version} · ${day(state.at)} ${clock(state.at)}` : state.version;
  redraw(byId('badges'), [state.simulated && 'Simulated machines and prices', state.dryRun && 'Shadow mode: nothing is changed'],
    badges => badges.map(text => text && el('span', 'badge', text)));
  drawFigures(state);
  drawChart(byId('chart'), state.history ?? [], state.known ? 'Gathering figures' : '–');
  drawFleet(byId('fleet'), state.nodes ?? [], state.known ? 'No nodes.' : '–');
  drawLists(state);
}

function notice(text) {
  const banner = byId('notice');
  if (banner.textContent !== text) Object.assign(banner, {textContent: text, hidden: !text});
  document.body.style.setProperty('--notice', banner.offsetHeight + 'px');
}

function unanswered(error) {
  const cause = error instanceof Refusal ? `The controller refuses: ${error.message.trim()}.` : 'The controller does not answer.';
  notice(latest?.known ? `${cause} These figures are stale: they are from ${clock(latest.at)}.` : cause);
}

async function poll() {
  try {
    if (!document.hidden) await Promise.all([get('ui/state').then(draw, unanswered), refreshAnswer()]);
  } finally {
    setTimeout(poll, 1000);
  }
}

document.addEventListener('click', event => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  link.focus({preventScroll: true});
  ask(subjectOf(link.hash));
});
document.addEventListener('keydown', event => event.key === 'Escape' && ask(''));
window.addEventListener('popstate', follow);
byId('close').addEventListener('click', () => ask(''));
byId('newer').addEventListener('click', () => {
  byId('decisions').scrollTop = 0;
  drawLists(latest);
});
byId('ask').addEventListener('submit', event => {
  event.preventDefault();
  ask(event.target.subject.value.trim());
});
follow();
poll();
