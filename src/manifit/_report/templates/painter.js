// Dots on a WebGL canvas.

const VERTEX_SHADER = `
  attribute vec2 point;
  attribute vec4 color;
  uniform vec2 centre, scale;
  uniform float size, layer;
  varying vec4 tint;
  varying float radius;
  void main() {
    // The alpha names the point's layer: hidden, faint, full or top. Other layers are clipped.
    gl_Position = vec4((point - centre) * scale, abs(color.a - layer) < 0.1 ? 0.0 : 2.0, 1.0);
    gl_PointSize = size + 1.0;
    radius = 0.5 * size;
    tint = layer < 0.6 ? vec4(mix(color.rgb, vec3(0.93), 0.8), 1.0) : color;
  }`;
const FRAGMENT_SHADER = `
  precision mediump float;
  varying vec4 tint;
  varying float radius;
  void main() {
    float reach = length(gl_PointCoord - 0.5) * (2.0 * radius + 1.0);
    gl_FragColor = vec4(tint.rgb, 1.0) * 0.8 * clamp(radius + 0.5 - reach, 0.0, 1.0);
  }`;
const FAINT_LAYER = 0.5;
const FULL_LAYER = 0.75;
const TOP_LAYER = 1;

// A painter holds all that is lost with a WebGL context, so a restored context needs a new one.
class Painter {
  constructor(gl) {
    this.gl = gl;
    this.program = gl.createProgram();
    this.addShader(gl.VERTEX_SHADER, VERTEX_SHADER);
    this.addShader(gl.FRAGMENT_SHADER, FRAGMENT_SHADER);
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    this.buffers = {
      point: this.addAttribute("point", 2, gl.FLOAT),
      color: this.addAttribute("color", 4, gl.UNSIGNED_BYTE),
    };
  }

  addShader(kind, source) {
    const shader = this.gl.createShader(kind);
    this.gl.shaderSource(shader, source);
    this.gl.compileShader(shader);
    this.gl.attachShader(this.program, shader);
  }

  addAttribute(name, size, type) {
    const { gl } = this;
    const location = gl.getAttribLocation(this.program, name);
    const buffer = gl.createBuffer();
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    gl.enableVertexAttribArray(location);
    gl.vertexAttribPointer(location, size, type, type !== gl.FLOAT, 0, 0);
    return buffer;
  }

  upload(name, values) {
    this.gl.bindBuffer(this.gl.ARRAY_BUFFER, this.buffers[name]);
    this.gl.bufferData(this.gl.ARRAY_BUFFER, values, this.gl.DYNAMIC_DRAW);
  }

  uniform(name) {
    return this.gl.getUniformLocation(this.program, name);
  }

  // Clears the canvas, gives it a size in device pixels, and sets the view for the next layers.
  begin(width, height, centre, scale) {
    const { gl } = this;
    if (gl.canvas.width !== width || gl.canvas.height !== height) {
      Object.assign(gl.canvas, { width, height });
    }
    gl.viewport(0, 0, width, height);
    gl.uniform2f(this.uniform("centre"), ...centre);
    gl.uniform2f(this.uniform("scale"), 2 * scale / width, 2 * scale / height);
    gl.clear(gl.COLOR_BUFFER_BIT);
  }

  paintLayer(layer, dotSize) {
    this.gl.uniform1f(this.uniform("size"), dotSize);
    this.gl.uniform1f(this.uniform("layer"), layer);
    this.gl.drawArrays(this.gl.POINTS, 0, rowCount);
  }
}
