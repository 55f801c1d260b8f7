// The search box, which takes conditions joined by "and" and "or".

// After an equals sign, as in "state = OR", the word is a value.
const JOINER = /((?<![=\s])\s+(?:and|or|&&?|\|\|?)\s+)/i;
const TYPING_PAUSE = 150; // in milliseconds
const MOST_JOINERS_INSIDE = 4; // This bounds the work on a long query.

// Returns the text as one condition, if it is one that some row meets.
function conditionIfMet(text) {
  try {
    const condition = readCondition(text, true);
    return allRows.some(condition.holds) ? condition : null;
  } catch (fault) {
    if (fault instanceof SearchFault) return null;
    throw fault;
  }
}

const isQuoted = (text) => unquoted(text) !== text.trim();

// A joiner may be in a column's name, or in a whole value as in "country = Trinidad and Tobago".
// In text that is looked for inside cells, it joins two conditions unless the text is quoted.
function keepsJoiners(text, { column, operator, typed }) {
  if (!column) return isQuoted(text);
  return operator !== "contains" || isQuoted(typed) || !JOINER.test(typed);
}

// The parts are texts and joiners in turn. This removes the first condition from them, and returns
// it with its text.
function takeCondition(parts, isAlone) {
  const remarks = [];
  for (let count = Math.min(parts.length, 2 * MOST_JOINERS_INSIDE + 1); count > 1; count -= 2) {
    const text = parts.slice(0, count).join("");
    const condition = conditionIfMet(text);
    if (condition && keepsJoiners(text, condition)) {
      parts.splice(0, count);
      return { ...condition, text };
    }
    if (condition) remarks[0] ??= `To find "${condition.typed ?? text}" as a phrase, quote it.`;
  }
  const text = parts.shift();
  const condition = readCondition(text, isAlone);
  return { ...condition, text, remarks: [...condition.remarks, ...remarks] };
}

// In "year = 2015 or 2016", the second value is also one of that column, if any row has it there.
function asAlternative(condition, { column, operator }) {
  const isBare = !condition.column && condition.picked === undefined;
  if (!isBare || !["=", "contains"].includes(operator)) return condition;
  const text = `${column.name} ${operator} ${condition.text}`;
  const met = conditionIfMet(text);
  return met ? { ...met, remarks: [`${condition.text} is read as ${text}.`] } : condition;
}

// Returns the matching rows, remarks on the query, and the conditions that it consists of.
// It throws a SearchFault for what it does not understand. As usual, "and" binds before "or".
function search(query) {
  const parts = query.split(JOINER);
  const alternatives = [[takeCondition(parts, parts.length === 1)]];
  while (parts.length) {
    const isOr = /or|\|/i.test(parts.shift());
    const condition = takeCondition(parts, false);
    if (isOr) alternatives.push([asAlternative(condition, alternatives.at(-1).at(-1))]);
    else alternatives.at(-1).push(condition);
  }
  const conditions = alternatives.flat();
  return {
    rows: rowsWhere((row) => alternatives.some((all) => all.every(({ holds }) => holds(row)))),
    remarks: [...new Set(conditions.flatMap(({ remarks }) => remarks))],
    conditions,
  };
}

// Returns how to list what was found: with the compared columns first and, after a search such as
// "novelty > 1", with the rows that are furthest past the limit first.
function listingOf(conditions) {
  const leading = conditions.map(({ column }) => column).filter((own) => columns.includes(own));
  const limit = conditions.find(({ column, operator }) => (
    leading.includes(column) && column.values && /[<>]/.test(operator)
  ));
  const order = limit && { column: limit.column, isFalling: limit.operator.startsWith(">") };
  return { leading, order };
}

// Returns searches that work on this very table, each with what it shows of the syntax.
function searchExamples() {
  const isShort = (level) => level !== "" && level.length < 25;
  const middle = (column) => brief(column, (column.limits[0] + column.limits[1]) / 2);
  const text = columns.find((column) => !column.isAdded && column.levels?.some(isShort));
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
    ...clusterLevels.map(({ name, labels }) => [`${name} = ${labels[0]}`, "one cluster"]),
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
    const { rows, remarks, conditions } = search(query.trim());
    const picked = conditions.length === 1 ? conditions[0].picked : undefined;
    if (picked === undefined) selection.show({ rows, query, remarks, ...listingOf(conditions) });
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
