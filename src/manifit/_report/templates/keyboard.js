// The keyboard. While the map has the focus, a cross at its centre stands in for the pointer.

const PAN_STEP = 40; // in pixels
const ZOOM_STEP = 1.5;

function followKeyboard(scatter, selection) {
  const centralRow = () => scatter.nearest(scatter.width / 2, scatter.height / 2, Infinity);

  function pickCentralRow() {
    const row = centralRow();
    if (row !== null) selection.pick(row);
  }
  function selectRowsInView() {
    const rows = [];
    scatter.eachVisible((row) => rows.push(row));
    selection.showInSight({ rows });
  }

  // Shift makes the steps finer, to reach one row among many.
  const step = (event) => (event.shiftKey ? PAN_STEP / 8 : PAN_STEP);
  const actions = {
    "ArrowLeft": (event) => scatter.pan(step(event), 0),
    "ArrowRight": (event) => scatter.pan(-step(event), 0),
    "ArrowUp": (event) => scatter.pan(0, step(event)),
    "ArrowDown": (event) => scatter.pan(0, -step(event)),
    "+": () => scatter.zoomBy(ZOOM_STEP),
    "=": () => scatter.zoomBy(ZOOM_STEP),
    "-": () => scatter.zoomBy(1 / ZOOM_STEP),
    "0": () => scatter.reset(),
    "Enter": (event) => (event.shiftKey ? selectRowsInView() : pickCentralRow()),
  };
  scatter.canvas.onkeydown = (event) => {
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
    pointAt(scatter, centralRow());
  };
  scatter.canvas.onblur = () => pointAt(scatter, null);
  document.onkeydown = (event) => {
    if (event.key === "Escape") selection.clear();
  };
}
