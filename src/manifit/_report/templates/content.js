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
  return { ...column, codes: null, values };
}

// Returns the rows, counted from 0, that pass a test.
function rowsWhere(test) {
  const rows = [];
  for (let row = 0; row < rowCount; row++) {
    if (test(row)) rows.push(row);
  }
  return rows;
}

const content = JSON.parse(byId("content").textContent);
const { maps, images, clusters, heldOut, addedNames } = content;
for (const map of maps) map.points = unpack(map.points, Float32Array);
const rowCount = maps[0].points.length / 2;
const allRows = rowsWhere(() => true);
const columns = content.columns.map(unpackColumn);
const isEmbedded = window.self !== window.top;

if (clusters) {
  clusters.codes = unpackCounts(clusters.codes);
  const levels = clusters.list.map(({ name }) => name);
  columns.push({ name: addedNames.cluster, levels, codes: clusters.codes, isClusters: true });
  content.hover.unshift(columns.length - 1);
}
if (images) images.bytes = unpack(images.bytes, Uint8Array);

// The code knows a row by its place on the map. The reader only ever sees its number in the table.
const rowNumbers = heldOut
  ? unpackCounts(heldOut.numbers)
  : new Uint32Array(rowCount).map((_, row) => row + 1);

const neighbors = content.neighbors ? unpackCounts(content.neighbors) : [];
const neighborCount = neighbors.length / rowCount;
const neighborsOf = (row) => [...neighbors.slice(row * neighborCount, (row + 1) * neighborCount)];
