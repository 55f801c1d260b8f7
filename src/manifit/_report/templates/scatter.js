// Points on a WebGL canvas, with a view that pans and zooms.

const VERTEX = `
  attribute vec2 point; attribute vec4 color;
  uniform vec2 centre, scale; uniform float size;
  varying vec4 tint; varying float radius;
  void main() {
    gl_Position = vec4((point - centre) * scale, color.a > 0.0 ? 0.0 : 2.0, 1.0);
    gl_PointSize = size + 1.0; radius = 0.5 * size; tint = color;
  }`;
const FRAGMENT = `
  precision mediump float; varying vec4 tint; varying float radius;
  void main() {
    float reach = length(gl_PointCoord - 0.5) * (2.0 * radius + 1.0);
    gl_FragColor = vec4(tint.rgb, 1.0) * 0.8 * clamp(radius + 0.5 - reach, 0.0, 1.0);
  }`;

class Scatter {
  constructor(canvas, gl, points) {
    Object.assign(this, { canvas, gl, points, count: points.length / 2 });
    this.colors = new Uint8Array(4 * this.count);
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
    this.attribute("point", 2, gl.FLOAT);
    gl.bufferData(gl.ARRAY_BUFFER, points, gl.STATIC_DRAW);
    this.attribute("color", 4, gl.UNSIGNED_BYTE); // This buffer stays bound.
    this.home = [0, 1].map((axis) => this.extent(axis));
    this.reset();
  }

  attribute(name, size, type) {
    const { gl } = this, at = gl.getAttribLocation(this.program, name);
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    gl.enableVertexAttribArray(at);
    gl.vertexAttribPointer(at, size, type, type !== gl.FLOAT, 0, 0);
  }

  // The range of an axis, without the few points so far out that they would squeeze the rest.
  extent(axis) {
    const sorted = this.points.filter((_, at) => at % 2 === axis).sort();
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

  recolor() {
    this.gl.bufferData(this.gl.ARRAY_BUFFER, this.colors, this.gl.DYNAMIC_DRAW);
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
    gl.uniform1f(uniform("size"), Math.min(Math.max(dot, 1.8), 9) * devicePixelRatio);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.drawArrays(gl.POINTS, 0, this.count);
    canvas.dataset.drawn = this.count;
  }
}
