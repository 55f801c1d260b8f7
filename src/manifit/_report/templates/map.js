// The page: its data, its controls and the pointer.

const byId = (id) => document.getElementById(id);

function unpack(text, Type) {
  const raw = atob(text), bytes = new Uint8Array(raw.length);
  for (let at = 0; at < raw.length; at++) bytes[at] = raw.charCodeAt(at);
  return new Type(bytes.buffer);
}

function cellText(column, row) {
  if (column.levels) return column.levels[column.codes[row]] ?? "";
  return Number.isNaN(column.values[row]) ? "" : String(column.values[row]);
}

function showRow(scatter, columns, row) {
  const tip = byId("tip"), ring = byId("ring");
  tip.hidden = ring.hidden = row < 0;
  if (row < 0) return;
  const cells = [["row", row + 1], ...columns.map((column) => [column.name, cellText(column, row)])];
  tip.replaceChildren(...cells.flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]));
  const [x, y] = scatter.pixel(row), { clientWidth: width, clientHeight: height } = scatter.canvas;
  const beside = (at, size, room) => `${Math.max(at + 14 + size > room ? at - 14 - size : at + 14, 0)}px`;
  Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
  tip.style.left = 0; // It is measured where nothing squeezes it.
  Object.assign(tip.style, { left: beside(x, tip.offsetWidth, width), top: beside(y, tip.offsetHeight, height) });
}

function followPointer(scatter, show) {
  const { canvas } = scatter, pressed = new Map();
  const pointAt = (event) => show(scatter.nearest(event.offsetX, event.offsetY, 14));
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, [event.offsetX, event.offsetY]);
    pointAt(event);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pressed.delete(event.pointerId);
  canvas.onpointerleave = (event) => event.pointerType === "mouse" && show(-1);
  canvas.onpointermove = (event) => {
    const before = pressed.get(event.pointerId), now = [event.offsetX, event.offsetY];
    if (!before) return pointAt(event);
    const other = [...pressed.values()].find((place) => place !== before);
    if (other) {
      const gap = ([x, y]) => Math.hypot(x - other[0], y - other[1]) + 1;
      scatter.zoomAt(...other, gap(now) / gap(before));
    } else {
      scatter.pan(now[0] - before[0], now[1] - before[1]);
    }
    pressed.set(event.pointerId, now);
    show(-1);
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    scatter.zoomAt(event.offsetX, event.offsetY, Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)));
    show(-1);
  }, { passive: false });
}

function start() {
  const canvas = document.querySelector("canvas"), gl = canvas.getContext("webgl", { antialias: false });
  if (!gl) {
    [byId("no-webgl").hidden, byId("reset").hidden] = [false, true];
    return;
  }
  const { points, columns, colored } = JSON.parse(byId("content").textContent);
  const scatter = new Scatter(canvas, gl, unpack(points, Float32Array)), choice = byId("color");
  columns.forEach((column, at) => {
    if (column.levels) column.codes = unpack(column.codes, column.width === 1 ? Uint8Array : Uint32Array);
    else column.values = unpack(column.values, Float64Array);
    choice.add(new Option(column.name, at));
  });
  choice.onchange = () => {
    const column = columns[choice.value], color = column?.levels ? colorByLevel : colorByNumber;
    const plain = [...rgb(PALETTE[0]), 255];
    scatter.colors.forEach((_, at) => { scatter.colors[at] = plain[at % 4]; });
    byId("legend").replaceChildren(...(column ? color(column, scatter.colors, () => scatter.recolor()) : []));
    scatter.recolor();
  };
  choice.value = colored ? 0 : -1;
  choice.onchange();
  byId("reset").onclick = () => scatter.reset();
  new ResizeObserver(() => scatter.redraw()).observe(canvas);
  followPointer(scatter, (row) => showRow(scatter, columns, row));
}

start();
