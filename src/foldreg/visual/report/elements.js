// Small helpers. Text goes into the page only as text nodes, so a file's name is never read as markup.

const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("histogram").namespaceURI, tag), attributes, children);

const cssColour = (colour) => `rgb(${colour.map((part) => Math.round(255 * part)).join(" ")})`;

/** Orange and blue, which tell apart with any colour vision; then hues that stay far from their neighbours'. */
function scanColour(scan) {
  if (scan < 2) return [[1, 0.66, 0.2], [0.3, 0.66, 1]][scan];
  return [0, 1, 2].map((part) => 0.7 + 0.3 * Math.cos(2.4 * scan - 2.8 - (2 * Math.PI * part) / 3));
}

function swatch(scan) {
  const dot = html("span", { class: "swatch" });
  dot.style.background = cssColour(scanColour(scan));
  return dot;
}

const formatNumber = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3, useGrouping: false });
const formatLength = (value) => `${formatNumber(value)} ${byId("unit").value}`.trim();

/** A percentage in which a little never reads as none, nor nearly all as all. */
function formatShare(share) {
  const nearestEnd = 100 * Math.min(share, 1 - share);
  return `${(100 * share).toFixed(nearestEnd > 0 ? Math.max(0, 1 - Math.floor(Math.log10(nearestEnd))) : 0)}%`;
}

/** The least of 1, 2 or 5 times a power of ten that is at least `value`. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return Number(([1, 2, 5, 10].find((step) => step * power >= value) * power).toPrecision(1));
}

function decoded(text, ArrayType) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  return new ArrayType(bytes.buffer);
}

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const mixed = (...terms) => [0, 1, 2].map((axis) => terms.reduce((sum, [share, v]) => sum + share * v[axis], 0));

const NO_GAP = -32768;
const RAMP = [[0.3, 0.85, 0.9], [0.4, 0.82, 0.58], [0.98, 0.9, 0.3]];
const [UNDER, OVER] = [[0.25, 0.25, 1], [0.95, 0.15, 0.2]];

/** The colour of a distance that is `share` of the colour scale, which runs from -1 to 1. */
function gapColour(share) {
  if (Math.abs(share) > 1) return share < 0 ? UNDER : OVER;
  return mixed([1 - Math.abs(share), RAMP[1]], [Math.abs(share), RAMP[share < 0 ? 0 : 2]]);
}

