// The search box, which takes conditions joined by "and" and "or".

const JOINER = /(\s+(?:and|or|&&?|\|\|?)\s+)/i;
const TYPING_PAUSE = 150; // in milliseconds
const MOST_JOINERS_INSIDE = 4; // This bounds the work on a long query.

// Returns the text as one condition, if it is one that some row meets.
function conditionIfMet(text) {
  try {
    const condition = readCondition(text);
    return rowsWhere(condition.holds).length ? condition : null;
  } catch (fault) {
    if (fault instanceof SearchFault) return null;
    throw fault;
  }
}

// The parts are texts and joiners in turn. This removes the first condition from them, and returns
// it. A joiner may belong to a name or a value, as in "country = Trinidad and Tobago".
function takeCondition(parts) {
  for (let count = Math.min(parts.length, 2 * MOST_JOINERS_INSIDE + 1); count > 1; count -= 2) {
    const condition = conditionIfMet(parts.slice(0, count).join(""));
    if (condition) {
      parts.splice(0, count);
      return condition;
    }
  }
  return readCondition(parts.shift());
}

// Returns the matching rows, remarks on the query, and the row that it picks if it is "row N".
// It throws a SearchFault for what it does not understand. As usual, "and" binds before "or".
function search(query) {
  const parts = query.split(JOINER);
  const alternatives = [[takeCondition(parts)]];
  while (parts.length) {
    if (/or|\|/i.test(parts.shift())) alternatives.push([]);
    alternatives.at(-1).push(takeCondition(parts));
  }
  const conditions = alternatives.flat();
  return {
    rows: rowsWhere((row) => alternatives.some((all) => all.every(({ holds }) => holds(row)))),
    remarks: [...new Set(conditions.flatMap(({ remarks }) => remarks))],
    picked: conditions.length === 1 ? conditions[0].picked : undefined,
  };
}

// Returns searches that work on this very table, each with what it shows of the syntax.
function searchExamples() {
  const isShort = (level) => level !== "" && level.length < 25;
  const middle = (column) => brief(column, (column.limits[0] + column.limits[1]) / 2);
  const text = columns.find((column) => column.levels?.some(isShort));
  const number = columns.find((column) => column.values && !column.dates);
  const date = columns.find((column) => column.dates);
  const equality = text && `${text.name} = ${text.levels.find(isShort)}`;
  const inequality = number && `${number.name} > ${middle(number)}`;
  return [
    [`row ${rowNumbers[Math.min(11, rowCount - 1)]}`, "one row, whole"],
    [text?.levels.find(isShort), "any part of any cell"],
    [equality, "also != and contains"],
    [inequality, "also <, <=, >=, = and !="],
    [date && `${date.name} >= ${middle(date)}`, "a day, a month or a year"],
    [columns.length && `${columns[0].name} is empty`, "also is not empty"],
    [equality && inequality && `${equality} and ${inequality}`, "also or"],
  ].filter(([query]) => query);
}

function showSearchRemark(text, isFault = false) {
  byId("understood").textContent = text;
  byId("search").setAttribute("aria-invalid", isFault);
}

function runSearch(selection) {
  const query = byId("search").value;
  if (!query.trim()) {
    selection.clear();
    return;
  }
  try {
    const { rows, remarks, picked } = search(query.trim());
    if (picked === undefined) selection.show({ rows, query, remarks });
    else selection.show({ ...rowAndNeighbors(picked), query });
  } catch (fault) {
    if (!(fault instanceof SearchFault)) throw fault;
    selection.show({ rows: null, query });
    showSearchRemark(fault.message, true);
  }
}

function followSearch(selection) {
  const box = byId("search");
  let timer;
  box.oninput = () => {
    clearTimeout(timer);
    const typed = box.value;
    // Something else may be selected during the pause, and that empties the box.
    timer = setTimeout(() => box.value === typed && runSearch(selection), TYPING_PAUSE);
  };
  box.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    clearTimeout(timer);
    runSearch(selection);
  };
  byId("examples").append(...searchExamples().map(([query, meaning]) => {
    const button = element("button", "link", query);
    button.onclick = () => {
      box.value = query;
      runSearch(selection);
    };
    const item = element("li");
    item.append(button, element("span", "soft", ` ${meaning}`));
    return item;
  }));
}
