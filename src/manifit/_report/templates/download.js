// The selected rows as a CSV file.

// A spreadsheet would run text that starts like a formula, so that gets an apostrophe.
function csvCell(text) {
  const isFormula = /^([\t\r]|\s*[=+\-@])/.test(text) && Number.isNaN(Number(text));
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

function download(rows, map) {
  const header = [addedNames.row, ...columns.map(({ name }) => name), ...addedNames.axes];
  const lines = rows.map((row) => {
    const cells = columns.map((column) => cellText(column, row));
    return csvLine([rowNumbers[row], ...cells, ...coordinatesOf(map, row)]);
  });
  const file = new Blob([csvLine(header), lines.join("")], { type: "text/csv;charset=utf-8" });
  const href = URL.createObjectURL(file);
  Object.assign(element("a"), { href, download: "selection.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
