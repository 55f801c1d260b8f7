// The table of the selected rows.

const LISTED_ROWS = 100;
const LISTED_COLUMNS = 30;

function listedLine(row, shownColumns, { pointed, picked }) {
  const line = element("tr");
  if (images) line.insertCell().append(picture([row]));
  const button = element("button", "link", rowNumbers[row]);
  button.setAttribute("aria-label", `Show row ${rowNumbers[row]}`);
  button.tabIndex = -1;
  button.onfocus = () => pointed(row);
  button.onblur = () => pointed(null);
  line.insertCell().append(button);
  for (const column of shownColumns) line.insertCell().textContent = cellText(column, row);
  line.onpointermove = () => pointed(row);
  line.onpointerleave = () => pointed(null);
  line.onclick = () => picked(row);
  return line;
}

// The list is one stop for the Tab key, and the arrow keys move within it.
function moveInList(event) {
  const line = event.target.closest("tr");
  const targets = { ArrowDown: line.nextElementSibling, ArrowUp: line.previousElementSibling };
  const button = targets[event.key]?.querySelector("button");
  if (!button) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  button.tabIndex = 0;
  button.focus();
}

function inOrder(rows, { column, isFalling }) {
  const valued = rows.filter((row) => !isEmptyCell(column, row));
  valued.sort((a, b) => (isFalling ? -1 : 1) * (column.values[a] - column.values[b]));
  return [...valued, ...rows.filter((row) => isEmptyCell(column, row))];
}

function tableOf({ rows, leading = [], order }, actions) {
  const table = element("table");
  const shownColumns = [...new Set([...leading, ...columns])].slice(0, LISTED_COLUMNS);
  const shownRows = (order ? inOrder(rows, order) : rows).slice(0, LISTED_ROWS);
  const names = [addedNames.row, ...shownColumns.map(({ name }) => name)];
  if (images) names.unshift("");
  table.createTHead().insertRow().append(...names.map((name) => element("th", "", name)));
  const body = table.createTBody();
  body.append(...shownRows.map((row) => listedLine(row, shownColumns, actions)));
  body.querySelector("button").tabIndex = 0;
  body.onkeydown = moveInList;
  return table;
}

// Returns what to say under the table about the parts that it leaves out.
function listingRemark(rows) {
  const limits = [];
  if (rows.length > LISTED_ROWS) limits.push(`${LISTED_ROWS} of ${whole(rows.length)} rows`);
  if (columns.length > LISTED_COLUMNS) {
    limits.push(`${LISTED_COLUMNS} of ${whole(columns.length)} columns`);
  }
  const advice = "Pick a row to read it whole.";
  if (!limits.length) return advice;
  return `The list shows ${limits.join(" and ")}, and the download has them all. ${advice}`;
}
