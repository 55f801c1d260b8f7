// The pointer: hover, click, pan, pinch, wheel and lasso.

function showRow(scatter, row) {
  const tip = byId("tip"), ring = byId("ring");
  tip.hidden = ring.hidden = row < 0;
  if (row < 0) return;
  const cells = [["row", row + 1], ...content.hover.map((at) => [columns[at].name, cellText(columns[at], row)])];
  tip.replaceChildren(...images ? [picture([row])] : [],
    ...cells.flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]));
  const [x, y] = scatter.pixel(row), { clientWidth: width, clientHeight: height } = scatter.canvas;
  const beside = (at, size, room) => `${Math.max(at + 14 + size > room ? at - 14 - size : at + 14, 0)}px`;
  Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
  tip.style.left = 0; // It is measured where nothing squeezes it.
  Object.assign(tip.style, { left: beside(x, tip.offsetWidth, width), top: beside(y, tip.offsetHeight, height) });
}

function followPointer(scatter, { clicked, looped }) {
  const { canvas } = scatter, pressed = new Map();
  const rowAt = (event) => scatter.nearest(event.offsetX, event.offsetY, 14);
  let loop = "", travelled = 0;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, [event.offsetX, event.offsetY]);
    const lassos = pressed.size === 1 && (event.shiftKey || canvas.classList.contains("lasso"));
    [loop, travelled] = [lassos ? `M${event.offsetX} ${event.offsetY}` : "", pressed.size > 1 ? Infinity : 0];
    showRow(scatter, rowAt(event));
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (!pressed.delete(event.pointerId)) return;
    if (event.type === "pointerup" && travelled < 5) clicked(rowAt(event));
    else if (event.type === "pointerup" && loop) looped(enclosed(scatter, loop));
    byId("loop").setAttribute("d", loop = "");
  };
  canvas.onpointerleave = (event) => event.pointerType === "mouse" && showRow(scatter, -1);
  canvas.onpointermove = (event) => {
    const before = pressed.get(event.pointerId), now = [event.offsetX, event.offsetY];
    if (!before) return showRow(scatter, rowAt(event));
    const other = [...pressed.values()].find((place) => place !== before);
    travelled += Math.hypot(now[0] - before[0], now[1] - before[1]);
    if (other) {
      const gap = ([x, y]) => Math.hypot(x - other[0], y - other[1]) + 1;
      scatter.zoomAt(...other, gap(now) / gap(before));
    } else if (loop) {
      byId("loop").setAttribute("d", `${loop += `L${now.join(" ")}`}Z`);
    } else {
      scatter.pan(now[0] - before[0], now[1] - before[1]);
    }
    pressed.set(event.pointerId, now);
    showRow(scatter, -1);
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    scatter.zoomAt(event.offsetX, event.offsetY, Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)));
    showRow(scatter, -1);
  }, { passive: false });
}
