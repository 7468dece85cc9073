import {clock, dated, day, money} from './dom.js';

function shape(tag, attributes, text = '') {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// roundStep is the least of 1, 2 and 5 times a power of ten that is at least x.
function roundStep(x) {
  const power = 10 ** Math.floor(Math.log10(x));
  return power * [1, 2, 5, 10].find(factor => power * factor >= x);
}

export function drawChart(svg, points, empty) {
  const {width, height} = svg.getBoundingClientRect();
  if (points.length < 2) {
    svg.replaceChildren(shape('text', {x: width / 2, y: height / 2, 'text-anchor': 'middle'}, empty));
    return;
  }
  const left = 58, right = width - 4, top = 8, bottom = height - 22;
  const start = Date.parse(points[0].at), span = Date.parse(points.at(-1).at) - start;
  const highest = Math.max(0.01, ...points.map(p => Math.max(p.cost, p.bound)));
  const step = roundStep(highest / 4), steps = Math.ceil(highest / step);
  const x = time => left + (right - left) * (time - start) / span;
  const y = amount => bottom - (bottom - top) * amount / (step * steps);
  const path = field => points.map((p, i) => (i ? `H${x(Date.parse(p.at))}V` : `M${left},`) + y(p[field])).join('');

  const parts = [];
  for (let i = 0; i <= steps; i++) {
    parts.push(shape('path', {class: 'grid', d: `M${left},${y(i * step)}H${right}`}),
      shape('text', {x: left - 8, y: y(i * step) + 4, 'text-anchor': 'end'}, money(i * step)));
  }
  const label = span > 6 * 3600e3 || day(start) !== day(start + span) ? dated : clock;
  for (const [share, anchor] of [[0, 'start'], [0.5, 'middle'], [1, 'end']]) {
    if (anchor === 'middle' && width < 480) continue;
    const time = start + span * share;
    parts.push(shape('text', {x: x(time), y: height - 4, 'text-anchor': anchor}, label(time)));
  }
  svg.replaceChildren(...parts,
    shape('path', {class: 'area', d: `${path('cost')}V${bottom}H${left}Z`}),
    shape('path', {class: 'bound', d: path('bound')}),
    shape('path', {class: 'bill', d: path('cost')}));
}
