// Names come from the cluster and may be hostile, so they only ever become text nodes.
export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(child => child || child === 0));
  return node;
}

// link is a button that opens the explanation of a subject.
export function link(subject, ...children) {
  const button = el('button', 'link', ...children);
  button.dataset.subject = subject;
  return button;
}

const drawn = new WeakMap();

// redraw leaves a part of the page alone while its data is the same, so that focus and selection survive.
export function redraw(parent, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(parent) === key) return;
  drawn.set(parent, key);
  parent.replaceChildren(...build(data).filter(Boolean));
}

export const byId = id => document.getElementById(id);
export const count = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
export const clock = at => new Date(at).toLocaleTimeString('en-GB');

export function money(amount) {
  const digits = amount >= 1000 ? 0 : amount >= 1 || amount === 0 ? 2 : 3;
  return '$' + amount.toLocaleString('en', {minimumFractionDigits: digits, maximumFractionDigits: digits});
}

export async function get(path, query) {
  const reply = await fetch(`${path}?${new URLSearchParams(query)}`);
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}
