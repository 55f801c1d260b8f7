// The page's menus and buttons, and its start.

const QUALITY = "map quality: true neighbours kept";
const NO_COLUMN = -1;

const shownMap = () => maps[byId("method").value];

function showColors(scatter) {
  const { value, selectedOptions } = byId("color");
  const column = columns[value];
  const { colors } = scatter;
  let legend;
  if (value === QUALITY) legend = colorByQuality(shownMap(), colors);
  else if (!column) legend = colorByNothing(colors);
  else if (column.levels) legend = colorByLevel(column, colors, () => scatter.recolor());
  else legend = colorByNumber(column, colors);
  byId("legend").replaceChildren(...legend);
  byId("printed-color").textContent = legend.length ? `Colour: ${selectedOptions[0].text}` : "";
  scatter.recolor();
}

function showMap(scatter) {
  const { name, points, caveat, notes } = shownMap();
  scatter.show(points);
  pointAt(scatter, null);
  byId("printed-map").textContent = maps.length > 1 ? `Map: ${name}` : "";
  byId("caveat").textContent = caveat;
  byId("map-notes").replaceChildren(...notes.map((note) => element("li", "", note)));
  if (byId("color").value === QUALITY) showColors(scatter);
}

function followMenus(scatter) {
  const method = byId("method");
  maps.forEach(({ name }, at) => method.add(new Option(name, at)));
  method.onchange = () => showMap(scatter);

  const color = byId("color");
  color.add(new Option("nothing", NO_COLUMN));
  columns.forEach(({ name }, at) => color.add(new Option(name, at)));
  if (neighborCount) color.add(new Option(QUALITY, QUALITY));
  if (content.colored) color.value = 0;
  else color.value = clusters ? columns.length - 1 : NO_COLUMN;
  color.onchange = () => showColors(scatter);
}

function followButtons(scatter, selection) {
  byId("zoom-in").onclick = () => scatter.zoomBy(ZOOM_STEP);
  byId("zoom-out").onclick = () => scatter.zoomBy(1 / ZOOM_STEP);
  byId("reset").onclick = () => scatter.reset();
  byId("back").onclick = () => selection.goBack();
  byId("clear").onclick = () => selection.clear();
  byId("download").onclick = () => download(scatter.selection, shownMap());
  onToggle(byId("lasso"), (isOn) => scatter.canvas.classList.toggle("lasso", isOn));
  onToggle(byId("pictures"), () => scatter.redraw());
  onToggle(byId("naming"), (isOn) => {
    byId("names").hidden = !isOn;
    scatter.redraw();
  });
  if (clusters) byId("names").append(...clusterButtons((at) => selection.selectCluster(at)));
}

// A browser may take the WebGL context away, as when many maps are open or the machine sleeps.
function followContext(scatter, gl) {
  scatter.canvas.addEventListener("webglcontextlost", (event) => {
    event.preventDefault(); // This asks to have it back.
    byId("lost-webgl").hidden = false;
  });
  scatter.canvas.addEventListener("webglcontextrestored", () => {
    byId("lost-webgl").hidden = true;
    scatter.restore(gl);
  });
}

function drawOverlays(scatter, selection) {
  markPicked(scatter, selection.picked);
  reportUnseen(scatter);
  if (images) drawThumbnails(scatter);
  if (clusters && !byId("names").hidden) placeNames(scatter, shownMap().anchors);
}

function start() {
  document.body.classList.toggle("embedded", isEmbedded);
  document.body.classList.toggle("report", Boolean(heldOut));
  const canvas = document.querySelector("canvas");
  // The drawing is preserved, since a browser would otherwise print a blank canvas.
  const gl = canvas.getContext("webgl", { antialias: false, preserveDrawingBuffer: true });
  if (!gl) {
    byId("no-webgl").hidden = false;
    byId("toolbar").hidden = true;
    return;
  }
  const scatter = new Scatter(canvas, gl);
  const selection = new RowSelection(scatter);
  scatter.ondraw = () => drawOverlays(scatter, selection);
  followMenus(scatter);
  followButtons(scatter, selection);
  followSearch(selection);
  followPointer(scatter, selection);
  followWheel(scatter);
  followKeyboard(scatter, selection);
  followUnseen(scatter, () => showColors(scatter));
  followContext(scatter, gl);
  followPrinting(scatter);
  if (heldOut) followReport(selection);
  showMap(scatter);
  showColors(scatter);
  if (content.selected) {
    const isSelected = unpackCounts(content.selected);
    selection.show({ rows: rowsWhere((row) => isSelected[row]) });
  }
  new ResizeObserver(() => scatter.redraw()).observe(canvas);
}

start();
