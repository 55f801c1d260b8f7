// One condition of a search: a comparison, a row's number, or a part of any cell.
// A condition has `holds(row)`, and `remarks` that say how it was understood.
// A comparison also has its `column`, its `operator` and its `typed` value.

class SearchFault extends Error {}

const OPERATOR = /<=|>=|!=|<>|==|[=<>≤≥≠]|\s(is\s+not|is|contains)\s/gi;
const SYNONYMS = {
  "==": "=", "is": "=", "<>": "!=", "≠": "!=", "is not": "!=", "≤": "<=", "≥": ">=",
};
const COMPARISONS = {
  "=": (value, [low, high]) => value >= low && value <= high,
  "!=": (value, [low, high]) => value < low || value > high,
  "<": (value, [low]) => value < low,
  "<=": (value, [, high]) => value <= high,
  ">": (value, [, high]) => value > high,
  ">=": (value, [low]) => value >= low,
};
const EMPTY_WORDS = ["empty", "(empty)", "missing", "null", "na", "nan", '""', "''"];
const ROW_NUMBER = /^row\s*#?(\d[\d,]*)$/i;
// Only text like this can be part of a number or a date, which are slow to spell out.
const PART_OF_VALUE = /^([-+\d.:et]+|-?inf)$/;

const folded = (text) => text.trim().normalize().toLowerCase();
const unquoted = (text) => text.trim().replace(/^["'`“‘](.*)["'`”’]$/s, "$1");

function columnNamed(name) {
  const known = [...columns, { name: addedNames.row, values: rowNumbers }];
  return known.find((column) => column.name === name)
    ?? known.find((column) => folded(column.name) === folded(name));
}

function editDistance(a, b) {
  let above = [...Array(b.length + 1).keys()];
  for (let i = 0; i < a.length; i++) {
    const line = [i + 1];
    for (let j = 0; j < b.length; j++) {
      line.push(Math.min(line[j] + 1, above[j + 1] + 1, above[j] + (a[i] === b[j] ? 0 : 1)));
    }
    above = line;
  }
  return above[b.length];
}

// Returns a sentence that offers the first of the choices that is like the text, if any is.
function suggestion(text, choices) {
  const typed = folded(text);
  const slips = Math.min(Math.floor(typed.length / 3), 2);
  const isMisspelt = (choice) => Math.abs(choice.length - typed.length) <= slips
    && editDistance(folded(choice), typed) <= slips;
  const like = choices.find(isMisspelt) ?? choices.find((choice) => folded(choice).includes(typed));
  return like ? ` Did you mean "${like.slice(0, 80)}"?` : "";
}

// Returns a test of rows, from a test of a column's levels. An empty cell passes no such test.
function levelTest(column, passes) {
  const passing = column.levels.map((level) => level !== "" && passes(level));
  return (row) => passing[column.codes[row]] === true;
}

const emptyTest = (column) => (row) => hasColumn(row, column) && isEmptyCell(column, row);

function partTest(column, text) {
  const part = text.normalize().toLowerCase();
  if (column.levels) return levelTest(column, (level) => folded(level).includes(part));
  const partOfValue = part.replace(/(\d) (\d\d:)/, "$1t$2");
  if (!PART_OF_VALUE.test(partOfValue)) return () => false;
  return (row) => cellText(column, row).toLowerCase().includes(partOfValue);
}

// A time that is typed with an offset is an instant. One without is read on each row's own clock.
function orderedTest(column, kind, operator, text) {
  const range = kind.read(text);
  if (!range) throw new SearchFault(`Compare ${column.name} with ${kind.advice}; not "${text}".`);
  const passes = (value) => COMPARISONS[operator](value, range);
  if (column.levels) return levelTest(column, (level) => passes(kind.read(level)[0]));
  if (!column.dates) return (row) => passes(column.values[row]);
  const offset = column.offsets ? readOffset(text) : null;
  const ahead = (row) => (offset === null ? 0 : (column.offsets[row] - offset) * MINUTE);
  return (row) => passes(Math.round(column.values[row] * DAY) - ahead(row));
}

// Letter case is ignored, unless some cell is spelt exactly as the text is.
function textTest(column, operator, text) {
  if (operator !== "=" && operator !== "!=") {
    throw new SearchFault(`${column.name} holds text, so it takes =, != or contains.`);
  }
  const isEqual = column.levels.includes(text)
    ? (level) => level === text
    : (level) => folded(level) === folded(text);
  if (!column.levels.some(isEqual)) {
    const offer = suggestion(text, column.levels);
    throw new SearchFault(`No cell of ${column.name} is "${text}".${offer}`);
  }
  return levelTest(column, (level) => isEqual(level) === (operator === "="));
}

function comparison(column, operator, typed) {
  if (!typed) throw new SearchFault(`A value is needed after "${column.name} ${operator}".`);
  const text = unquoted(typed);
  if (operator === "contains") return { holds: partTest(column, text), remarks: [] };
  // A cluster is known by its number, as in the table of results, or else by its whole name.
  if (column.labels && !column.levels.includes(text)) {
    return comparison({ ...column, levels: column.labels, labels: null }, operator, typed);
  }
  const isEmpty = emptyTest(column);
  const isEquality = operator === "=" || operator === "!=";
  const isLevel = column.levels?.some((level) => folded(level) === folded(text)) && text !== "";
  if (isEquality && !isLevel && EMPTY_WORDS.includes(folded(typed))) {
    return { holds: (row) => isEmpty(row) === (operator === "="), remarks: [] };
  }
  // A code such as 02134 is matched as it is written, and not as the number 2134.
  const kind = isEquality && isLevel ? null : orderedKind(column);
  const holds = kind ? orderedTest(column, kind, operator, text) : textTest(column, operator, text);
  const remarks = [];
  if (kind === NUMBERS && text.endsWith("%")) {
    remarks.push(`${text} is read as ${readNumber(text)[0]}.`);
  }
  const gaps = operator === "!=" ? rowsWhere(isEmpty).length : 0;
  if (gaps) remarks.push(`${rowsAre(gaps)} empty in ${column.name}, which != does not match.`);
  return { holds, remarks };
}

function numberedRow(digits) {
  const number = Number(digits.replaceAll(",", ""));
  const picked = rowNumbers.indexOf(number);
  if (picked >= 0) return { holds: (row) => row === picked, remarks: [], picked };
  const reason = heldOut
    ? `which has only ${counted(rowCount, "held-out row")}`
    : `whose rows run from 1 to ${rowCount}`;
  throw new SearchFault(`Row ${number} is not on this map, ${reason}.`);
}

// Returns a test for the cells that show this very time, however its seconds and offset are spelt.
function sameTimeTest(column, text) {
  const isOnClock = orderedTest({ ...column, offsets: null }, DATES, "=", text);
  const offset = column.offsets ? readOffset(text) : null;
  return (row) => isOnClock(row) && (offset === null || column.offsets[row] === offset);
}

// Only the table's own columns count, or a word would also match through the name of a cluster.
// A number such as 5,000 also matches the cells that are equal to it, which show no comma.
function anyCell(text) {
  const own = columns.filter(({ isAdded }) => !isAdded);
  const ofKind = (kind) => own.filter((column) => orderedKind(column) === kind);
  const tests = own.map((column) => partTest(column, text));
  if (readNumber(text)) {
    tests.push(...ofKind(NUMBERS).map((column) => orderedTest(column, NUMBERS, "=", text)));
  } else if (readDate(text)) {
    tests.push(...ofKind(DATES).map((column) => sameTimeTest(column, text)));
  }
  const matching = new Set(rowsWhere((row) => tests.some((test) => test(row))));
  return { holds: (row) => matching.has(row), remarks: [], count: matching.size };
}

function whyUnmatched(text, operators) {
  const name = unquoted(text.slice(0, operators[0]?.index));
  if (operators.length && /^\(|^not\s/i.test(name)) {
    return 'Brackets and "not" are not understood. Join conditions with "and" or "or", and use !=.';
  }
  if (operators.length && name) {
    const offer = suggestion(name, columns.map((column) => column.name));
    return `There is no column "${name}" on this page.${offer}`;
  }
  const added = columns.find((column) => (
    column.isAdded && column.levels && allRows.some(partTest(column, name))
  ));
  if (added) return `No cell of the table contains "${name}". Try: ${added.name} contains ${name}`;
  const example = `To compare that column, type "${name} = " and a value.`;
  return `No cell contains "${unquoted(text)}". ${columnNamed(name) ? example : ""}`.trim();
}

// Text that no cell contains is a fault if it is alone, or if it looks like a comparison.
function readCondition(text, isAlone) {
  const numbered = text.match(ROW_NUMBER);
  if (numbered) return numberedRow(numbered[1]);
  // A column's name may itself hold an operator, so the longest name is tried first.
  const operators = [...text.matchAll(OPERATOR)];
  for (const { 0: sign, index } of [...operators].reverse()) {
    const column = columnNamed(unquoted(text.slice(0, index)));
    if (!column) continue;
    const spelt = folded(sign).replace(/\s+/, " ");
    const operator = SYNONYMS[spelt] ?? spelt;
    const typed = text.slice(index + sign.length).trim();
    return { ...comparison(column, operator, typed), column, operator, typed };
  }
  const condition = anyCell(unquoted(text));
  if (condition.count) return condition;
  const reason = whyUnmatched(text, operators);
  if (isAlone || operators.length) throw new SearchFault(reason);
  return { ...condition, remarks: [reason] };
}
