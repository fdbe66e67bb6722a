// One 3D view: an orthographic projection of points, so that the scale bar holds at any depth.

const vec3 = (colour) => `vec3(${colour.map((part) => part.toFixed(3))})`;

const VERTEX_SHADER = `
  attribute vec3 point, normal;
  attribute float gap;
  uniform vec4 across, upward, depth, height;
  uniform vec3 light, colour;
  uniform float size, limit, gapStep;
  varying vec3 shade;

  vec3 heat() {
    if (gap == ${NO_GAP}.0) return vec3(0.36, 0.39, 0.43);
    float code = floor(gap / 2.0);
    float share = (exp(code * gapStep) - exp(-code * gapStep)) / (2.0 * limit);
    if (abs(share) <= 1.0) return mix(${vec3(RAMP[1])}, share < 0.0 ? ${vec3(RAMP[0])} : ${vec3(RAMP[2])}, abs(share));
    if (gap > 2.0 * code) return vec3(0.85); // too rough to tell
    return share < 0.0 ? ${vec3(UNDER)} : ${vec3(OVER)};
  }

  void main() {
    vec4 place = vec4(point / 32767.0, 1.0);
    gl_Position = vec4(dot(across, place), dot(upward, place), dot(height, place) > 0.0 ? 2.0 : dot(depth, place), 1.0);
    gl_PointSize = size;
    float lit = abs(dot(normal, light));
    shade = limit > 0.0 ? heat() * (0.62 + 0.38 * lit) : colour * (0.38 + 0.62 * lit);
  }`;

const FRAGMENT_SHADER = `
  precision mediump float;
  varying vec3 shade;
  void main() { gl_FragColor = vec4(shade, 1.0); }`;

class Pane {
  /** `scene` holds the points; `heat` says whether to colour them by distance. */
  constructor(title, scene, heat = false) {
    this.figure = byId("pane").content.firstElementChild.cloneNode(true);
    this.part = (selector) => this.figure.querySelector(selector);
    Object.assign(this, { title, scene, heat, canvas: this.part("canvas") });
    this.gl = this.canvas.getContext("webgl", { antialias: false, preserveDrawingBuffer: true });
    if (this.gl) this.setUp();
  }

  setUp() {
    const gl = this.gl;
    const program = (this.program = gl.createProgram());
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    gl.useProgram(program);
    gl.enable(gl.DEPTH_TEST);
    const names = ["across", "upward", "depth", "height", "light", "colour", "size", "limit", "gapStep"];
    this.uniforms = Object.fromEntries(names.map((name) => [name, gl.getUniformLocation(program, name)]));
    this.buffers = {};
    this.load("point", this.scene.points, 3, gl.SHORT);
    this.load("normal", this.scene.normals, 3, gl.BYTE, true);
    this.layer = null;
  }

  load(name, values, width, type, normalised = false) {
    const gl = this.gl;
    const place = gl.getAttribLocation(this.program, name);
    gl.bindBuffer(gl.ARRAY_BUFFER, (this.buffers[name] ??= gl.createBuffer()));
    gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
    gl.enableVertexAttribArray(place);
    gl.vertexAttribPointer(place, width, type, normalised, 0, 0);
  }

  show(placing, caption) {
    const title = placing.title ?? this.title;
    this.placing = placing;
    this.part("b").textContent = title;
    this.part("button").setAttribute("aria-label", `Enlarge the view: ${title}`);
    this.canvas.setAttribute("aria-label", `3D view: ${title}`);
    this.part("figcaption span").textContent = caption;
  }

  /** Choose the middle and the scale at which the placing fills the view from the camera's present direction. */
  fit(camera) {
    const { right, top, back, up } = camera.axes();
    const directions = [right, top, back, up];
    const [low, high] = [Infinity, -Infinity].map((end) => directions.map(() => end));
    this.placing.scans.forEach((scan, index) => {
      const { start, count } = this.scene.clouds.get(scan);
      const rows = directions.map((direction) => along(direction, this.placing.matrices[index]));
      const stride = Math.ceil((count * this.placing.scans.length) / 20000);
      for (let point = start; point < start + count; point += stride) {
        const place = this.scene.points.subarray(3 * point, 3 * point + 3);
        rows.forEach((row, axis) => {
          const value = dot(row, place) / 32767 + row[3];
          [low[axis], high[axis]] = [Math.min(low[axis], value), Math.max(high[axis], value)];
        });
      }
    });
    this.middle = mixed(...[right, top, back].map((direction, axis) => [(low[axis] + high[axis]) / 2, direction]));
    this.extent = [0, 1, 2].map((axis) => high[axis] - low[axis]);
    this.span = Math.hypot(...this.extent);
    this.heights = [low[3], high[3]];
  }

