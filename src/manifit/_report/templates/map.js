// The page's menus and buttons, and its start.

const QUALITY = "map quality: true neighbours kept";
const AS_NAMED = "clusters, finer as you zoom";
const NO_COLUMN = -1;

const shownMap = () => maps[byId("method").value];

// Colouring by one level of clusters keeps the names at that level too.
function namedClusters(scatter) {
  const column = columns[byId("color").value];
  if (column?.isClusters) return allClusters.filter(({ level }) => level === column);
  return clustersForZoom(scatter);
}

let coloredClusters = []; // These are the ones that the legend lists, while it follows the zoom.

function showColors(scatter) {
  const { value, selectedOptions } = byId("color");
  coloredClusters = value === AS_NAMED ? clustersForZoom(scatter) : [];
  const column = value === AS_NAMED ? columnOfClusters(coloredClusters) : columns[value];
  byId("names").classList.toggle("colored", Boolean(column?.clusters));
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
  measureClusters(shownMap());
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
  if (clusterLevels.length > 1) color.add(new Option(AS_NAMED, AS_NAMED));
  if (content.colored) color.value = 0;
  else if (clusterLevels.length > 1) color.value = AS_NAMED;
  else color.value = clusterLevels.length ? columns.length - 1 : NO_COLUMN;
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
  addClusterButtons((cluster) => selection.selectCluster(cluster));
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
  const named = namedClusters(scatter);
  if (!byId("names").hidden) placeNames(scatter, named);
  const areColored = named.every((cluster, at) => cluster === coloredClusters[at]);
  if (byId("color").value === AS_NAMED && !areColored) showColors(scatter);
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
  if (newRows.length) selection.show(newRowsChoice());
  else if (selectedAtFirst) selection.show({ rows: rowsWhere((row) => selectedAtFirst[row]) });
  new ResizeObserver(() => scatter.redraw()).observe(canvas);
}

start();
