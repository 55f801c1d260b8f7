// Cells, numbers and dates as text.

const DAY = 86_400_000; // Dates are stored in days, and this is a day in milliseconds.
const MINUTE = 60_000;

const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const rowsAre = (count) => `${counted(count, "row")} ${count === 1 ? "is" : "are"}`;

// A date is shown as it is stored, whatever the browser's time zone.
function dateText(days) {
  const text = new Date(Math.round(days * DAY)).toISOString();
  return text.replace(/T00:00:00\.000Z|(\.000)?Z/, "");
}

// The offset from UTC is in minutes.
function zonedText(days, offset) {
  const clock = new Date(Math.round(days * DAY)).toISOString().replace(/(\.000)?Z/, "");
  const ahead = new Date(Math.abs(offset) * MINUTE).toISOString().slice(11, 16);
  return `${clock}${offset < 0 ? "-" : "+"}${ahead}`;
}

const plainNumber = (value) => String(value).replace("Infinity", "inf");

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
  if (!Number.isFinite(value)) return plainNumber(value);
  const span = column.limits[1] - column.limits[0];
  if (column.dates) return dateText(value).slice(0, span < 3 ? 19 : 10);
  const sharedDigits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(span));
  return numberText(value, span > 0 ? Math.min(3 + Math.max(sharedDigits, 0), 15) : 6);
}

function cellText(column, row) {
  if (column.levels) return column.levels[column.codes[row]] ?? "";
  const value = column.values[row];
  if (Number.isNaN(value)) return "";
  if (column.offsets) return zonedText(value, column.offsets[row]);
  return column.dates ? dateText(value) : plainNumber(value);
}

// Returns a row's number and some of its cells, as the terms and details of a description list.
function describedCells(row, shownColumns) {
  const cells = shownColumns
    .filter((column) => hasColumn(row, column))
    .map((column) => [column.name, cellText(column, row)]);
  return [[addedNames.row, rowNumbers[row]], ...cells]
    .flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]);
}
