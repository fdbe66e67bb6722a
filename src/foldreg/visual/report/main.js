// Reads the page's data, and ties the controls to the views.

const details = JSON.parse(byId("details").textContent);
const scene = unpacked(JSON.parse(byId("points").textContent));
const camera = new Camera(details.up);
const state = { placing: details.placings[0], picked: null, cut: 0, limit: null, gaps: null };
const allPanes = [new Pane("Before", scene), new Pane("After", scene), new Pane("Residuals", scene, true)];
const panes = allPanes.filter((pane) => pane.gl);
const ramp = rampKey();
const graph = details.graph && new ScanGraph(details, scene, pick);
let frameAsked = false;

function unpacked({ clouds, points, normals, gaps, gapStep }) {
  let end = 0;
  return {
    clouds: new Map(clouds.map((cloud) => [cloud.scan, { ...cloud, start: (end += cloud.count) - cloud.count }])),
    points: decoded(points, Int16Array),
    normals: decoded(normals, Int8Array),
    gaps: gaps.map((layer) => decoded(layer, Uint16Array)),
    gapStep,
  };
}

function redraw() {
  if (frameAsked) return;
  frameAsked = true;
  requestAnimationFrame(() => {
    frameAsked = false;
    for (const pane of panes) pane.draw(camera, state);
  });
}

function look(name) {
  camera.look(name);
  for (const pane of panes) pane.fit(camera);
  redraw();
}

function refreshGaps() {
  showGaps(scene, state.gaps, state.limit);
  ramp.hidden = !state.gaps.steps.length;
  ramp.lastChild.textContent = formatLength(state.limit);
  redraw();
}

/** Bring everything in line with the placing and the scan that are chosen. */
function refresh() {
  const { placing, picked } = state;
  state.gaps = sortedGaps(scene, placing.gaps, picked === null ? placing.scans : [picked]);
  state.limit ??= roundUp(Math.max(state.gaps.quantile(0.95) || 0, scene.gapStep * (state.gaps.steps.length ? 100 : 1e4)));
  byId("limit").value = state.limit;
  byId("placing").selectedIndex = details.placings.indexOf(placing);
  byId("gaps-of").textContent = picked === null ? placing.label.toLowerCase() : details.names[picked];
  allPanes[0].show(placing.before, placing.before.label);
  const caption = placing.scans.length ? placing.label.toLowerCase() : "these scans have no pose";
  for (const pane of allPanes.slice(1)) pane.show(placing, caption);
  if (graph) graph.show(picked);
  else showPose(placing.label, placing.note, placing.matrix);
  refreshGaps();
}

function choose(placing, picked) {
  const otherScans = graph && placing !== state.placing;
  Object.assign(state, { placing, picked });
  refresh();
  if (otherScans) look("start");
  else if (!graph) for (const pane of panes) pane.fit(camera);
}

function pick(scan) {
  const placing = details.placings.find(({ before }) => before.scans.includes(scan));
  choose(placing ?? state.placing, scan === state.picked ? null : scan);
}

byId("placing").append(...details.placings.map(({ label }) => html("option", {}, label)));
byId("choice").hidden = details.placings.length < 2;
byId("placing").onchange = (event) => choose(details.placings[event.target.selectedIndex], null);
byId("up").value = camera.up;
byId("up").onchange = (event) => {
  camera.up = event.target.value;
  look("start");
};
byId("cut").oninput = (event) => {
  state.cut = event.target.value / 100;
  redraw();
};
byId("limit").oninput = (event) => {
  if (event.target.valueAsNumber > 0) state.limit = event.target.valueAsNumber;
  refreshGaps();
};
for (const button of document.querySelectorAll("[data-look]")) button.onclick = () => look(button.dataset.look);
for (const button of document.querySelectorAll("[data-zoom]")) {
  button.onclick = () => {
    camera.zoomAt(Number(button.dataset.zoom), 0, 0, allPanes[0]);
    redraw();
  };
}
document.onkeydown = (event) => {
  if (event.key === "Escape" && state.picked !== null) pick(state.picked);
};
if (!graph) byId("legend").append(...details.names.map((name, scan) => html("span", {}, swatch(scan), name)));

allPanes[2].figure.append(ramp);
for (const pane of panes) {
  byId("panes").append(pane.figure);
  steer(pane, camera, redraw, () => look("start"));
  pane.part("button").onclick = () => {
    for (const other of panes) {
      const enlarged = other.figure.classList.toggle("enlarged", other === pane && !other.figure.matches(".enlarged"));
      other.part("button").setAttribute("aria-pressed", enlarged);
      other.part("button").textContent = enlarged ? "Shrink" : "Enlarge";
    }
  };
  new ResizeObserver(redraw).observe(pane.canvas);
}
byId("no-webgl").hidden = panes.length > 0;
for (const part of [byId("help"), document.querySelector(".tools")]) part.hidden = !panes.length;
window.onresize = refreshGaps;
refresh();
look("start");
