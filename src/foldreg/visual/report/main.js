// Reads the page's data, and ties the controls to the views.

const details = JSON.parse(byId("details").textContent);
const scene = unpacked(JSON.parse(byId("points").textContent));
const camera = new Camera(details.up);
const [home] = details.placings; // the user's choice, to which the views return when no scan is picked any more
const state = { home, placing: home, picked: null, measured: details.measured, cut: 0, limit: null, gaps: null };
const allPanes = [new Pane("Before", scene), new Pane("After", scene), new Pane("Distances", scene, true)];
const panes = allPanes.filter((pane) => pane.gl);
const ramp = rampKey();
const graph = details.graph && new ScanGraph(details, scene, pick);
const markRival = !graph && details.placings.length > 1 ? listRivals(details.placings, choose) : null;
const usualLimit = usualScale();
let frameAsked = false;

function unpacked({ clouds, points, normals, gaps, ...rest }) {
  let end = 0;
  return {
    clouds: new Map(clouds.map((cloud) => [cloud.scan, { ...cloud, start: (end += cloud.count) - cloud.count }])),
    points: decoded(points, Int16Array),
    normals: decoded(normals, Int8Array),
    gaps: gaps.map((layer) => decoded(layer, Int16Array)),
    ...rest,
  };
}

function gapsShown({ placing, picked, measured }) {
  const only = picked ?? measured;
  return gapsOf(scene, placing.gaps, only === undefined ? placing.scans : [only]);
}

/** Where the colours end until a tolerance is typed. It is capped, or a bad fit would look like a good one. */
function usualScale() {
  const wanted = Math.min(gapsShown(state).within(0.95) || 0, details.widestScale || scene.reach / 50);
  return roundUp(Math.max(wanted, scene.gapUnit));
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
  const tolerance = typedTolerance(scene.reach, scene.size);
  state.limit = tolerance ?? usualLimit;
  showGaps(state.gaps, state.limit, tolerance !== null);
  ramp.hidden = !state.gaps.values.length;
  ramp.firstChild.textContent = formatNumber(-state.limit);
  ramp.lastChild.textContent = `+${formatLength(state.limit)}`;
  redraw();
}

/** Bring everything in line with the placing and the scan that are chosen. */
function refresh() {
  const { placing, picked } = state;
  state.gaps = gapsShown(state);
  byId("placing").selectedIndex = details.placings.indexOf(placing);
  byId("gaps-of").textContent = picked === null ? placing.label.toLowerCase() : details.names[picked];
  allPanes[0].show(placing.before, placing.before.label);
  const caption = placing.scans.length ? placing.label.toLowerCase() : "these scans have no pose";
  for (const pane of allPanes.slice(1)) pane.show(placing, caption);
  allPanes.forEach((pane, index) => pane.figure.classList.toggle("followed", index === (placing.scans.length ? 1 : 0)));
  markRival?.(placing);
  if (graph) graph.show(picked);
  else showPose(placing.label, placing.note, placing.matrix);
  refreshGaps();
}

function choose(placing, picked = null) {
  const otherScans = graph && placing !== state.placing;
  Object.assign(state, { placing, picked, home: picked === null ? placing : state.home });
  refresh();
  if (otherScans) look("start");
  else if (!graph) for (const pane of panes) pane.fit(camera);
}

function pick(scan) {
  const placing = details.placings.find(({ before }) => before.scans.includes(scan));
  if (scan === state.picked) choose(state.home);
  else choose(placing ?? state.placing, scan);
}

byId("placing").append(...details.placings.map(({ label }) => html("option", {}, label)));
byId("choice").hidden = details.placings.length < 2;
byId("placing").onchange = (event) => choose(details.placings[event.target.selectedIndex]);
byId("up").value = camera.up;
byId("up").onchange = (event) => {
  camera.up = event.target.value;
  look("start");
};
byId("cut").oninput = (event) => {
  state.cut = event.target.value / 100;
  redraw();
};
byId("tolerance").value = details.tolerance ?? "";
byId("unit").value = Object.keys(METRES).find((unit) => Math.abs(METRES[unit] / details.metres - 1) < 1e-5) ?? "";
byId("tolerance").oninput = byId("unit").onchange = refreshGaps;
byId("meaning").textContent = details.meaning;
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
    pane.figure.scrollIntoView({ block: "nearest" });
  };
  new ResizeObserver(redraw).observe(pane.canvas);
}
byId("no-webgl").hidden = panes.length > 0;
for (const part of [byId("help"), byId("view-tools")]) part.hidden = !panes.length;
window.onresize = refreshGaps;
refresh();
look("start");
