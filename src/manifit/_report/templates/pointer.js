// The pointer: hover, click, pan, pinch, wheel and lasso.

const POINTER_REACH = 14; // A row this many pixels away is still under the pointer.
const CLICK_TRAVEL = 5; // A press that moves fewer pixels than this is a click.

// Returns the visible rows inside a loop of pixels.
// Painting the loop once is quicker than testing each row against it.
function rowsInLoop(scatter, path) {
  const { width, height } = scatter;
  const mask = Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
  mask.fill(new Path2D(path));
  const pixels = mask.getImageData(0, 0, width, height).data;
  const rows = [];
  scatter.eachVisible((row, x, y) => {
    const alpha = pixels[4 * (Math.floor(y) * width + Math.floor(x)) + 3];
    if (alpha > 127) rows.push(row);
  });
  return rows;
}

function followPointer(scatter, selection) {
  const { canvas } = scatter;
  const pressed = new Map(); // It holds the last place of each pointer that is down.
  const placeOf = (event) => [event.offsetX, event.offsetY];
  const rowAt = (event) => scatter.nearest(...placeOf(event), POINTER_REACH);
  let loop = "";
  let travelled = 0;

  function setLoop(path) {
    loop = path;
    byId("loop").setAttribute("d", path && `${path}Z`);
  }
  function click(row) {
    if (row === null) selection.clear();
    else selection.pick(row);
    pointAt(scatter, row);
  }
  function drag(before, now) {
    const otherFinger = [...pressed.values()].find((place) => place !== before);
    if (otherFinger) {
      const gap = ([x, y]) => Math.hypot(x - otherFinger[0], y - otherFinger[1]) + 1;
      scatter.zoomBy(gap(now) / gap(before), ...otherFinger);
    } else if (loop) {
      setLoop(`${loop}L${now}`);
    } else {
      scatter.pan(now[0] - before[0], now[1] - before[1]);
    }
  }

  canvas.onpointerdown = (event) => {
    // The other buttons belong to the browser, and so does a Mac's Ctrl-click.
    if (event.button !== 0 || event.ctrlKey) return;
    canvas.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, placeOf(event));
    const isPinch = pressed.size > 1;
    const isLasso = !isPinch && (event.shiftKey || isPressed(byId("lasso")));
    travelled = isPinch ? Infinity : 0;
    setLoop(isLasso ? `M${placeOf(event)}` : "");
  };
  canvas.onpointermove = (event) => {
    const before = pressed.get(event.pointerId);
    pointAt(scatter, before ? null : rowAt(event));
    if (!before) return;
    const now = placeOf(event);
    travelled += Math.hypot(now[0] - before[0], now[1] - before[1]);
    drag(before, now);
    pressed.set(event.pointerId, now);
  };
  canvas.onpointerup = (event) => {
    if (!pressed.delete(event.pointerId)) return;
    if (travelled < CLICK_TRAVEL) click(rowAt(event));
    else if (loop) selection.showInSight({ rows: rowsInLoop(scatter, loop) });
    setLoop("");
  };
  canvas.onpointercancel = (event) => {
    pressed.delete(event.pointerId);
    setLoop("");
  };
  canvas.onpointerleave = (event) => {
    if (event.pointerType === "mouse") pointAt(scatter, null);
  };
}

// Inside another page, the plain wheel scrolls that page. A touchpad's pinch comes as Ctrl+wheel.
function followWheel(scatter) {
  byId("stage").addEventListener("wheel", (event) => {
    if (isEmbedded && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = scatter.canvas.getBoundingClientRect();
    const rate = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 0.002 : 0.05;
    scatter.zoomBy(Math.exp(-event.deltaY * rate), event.clientX - left, event.clientY - top);
    pointAt(scatter, null);
  }, { passive: false });
}
