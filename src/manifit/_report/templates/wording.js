// Cells, numbers and dates as text.

const DAY = 86_400_000; // Dates are stored in days, and this is a day in milliseconds.

const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const rowsAre = (count) => `${counted(count, "row")} ${count === 1 ? "is" : "are"}`;

// A date is shown as it is stored, whatever the browser's time zone.
function dateText(days) {
  const text = new Date(Math.round(days * DAY)).toISOString();
  return text.replace(/T00:00:00\.000Z|(\.000)?Z/, "");
}

// The whole part is never rounded away. Four digits get no comma, since they may be a year.
function numberText(value, digits = 3) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-5)) return value.toPrecision(digits);
  const wholeDigits = Math.floor(Math.log10(size)) + 1;
  return value.toLocaleString("en", {
    maximumSignificantDigits: Math.max(digits, wholeDigits),
    useGrouping: size >= 10_000,
  });
}

// Returns a value with enough digits to place it within its column's range.
function brief(column, value) {
  const span = column.limits[1] - column.limits[0];
  if (column.dates) return dateText(value).slice(0, span < 3 ? 19 : 10);
  const sharedDigits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(span));
  return numberText(value, span > 0 ? Math.min(3 + Math.max(sharedDigits, 0), 15) : 6);
}

function valueText(column, value) {
  if (Number.isNaN(value)) return "";
  return column.dates ? dateText(value) : String(value);
}

function cellText(column, row) {
  if (column.levels) return column.levels[column.codes[row]] ?? "";
  return valueText(column, column.values[row]);
}

// Returns a row's number and some of its cells, as the terms and details of a description list.
function describedCells(row, shownColumns) {
  const cells = shownColumns.map((column) => [column.name, cellText(column, row)]);
  return [[addedNames.row, rowNumbers[row]], ...cells]
    .flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]);
}