  /** CSS pixels to a unit of length. */
  scale(camera) {
    const { clientWidth, clientHeight } = this.canvas;
    return camera.zoom * Math.min((0.9 * clientWidth) / this.extent[0], (0.76 * clientHeight) / this.extent[1]);
  }

  draw(camera, { limit, picked, measured, cut }) {
    const { gl, canvas, uniforms, placing, scene } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const pixels = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
    this.figure.style.setProperty("--aspect", width / height); // A printer must keep it.
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    this.part(".scale").hidden = !placing.scans.length;
    if (!placing.scans.length) return;
    const layer = this.heat ? placing.gaps : 0;
    if (this.layer !== layer) this.load("gap", scene.gaps[(this.layer = layer)], 1, gl.SHORT);

    const { right, top, back, up } = camera.axes();
    const scale = this.scale(camera);
    const focus = mixed([1, this.middle], [this.span, camera.shift]);
    const light = mixed([-0.35, right], [0.55, top], [0.76, back]);
    const ceiling = cut ? this.heights[1] - cut * (this.heights[1] - this.heights[0]) : this.heights[1] + this.span;
    gl.uniform1f(uniforms.gapStep, scene.gapStep);
    placing.scans.forEach((scan, index) => {
      if (this.heat && scan !== (measured ?? scan)) return; // The other of a pair would hide every dent.
      const { start, count, spacing } = scene.clouds.get(scan);
      const matrix = placing.matrices[index];
      const faded = picked !== null && picked !== scan && placing.scans.includes(picked);
      const row = (direction, origin, factor) =>
        along(direction, matrix).map((value, column) => factor * (value - (column === 3 ? origin : 0)));
      gl.uniform4fv(uniforms.across, row(right, dot(right, focus), (2 * scale) / width));
      gl.uniform4fv(uniforms.upward, row(top, dot(top, focus), (2 * scale) / height));
      // The picked scan is drawn in front of the others.
      gl.uniform4fv(uniforms.depth, row(back, dot(back, this.middle) + (faded ? this.span * 1.5 : 0), -0.35 / this.span));
      gl.uniform4fv(uniforms.height, row(up, ceiling, 1 / this.span));
      gl.uniform3fv(uniforms.light, along(light, matrix).slice(0, 3).map((v) => v / Math.hypot(...matrix.slice(0, 3))));
      gl.uniform3fv(uniforms.colour, faded ? [0.3, 0.33, 0.37] : (placing.colours?.[index] ?? scanColour(scan)));
      gl.uniform1f(uniforms.limit, this.heat && !faded ? limit / scene.gapUnit : 0);
      gl.uniform1f(uniforms.size, devicePixelRatio * Math.min(Math.max(spacing * scale, 1.3), 4));
      gl.drawArrays(gl.POINTS, start, count);
    });
    this.drawGuides(right, top, scale);
  }

  drawGuides(right, top, scale) {
    const length = roundUp(35 / scale);
    this.part(".scale").textContent = formatLength(length);
    this.part(".scale").style.width = `${(100 * length * scale) / this.canvas.clientWidth}%`;
    const arms = ["#ff8a80", "#8be28b", "#8ab8ff"].flatMap((colour, axis) => [
      svg("line", { x2: 18 * right[axis], y2: -18 * top[axis], stroke: colour }),
      svg("text", { x: 25 * right[axis], y: -25 * top[axis], fill: colour }, "xyz"[axis]),
    ]);
    this.part(".axes").replaceChildren(...arms);
  }
}

/** The four factors that give a sample point's distance along `direction`, once the 3x4 `matrix` has placed it. */
const along = (direction, matrix) =>
  [0, 1, 2, 3].map((column) => dot(direction, [matrix[column], matrix[column + 4], matrix[column + 8]]));

