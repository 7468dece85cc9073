import {addressOf, count, el, money, redraw} from './dom.js';

// Thousands of tiles are kept between updates, and touched only when they change.
let tiles = new Map();
const zoneBoxes = new Map(), poolBoxes = new Map();

function priceOf(node) {
  if (!node.pool) return 'price unknown';
  return `${node.estimated ? 'about ' : ''}${money(node.price)}/h`;
}

function tileOf(node, next) {
  const tile = tiles.get(node.name) ?? el('a');
  next.set(node.name, tile);
  const title = `${node.name}\n${node.type} ${node.spot ? 'spot' : ''} · ${priceOf(node)}\n` +
    `${node.state} · ${count(node.pods, 'pod')} · ${node.full}% requested`;
  if (tile.title !== title) {
    tile.title = title;
    tile.ariaLabel = title;
    tile.href = addressOf('node/' + node.name);
    tile.className = `tile ${node.state} ${node.spot ? 'spot' : ''}`;
    tile.style.setProperty('--full', node.full + '%');
  }
  return tile;
}

// arrange makes children the children of parent, moving as few as it can.
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let cursor = parent.firstElementChild;
  for (const child of children) {
    if (child === cursor) cursor = cursor.nextElementSibling;
    else parent.insertBefore(child, cursor);
  }
}

function box(boxes, key, className, heading, children) {
  if (!boxes.has(key)) boxes.set(key, el('div', className, el('h3'), el('div')));
  const node = boxes.get(key);
  redraw(node.firstChild, heading, ([name, note]) => [name, el('span', 'quiet', note)]);
  arrange(node.lastChild, children);
  return node;
}

// sortedGroups puts the group with no name last.
const sortedGroups = (nodes, field) =>
  [...Map.groupBy(nodes, node => node[field])].sort(([a], [b]) => !a - !b || a.localeCompare(b));

export function drawFleet(parent, nodes, empty) {
  const next = new Map();
  parent.dataset.density = nodes.length > 1200 ? 'high' : nodes.length > 200 ? 'medium' : 'low';
  const pools = sortedGroups(nodes, 'pool').map(([pool, inPool]) => {
    const zones = sortedGroups(inPool, 'zone').map(([zone, inZone]) =>
      box(zoneBoxes, JSON.stringify([pool, zone]), 'zone', [zone || 'zone unknown', inZone.length], inZone.map(node => tileOf(node, next))));
    const bill = pool ? ` · ${money(inPool.reduce((sum, node) => sum + node.price, 0))}/h` : '';
    return box(poolBoxes, pool, 'pool', [pool || 'Not owned by Neap', count(inPool.length, 'node') + bill], zones);
  });
  tiles = next;
  arrange(parent, pools.length ? pools : [el('p', 'quiet', empty)]);
}
