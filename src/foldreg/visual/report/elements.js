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

const formatLength = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3, useGrouping: false });
const formatShare = (share) => `${Math.floor(100 * share + 1e-9)}%`;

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

const NO_GAP = 65535;
const RAMP = [[0.2, 0.45, 0.95], [0.25, 0.8, 0.85], [0.98, 0.9, 0.35], [1, 0.55, 0.2]];
const BEYOND = [0.93, 0.16, 0.22];

/** The colour of a residual that is `share` of the colour scale. */
function gapColour(share) {
  if (share > 1) return BEYOND;
  const step = Math.min(Math.floor(3 * share), 2);
  return mixed([step + 1 - 3 * share, RAMP[step]], [3 * share - step, RAMP[step + 1]]);
}

