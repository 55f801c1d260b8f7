// The selected rows as a CSV file.

// A spreadsheet would run text that starts like a formula, so that gets an apostrophe.
function csvCell(text) {
  const isNumber = !Number.isNaN(Number(text)) || text === "-inf";
  const isFormula = /^([\t\r]|\s*[=+\-@])/.test(text) && !isNumber;
  const safe = isFormula ? `'${text}` : text;
  return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

const csvLine = (cells) => `${cells.map((cell) => csvCell(String(cell))).join(",")}\n`;

// The points are stored centred and scaled, in single precision.
function coordinatesOf(map, row) {
  return map.origin.map((origin, axis) => {
    const coordinate = map.points[2 * row + axis] * map.unit + origin;
    return Number(coordinate.toPrecision(7));
  });
}

// A level of clusters gives its numbers, as in the table of results, and then their names.
function downloadedColumns(column) {
  if (!column.isClusters) return [column];
  return [{ ...column, levels: column.labels }, { ...column, name: column.namesColumn }];
}

function download(rows, map) {
  const saved = columns.flatMap(downloadedColumns);
  const header = [addedNames.row, ...saved.map(({ name }) => name), ...addedNames.axes];
  const lines = rows.map((row) => {
    const cells = saved.map((column) => cellText(column, row));
    return csvLine([rowNumbers[row], ...cells, ...coordinatesOf(map, row)]);
  });
  const file = new Blob([csvLine(header), lines.join("")], { type: "text/csv;charset=utf-8" });
  const href = URL.createObjectURL(file);
  Object.assign(element("a"), { href, download: "selection.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
