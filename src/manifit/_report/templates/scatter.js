// Points on a WebGL canvas, with a view that pans and zooms.

const VERTEX = `
  attribute vec2 point; attribute vec4 color;
  uniform vec2 centre, scale; uniform float size, layer;
  varying vec4 tint; varying float radius;
  void main() {
    // The alpha names the point's layer: hidden, faint or full.
    gl_Position = vec4((point - centre) * scale, abs(color.a - layer) < 0.1 ? 0.0 : 2.0, 1.0);
    gl_PointSize = size + 1.0; radius = 0.5 * size;
    tint = layer < 1.0 ? vec4(mix(color.rgb, vec3(0.93), 0.8), 1.0) : color;
  }`;
const FRAGMENT = `
  precision mediump float; varying vec4 tint; varying float radius;
  void main() {
    float reach = length(gl_PointCoord - 0.5) * (2.0 * radius + 1.0);
    gl_FragColor = vec4(tint.rgb, 1.0) * 0.8 * clamp(radius + 0.5 - reach, 0.0, 1.0);
  }`;

class Scatter {
  constructor(canvas, gl, count) {
    Object.assign(this, { canvas, gl, count, selection: null, ondraw() {} });
    this.colors = new Uint8Array(4 * count);
    this.program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    this.buffers = { point: this.attribute("point", 2, gl.FLOAT), color: this.attribute("color", 4, gl.UNSIGNED_BYTE) };
  }

  upload(name, values) {
    this.gl.bindBuffer(this.gl.ARRAY_BUFFER, this.buffers[name]);
    this.gl.bufferData(this.gl.ARRAY_BUFFER, values, this.gl.DYNAMIC_DRAW);
  }

  show(points) {
    this.points = points;
    this.upload("point", points);
    this.home = [0, 1].map((axis) => this.extent(axis));
    this.reset();
  }

  attribute(name, size, type) {
    const { gl } = this, at = gl.getAttribLocation(this.program, name);
    const buffer = gl.createBuffer();
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    gl.enableVertexAttribArray(at);
    gl.vertexAttribPointer(at, size, type, type !== gl.FLOAT, 0, 0);
    return buffer;
  }

  // The range of an axis, without the few points so far out that they would squeeze the rest.
  extent(axis) {
    const sorted = new Float32Array(this.count).map((_, row) => this.points[2 * row + axis]).sort();
    const trim = Math.floor(this.count / 100), low = sorted[trim], high = sorted.at(-1 - trim);
    const margin = 2 * (high - low) || Infinity;
    return [sorted.find((v) => v >= low - margin), sorted.findLast((v) => v <= high + margin)];
  }

  // Pixels to a unit of the map.
  get scale() {
    const [width, height] = this.home.map(([low, high]) => high - low);
    const fit = Math.min(this.canvas.clientWidth / width, this.canvas.clientHeight / height);
    return (Number.isFinite(fit) ? 0.92 * fit : 100) * this.zoom;
  }

  reset() {
    this.centre = this.home.map(([low, high]) => (low + high) / 2);
    this.zoom = 1;
    this.redraw();
  }

  pan(dx, dy) {
    this.centre = [this.centre[0] - dx / this.scale, this.centre[1] + dy / this.scale];
    this.redraw();
  }

  zoomAt(x, y, factor) {
    const dx = x - this.canvas.clientWidth / 2, dy = y - this.canvas.clientHeight / 2;
    this.pan(-dx, -dy);
    this.zoom = Math.min(Math.max(this.zoom * factor, 1e-7), 1e5);
    this.pan(dx, dy);
  }

  pixel(row) {
    return [
      (this.points[2 * row] - this.centre[0]) * this.scale + this.canvas.clientWidth / 2,
      (this.centre[1] - this.points[2 * row + 1]) * this.scale + this.canvas.clientHeight / 2,
    ];
  }

  // The visible row nearest to a pixel, or -1 if none is within reach.
  nearest(x, y, reach) {
    const { points, colors, scale } = this;
    const mapX = this.centre[0] + (x - this.canvas.clientWidth / 2) / scale;
    const mapY = this.centre[1] - (y - this.canvas.clientHeight / 2) / scale;
    let found = -1, least = (reach / scale) ** 2;
    for (let row = 0; row < this.count; row++) {
      const squared = (points[2 * row] - mapX) ** 2 + (points[2 * row + 1] - mapY) ** 2;
      if (squared < least && colors[4 * row + 3]) [found, least] = [row, squared];
    }
    return found;
  }

  // Calls `visit(row, x, y)` for each row in view.
  eachVisible(visit) {
    const { points, colors, scale, canvas: { clientWidth: width, clientHeight: height } } = this;
    const left = width / 2 - this.centre[0] * scale, top = height / 2 + this.centre[1] * scale;
    for (let row = 0; row < this.count; row++) {
      const x = left + points[2 * row] * scale, y = top - points[2 * row + 1] * scale;
      if (x >= 0 && x < width && y >= 0 && y < height && colors[4 * row + 3]) visit(row, x, y);
    }
  }

  recolor() {
    const layered = this.colors.slice();
    if (this.selection) {
      for (let at = 3; at < layered.length; at += 4) layered[at] &= 128;
      for (const row of this.selection) layered[4 * row + 3] = this.colors[4 * row + 3];
    }
    this.upload("color", layered);
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => { this.frame = null; this.draw(); });
  }

  draw() {
    const { gl, canvas, scale } = this, { clientWidth: width, clientHeight: height } = canvas;
    const size = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    gl.viewport(0, 0, ...size);
    const uniform = (name) => gl.getUniformLocation(this.program, name);
    const dot = 0.32 * Math.min(width, height) / Math.sqrt(this.count) * Math.sqrt(this.zoom);
    gl.uniform2f(uniform("centre"), ...this.centre);
    gl.uniform2f(uniform("scale"), 2 * scale / width, 2 * scale / height);
    gl.clear(gl.COLOR_BUFFER_BIT);
    for (const layer of this.selection ? [0.5, 1] : [1]) {
      const least = layer === 1 && this.selection?.length < 2000 ? 6 : 1.8;
      gl.uniform1f(uniform("size"), Math.min(Math.max(dot, least), 9) * devicePixelRatio);
      gl.uniform1f(uniform("layer"), layer);
      gl.drawArrays(gl.POINTS, 0, this.count);
    }
    this.ondraw();
    canvas.dataset.drawn = this.count;
  }
}
