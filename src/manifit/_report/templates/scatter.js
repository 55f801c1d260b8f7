// The rows as points, in a view that pans and zooms.

const LEAST_ZOOM = 0.5; // The map cannot be zoomed out until it is a dot.
const GREATEST_ZOOM = 1e5;
const FILLED_SHARE = 0.92; // A fitted view leaves a margin.
const FEW_SELECTED = 2000; // Fewer selected rows than this are drawn large, to be found easily.

class Scatter {
  constructor(canvas, gl) {
    this.canvas = canvas;
    this.painter = new Painter(gl);
    this.colors = new Uint8Array(4 * rowCount); // A row whose alpha is 0 is hidden.
    this.selection = null;
    this.leastDensity = 0; // Paper needs more pixels than the screen may have.
    this.ondraw = () => {};
  }

  get width() {
    return this.canvas.clientWidth;
  }

  get height() {
    return this.canvas.clientHeight;
  }

  // This is the number of pixels to a unit of the map.
  get scale() {
    const scale = this.scaleToFit(this.home);
    return (Number.isFinite(scale) ? scale : 100) * this.zoom;
  }

  scaleToFit([[left, right], [bottom, top]]) {
    return FILLED_SHARE * Math.min(this.width / (right - left), this.height / (top - bottom));
  }

  show(points) {
    this.points = points;
    this.painter.upload("point", points);
    this.home = [0, 1].map((axis) => this.usualRange(axis));
    this.reset();
  }

  // Starts again on a WebGL context that was lost and is now back. The view stays as it was.
  restore(gl) {
    this.painter = new Painter(gl);
    this.painter.upload("point", this.points);
    this.recolor();
  }

  // Returns an axis's range, without the few points so far out that they would squeeze the rest.
  usualRange(axis) {
    const sorted = new Float32Array(rowCount).map((_, row) => this.points[2 * row + axis]).sort();
    const trimmed = Math.floor(rowCount / 100);
    const low = sorted[trimmed];
    const high = sorted.at(-1 - trimmed);
    const margin = 2 * (high - low) || Infinity;
    return [
      sorted.find((value) => value >= low - margin),
      sorted.findLast((value) => value <= high + margin),
    ];
  }

  reset() {
    this.centre = this.home.map(([low, high]) => (low + high) / 2);
    this.zoom = 1;
    this.redraw();
  }

  // Centres the view on some rows, and zooms out if they need more room.
  bringIntoView(rows) {
    const ranges = [0, 1].map((axis) => {
      const values = rows.map((row) => this.points[2 * row + axis]);
      return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
    });
    this.centre = ranges.map(([low, high]) => (low + high) / 2);
    const factor = this.scaleToFit(ranges) / this.scale;
    if (factor < 1) this.zoom *= factor;
    this.redraw();
  }

  pan(right, down) {
    this.centre = [this.centre[0] - right / this.scale, this.centre[1] + down / this.scale];
    this.redraw();
  }

  // Zooms about a pixel, which is the centre by default.
  zoomBy(factor, x = this.width / 2, y = this.height / 2) {
    const right = x - this.width / 2;
    const down = y - this.height / 2;
    const least = Math.min(this.zoom, LEAST_ZOOM);
    this.pan(-right, -down);
    this.zoom = Math.min(Math.max(this.zoom * factor, least), GREATEST_ZOOM);
    this.pan(right, down);
  }

  pixel(row) {
    return [
      (this.points[2 * row] - this.centre[0]) * this.scale + this.width / 2,
      (this.centre[1] - this.points[2 * row + 1]) * this.scale + this.height / 2,
    ];
  }

  isHidden(row) {
    return this.colors[4 * row + 3] === 0;
  }

  isInView(row) {
    const [x, y] = this.pixel(row);
    return x >= 0 && x < this.width && y >= 0 && y < this.height;
  }

  // Calls `visit(row, x, y)` for each row that is in view and not hidden.
  eachVisible(visit) {
    const { points, scale, width, height } = this;
    const left = width / 2 - this.centre[0] * scale;
    const top = height / 2 + this.centre[1] * scale;
    for (let row = 0; row < rowCount; row++) {
      const x = left + points[2 * row] * scale;
      const y = top - points[2 * row + 1] * scale;
      if (x >= 0 && x < width && y >= 0 && y < height && !this.isHidden(row)) visit(row, x, y);
    }
  }

  // Returns the visible row nearest to a pixel, or null if none is within reach.
  nearest(x, y, reach) {
    let found = null;
    let least = reach ** 2;
    this.eachVisible((row, rowX, rowY) => {
      const squared = (rowX - x) ** 2 + (rowY - y) ** 2;
      if (squared < least) {
        found = row;
        least = squared;
      }
    });
    return found;
  }

  // Takes up a change in the colours or the selection. Rows that are not selected become faint.
  // New rows go on top, where the fitted ones cannot hide them.
  recolor() {
    const layered = this.colors.slice();
    const setLayer = (row, layer) => { layered[4 * row + 3] = this.colors[4 * row + 3] * layer; };
    for (const row of allRows) setLayer(row, this.selection ? FAINT_LAYER : FULL_LAYER);
    for (const row of this.selection ?? []) setLayer(row, FULL_LAYER);
    for (const row of this.selection?.filter(isNew) ?? newRows) setLayer(row, TOP_LAYER);
    this.painter.upload("color", layered);
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { painter, width, height } = this;
    const density = Math.max(devicePixelRatio, this.leastDensity);
    const spacing = Math.min(width, height) * Math.sqrt(this.zoom / rowCount);
    const dotSize = (least) => Math.min(Math.max(0.32 * spacing, least), 9) * density;
    const size = [width, height].map((length) => Math.round(length * density));
    painter.begin(...size, this.centre, this.scale * density);
    if (this.selection) painter.paintLayer(FAINT_LAYER, dotSize(1.8));
    const standOut = (rows) => dotSize(rows?.length < FEW_SELECTED ? 6 : 1.8);
    const fullSize = standOut(this.selection);
    painter.paintLayer(FULL_LAYER, fullSize);
    if (newRows.length) painter.paintLayer(TOP_LAYER, 1.25 * Math.max(standOut(newRows), fullSize));
    this.ondraw();
    this.canvas.dataset.drawn = rowCount;
  }
}
