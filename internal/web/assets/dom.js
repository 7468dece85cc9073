// Names come from the cluster and may be hostile, so they only ever become text nodes.
export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(child => child || child === 0));
  return node;
}

// addressOf is where the explanation of a subject is found, and subjectOf its inverse.
export const addressOf = subject => '#' + subject.split('/').map(encodeURIComponent).join('/');

export function subjectOf(hash) {
  try {
    return decodeURIComponent(hash.slice(1));
  } catch {
    return hash.slice(1);
  }
}

// link opens the explanation of an object. One that has none, such as a budget, stays text.
export function link(subject, text = subject) {
  if (!subject.includes('/') || /^(plan|poddisruptionbudget)\//.test(subject)) return text;
  return Object.assign(el('a', 'link', text), {href: addressOf(subject)});
}

// linkIn finds the link to an address in a part of the page.
export const linkIn = (parent, hash) => [...parent.querySelectorAll('a')].find(a => a.hash === hash);

const drawn = new WeakMap();

// redraw leaves a part of the page alone while its data is the same. When it changes, the focus goes back to where it was.
export function redraw(parent, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(parent) === key) return;
  drawn.set(parent, key);
  const focused = parent.contains(document.activeElement) && document.activeElement !== parent && document.activeElement;
  parent.replaceChildren(...build(data).filter(Boolean));
  if (focused) (linkIn(parent, focused.hash) ?? parent.closest('[tabindex]'))?.focus({preventScroll: true});
}

export const byId = id => document.getElementById(id);
export const number = n => n.toLocaleString('en');
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

// Every time is in UTC, as are those in the controller's own messages.
const inUTC = (at, parts) => new Date(at).toLocaleString('en-GB', {timeZone: 'UTC', ...parts});
export const clock = at => inUTC(at, {timeStyle: 'medium'}) + ' UTC';
export const day = at => inUTC(at, {day: 'numeric', month: 'short'});
export const dated = at => `${day(at)} ${inUTC(at, {timeStyle: 'short'})} UTC`;

// moment gives the date of a time that is not of the same day as now.
export const moment = (at, now) => day(at) === day(now) ? clock(at) : dated(at);

export const hoursInMonth = 730;

export function money(amount) {
  const size = Math.abs(amount) < 0.0005 ? 0 : Math.abs(amount);
  const digits = size >= 1000 ? 0 : size >= 1 || size === 0 ? 2 : 3;
  return (amount < 0 && size ? '−$' : '$') + size.toLocaleString('en', {minimumFractionDigits: digits, maximumFractionDigits: digits});
}

export const monthly = hourly => '$' + number(Math.round(Math.abs(hourly) * hoursInMonth));

// Refusal is an answer of the controller's, as opposed to the lack of one.
export class Refusal extends Error {}

// A process that is frozen accepts connections and never answers.
const patience = 4000;

export async function get(path, query) {
  const reply = await fetch(`${path}?${new URLSearchParams(query)}`, {signal: AbortSignal.timeout(patience)});
  if (!reply.ok) throw new Refusal(await reply.text());
  return reply.json();
}
