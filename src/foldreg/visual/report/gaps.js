// The residuals of the points shown: their statistics and histogram.

const BINS = 40;

/** The residuals of some scans in rising order, in steps of `scene.gapStep`, and how many points have none. */
function sortedGaps(scene, layer, scans) {
  const clouds = scans.map((scan) => scene.clouds.get(scan)).filter(Boolean);
  const all = new Uint16Array(clouds.reduce((sum, { count }) => sum + count, 0));
  let end = 0;
  for (const { start, count } of clouds) all.set(scene.gaps[layer].subarray(start, start + count), (end += count) - count);
  const steps = all.filter((gap) => gap !== NO_GAP).sort();
  return { steps, points: all.length, quantile: (share) => steps[Math.floor(share * (steps.length - 1))] * scene.gapStep };
}

function showGaps(scene, { steps, points, quantile }, limit) {
  const counts = new Array(BINS + 1).fill(0);
  let squares = 0;
  for (const step of steps) {
    const gap = step * scene.gapStep;
    counts[gap > limit ? BINS : Math.min(Math.floor((BINS * gap) / limit), BINS - 1)]++;
    squares += gap * gap;
  }
  const facts = {
    Median: formatLength(quantile(0.5)),
    RMS: formatLength(Math.sqrt(squares / steps.length)),
    "95% are under": formatLength(quantile(0.95)),
    [`Up to ${formatLength(limit)}`]: formatShare(1 - counts[BINS] / steps.length),
    Compared: formatShare(steps.length / points),
  };
  const cells = Object.entries(facts).map(([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value)));
  byId("gap-facts").replaceChildren(...(steps.length ? cells : []));
  const reach = formatLength(scene.gapStep * NO_GAP);
  byId("gap-note").textContent = steps.length
    ? `The distance from each point shown to the other surface, noise included. Grey points have none within ${reach}, and are not counted.`
    : `There are none: no point has a placed scan's surface within ${reach}.`;
  byId("histogram").toggleAttribute("hidden", !steps.length);
  if (steps.length) drawHistogram(counts.map((count) => count / steps.length), limit);
}

function drawHistogram(shares, limit) {
  const chart = byId("histogram");
  const [left, top, floor] = [38, 8, chart.clientHeight - 20];
  const width = Math.max(chart.clientWidth - left - 44, 0) / BINS;
  const most = roundUp(Math.max(...shares));
  const parts = [0, 0.5, 1].flatMap((level) => {
    const y = floor - level * (floor - top);
    const label = svg("text", { x: left - 5, y: y + 4, "text-anchor": "end" }, `${formatLength(100 * level * most)}%`);
    return [svg("line", { x1: left, x2: "100%", y1: y, y2: y }), label];
  });
  shares.forEach((share, bin) => {
    const height = ((floor - top) * share) / most;
    const x = left + bin * width + (bin === BINS ? 28 - width / 2 : 0);
    const bar = { x, y: floor - height, width, height, fill: cssColour(gapColour((bin + 0.5) / BINS)) };
    parts.push(svg("rect", bar, svg("title", {}, `${formatLength(100 * share)}% of the points compared`)));
  });
  const mark = (x, text, anchor) => svg("text", { x, y: floor + 15, "text-anchor": anchor }, text);
  for (const share of width > 9 ? [0, 0.2, 0.4, 0.6, 0.8, 1] : [0, 0.5, 1]) {
    parts.push(mark(left + share * BINS * width, formatLength(share * limit), share < 1 ? "middle" : "end"));
  }
  chart.replaceChildren(...parts, mark(left + BINS * width + 28, "over", "middle"));
}

/** The colour scale that lies on the heat map. */
function rampKey() {
  const key = html("div", { class: "ramp" }, html("span", {}, "0"), html("span"));
  const stops = RAMP.map((colour, index) => `${cssColour(colour)} ${30 * index}%`);
  key.style.background = `linear-gradient(to right, ${stops}, ${cssColour(BEYOND)} 90%) bottom / 100% 7px no-repeat`;
  return key;
}

