// The page's data, unpacked.

const byId = (id) => document.getElementById(id);

// Text only ever enters the page as `textContent`, so a user's text is never taken for markup.
function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function unpack(text, Type) {
  const raw = atob(text);
  const bytes = new Uint8Array(raw.length);
  for (let at = 0; at < raw.length; at++) bytes[at] = raw.charCodeAt(at);
  return new Type(bytes.buffer);
}

function unpackCounts({ bytes, width }) {
  const raw = unpack(bytes, Uint8Array);
  if (width === 1) return raw;
  const counts = new Uint32Array(raw.length / width);
  for (let at = 0; at < raw.length; at++) {
    counts[Math.floor(at / width)] |= raw[at] << (8 * (at % width));
  }
  return counts;
}

// A column has either `levels` and each row's code among them, or each row's number in `values`.
function unpackColumn(column) {
  const codes = column.codes && unpackCounts(column.codes);
  if (column.levels) return { ...column, codes };
  const stored = unpack(column.values, Float64Array);
  const values = codes ? new Float64Array(rowCount).map((_, row) => stored[codes[row]]) : stored;
  const offsets = column.offsets && unpack(column.offsets, Int16Array);
  return { ...column, codes: null, values, offsets };
}

// A level of detail is a column, whose cells are the names of its clusters.
function unpackLevel(level) {
  const levels = level.clusters.map(({ name }) => name);
  return { ...level, levels, codes: unpackCounts(level.codes), isClusters: true, isAdded: true };
}

function isEmptyCell(column, row) {
  return column.levels ? !column.levels[column.codes[row]] : Number.isNaN(column.values[row]);
}

// Returns the rows, counted from 0, that pass a test.
function rowsWhere(test) {
  const rows = [];
  for (let row = 0; row < rowCount; row++) {
    if (test(row)) rows.push(row);
  }
  return rows;
}

// Returns up to so many of the items, evenly spaced.
function spacedSample(items, most) {
  const step = Math.ceil(items.length / most);
  return items.filter((_, at) => at % step === 0);
}

const content = JSON.parse(byId("content").textContent);
const { maps, images, heldOut, addedNames } = content;
for (const map of maps) map.points = unpack(map.points, Float32Array);
const rowCount = maps[0].points.length / 2;
const allRows = rowsWhere(() => true);
const columns = content.columns.map(unpackColumn);
const isEmbedded = window.self !== window.top;

const selectedAtFirst = content.selected && unpackCounts(content.selected);

// Where new rows are placed on a saved map, the fitted rows lack the new rows' own columns.
const isNew = (row) => content.selectedAreNew && selectedAtFirst[row] === 1;
const newRows = rowsWhere(isNew);
const hasColumn = (row, column) => !column.isOnlyOfNew || isNew(row);
for (const column of newRows.length ? columns : []) {
  column.isOnlyOfNew = allRows.every((row) => isNew(row) || isEmptyCell(column, row));
}

const clusterLevels = content.levels.map(unpackLevel);
content.hover.unshift(...clusterLevels.map((_, depth) => columns.length + depth));
columns.push(...clusterLevels);
if (images) images.bytes = unpack(images.bytes, Uint8Array);

// The code knows a row by its place on the map. The reader only ever sees its number in the table.
const rowNumbers = heldOut
  ? unpackCounts(heldOut.numbers)
  : new Uint32Array(rowCount).map((_, row) => row + 1);

const neighbors = content.neighbors ? unpackCounts(content.neighbors) : [];
const neighborCount = neighbors.length / rowCount;
const neighborsOf = (row) => [...neighbors.slice(row * neighborCount, (row + 1) * neighborCount)];
