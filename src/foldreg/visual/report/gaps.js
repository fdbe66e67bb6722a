// The signed distances of the points shown: their statistics, histogram and colour scale.

const BINS = 40;

/** The distances of some scans' points that have a counterpart. Those that are `rough` may be only noise or an edge. */
function gapsOf(scene, layer, scans) {
  const clouds = scans.map((scan) => scene.clouds.get(scan)).filter(Boolean);
  const all = new Int16Array(clouds.reduce((sum, { count }) => sum + count, 0));
  let end = 0;
  for (const { start, count } of clouds) all.set(scene.gaps[layer].subarray(start, start + count), (end += count) - count);
  const codes = all.filter((code) => code !== NO_GAP);
  const values = new Float32Array(codes).map((code) => scene.gapUnit * Math.sinh((code >> 1) * scene.gapStep));
  const sizes = values.map(Math.abs).sort();
  const within = (share) => sizes[Math.floor(share * (sizes.length - 1))];
  return { values, rough: codes.map((code) => code & 1), points: all.length, within };
}

/** `limit` is the end of the colour scale. With `isTolerance`, the share beyond it is given too. */
function showGaps({ values, rough, points, within }, limit, isTolerance) {
  byId("no-gaps").hidden = values.length > 0;
  for (const part of [byId("histogram"), byId("gap-facts")]) part.toggleAttribute("hidden", !values.length);
  if (!values.length) return;
  const counts = new Array(BINS + 2).fill(0); // The first and the last are beyond the limit.
  let [sum, unclear] = [0, 0];
  values.forEach((gap, point) => {
    sum += gap;
    if (Math.abs(gap) <= limit) counts[1 + Math.min(Math.floor((BINS * (gap + limit)) / (2 * limit)), BINS - 1)]++;
    else if (rough[point]) unclear++;
    else counts[gap < 0 ? 0 : BINS + 1]++;
  });
  const counted = (count) => [formatShare(count / values.length), `${count.toLocaleString("en")} points`];
  const facts = {
    ...(isTolerance && { "Over tolerance": counted(counts[0] + counts[BINS + 1]) }),
    ...(isTolerance && unclear && { "Too rough to tell": counted(unclear) }),
    Mean: [formatLength(sum / values.length)],
    "Half within": [formatLength(within(0.5))],
    "95% within": [formatLength(within(0.95))],
    "No counterpart": [formatShare(1 - values.length / points), "not counted"],
  };
  const cells = Object.entries(facts).map(([label, lines]) =>
    html("div", {}, html("dt", {}, label), ...lines.map((line) => html("dd", {}, line))));
  byId("gap-facts").replaceChildren(...cells);
  drawHistogram(counts.map((count) => count / values.length), limit);
}

function drawHistogram(shares, limit) {
  const chart = byId("histogram");
  const [left, top, floor, apart] = [42, 8, chart.clientHeight - 20, 24];
  const width = Math.max(chart.clientWidth - left - 4 * apart, 0) / BINS;
  const across = (share) => left + 2 * apart + ((share + 1) * BINS * width) / 2;
  const most = roundUp(Math.max(...shares, 1e-6));
  const parts = [0, 0.5, 1].flatMap((level) => {
    const y = floor - level * (floor - top);
    const label = svg("text", { x: left - 5, y: y + 4, "text-anchor": "end" }, `${formatNumber(100 * level * most)}%`);
    return [svg("line", { x1: left, x2: "100%", y1: y, y2: y }), label];
  });
  shares.forEach((share, bin) => {
    const middle = (2 * bin - 1) / BINS - 1;
    const height = share && Math.max(((floor - top) * share) / most, 2); // However few they are, they must show.
    const x = across(middle) - width / 2 + Math.trunc(middle) * apart;
    const bar = { x, y: floor - height, width, height, fill: cssColour(gapColour(middle)) };
    parts.push(svg("rect", bar, svg("title", {}, `${formatShare(share)} of the points compared`)));
  });
  const mark = (x, text, anchor = "middle") => svg("text", { x, y: floor + 15, "text-anchor": anchor }, text);
  parts.push(mark(across(-1) - apart, "under"), mark(across(-1), formatNumber(-limit), "start"), mark(across(0), "0"));
  parts.push(mark(across(1), formatNumber(limit), "end"), mark(across(1) + apart, "over"));
  chart.setAttribute("viewBox", `0 0 ${chart.clientWidth} ${chart.clientHeight}`); // for a printer's other width
  chart.replaceChildren(...parts);
}

/** The colour scale that lies on the heat map. */
function rampKey() {
  const key = html("div", { class: "ramp" }, html("span"), html("span"));
  const stops = [[UNDER, "0 12%"], [RAMP[0], "12%"], [RAMP[1], "50%"], [RAMP[2], "88%"], [OVER, "88%"]];
  const gradient = stops.map(([colour, place]) => `${cssColour(colour)} ${place}`);
  key.style.background = `linear-gradient(to right, ${gradient}) bottom / 100% 7px no-repeat`;
  return key;
}

