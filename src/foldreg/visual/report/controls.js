// The camera that all views share, and how the mouse, touch and keyboard move it.

class Camera {
  constructor(up) {
    this.up = up;
    this.look("start");
  }

  look(name) {
    const start = this.up === "-y" ? [0.2, 0.2] : [0.5, 0.7]; // A depth camera's scans are best seen from near it.
    [this.yaw, this.pitch] = { start, top: [0, Math.PI / 2], front: [0, 0], side: [Math.PI / 2, 0] }[name];
    this.zoom = 1;
    this.shift = [0, 0, 0]; // of the point looked at, as a share of the scene's span
  }

  axes() {
    const up = [..."xyz"].map((axis) => (axis === this.up[1] ? Number(`${this.up[0]}1`) : 0));
    const east = this.up[1] === "x" ? [0, 1, 0] : [1, 0, 0];
    const right = mixed([Math.cos(this.yaw), east], [Math.sin(this.yaw), cross(up, east)]);
    const back = mixed([Math.cos(this.pitch), cross(right, up)], [Math.sin(this.pitch), up]);
    return { right, top: cross(back, right), back, up };
  }

  /** These three take distances in the pixels of `pane`, with y down. */
  turn(x, y) {
    this.yaw -= x / 150;
    this.pitch = Math.min(Math.max(this.pitch + y / 150, -Math.PI / 2), Math.PI / 2);
  }

  slide(x, y, pane) {
    const { right, top } = this.axes();
    const share = 1 / (pane.scale(this) * pane.span);
    if (Number.isFinite(share)) this.shift = mixed([1, this.shift], [-x * share, right], [y * share, top]);
  }

  zoomAt(factor, x, y, pane) {
    this.slide(-x, -y, pane);
    this.zoom = Math.min(Math.max(this.zoom * factor, 0.2), 2000);
    this.slide(x, y, pane);
  }
}

const ARROWS = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] };
const ZOOM_KEYS = { "+": 1.25, "=": 1.25, "-": 0.8 };

function steer(pane, camera, redraw, reset) {
  const { canvas } = pane;
  const pointers = new Map();
  const fromMiddle = (event) => [event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2];

  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, fromMiddle(event));
  };
  canvas.onlostpointercapture = (event) => pointers.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    const [was, now] = [pointers.get(event.pointerId), fromMiddle(event)];
    if (!was) return;
    const other = [...pointers.values()].find((place) => place !== was);
    const apart = (place) => Math.hypot(place[0] - other[0], place[1] - other[1]) || 1;
    if (other) camera.zoomAt(apart(now) / apart(was), ...other, pane);
    else camera[event.shiftKey || event.buttons > 1 ? "slide" : "turn"](now[0] - was[0], now[1] - was[1], pane);
    pointers.set(event.pointerId, now);
    redraw();
  };
  canvas.onwheel = (event) => {
    if (document.activeElement !== canvas && !event.ctrlKey) return; // The page must still scroll past a view.
    event.preventDefault();
    camera.zoomAt(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), ...fromMiddle(event), pane);
    redraw();
  };
  canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) camera[event.shiftKey ? "slide" : "turn"](...ARROWS[event.key], pane);
    else if (event.key in ZOOM_KEYS) camera.zoomAt(ZOOM_KEYS[event.key], 0, 0, pane);
    else if (event.key === "0") reset();
    else return;
    event.preventDefault();
    redraw();
  };
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
  canvas.addEventListener("webglcontextrestored", () => {
    pane.setUp();
    redraw();
  });
}

