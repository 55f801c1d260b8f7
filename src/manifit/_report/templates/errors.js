// On a report's map: how wrong the model is on some rows, and its reasons for one row.

const errors = heldOut && unpack(heldOut.errors, Float64Array);
const reasons = heldOut?.reasons && {
  ...heldOut.reasons,
  places: unpackCounts(heldOut.reasons.places),
  values: unpack(heldOut.reasons.values, Float32Array),
  bases: unpack(heldOut.reasons.bases, Float64Array),
  totals: unpack(heldOut.reasons.totals, Float64Array),
  answers: unpack(heldOut.reasons.answers, Float64Array),
  wordingPlaces: unpackCounts(heldOut.reasons.wordingPlaces),
};

function meanError(rows) {
  const known = rows.filter((row) => !Number.isNaN(errors[row]));
  if (!known.length) return "unknown";
  const mean = known.reduce((sum, row) => sum + errors[row], 0) / known.length;
  return heldOut.isClassifier ? `${numberText(100 * mean)}%` : numberText(mean);
}

function errorSentence(rows) {
  const measure = heldOut.isClassifier ? "Error rate" : "Mean absolute error";
  return `${measure}: ${meanError(rows)} here, against ${meanError(allRows)} on the whole map.`;
}

function sumLine(subject, amount, kind = "") {
  const item = element("li", kind);
  item.append(element("span", "subject", subject), " ", element("span", "amount", amount));
  return item;
}

const withMinus = (text) => text.replace("-", "−");

// A long fraction is cut to six digits. The whole row, below the sum, has it in full.
function cellInWords(name, row) {
  const column = columns.find((candidate) => candidate.name === name);
  if (!column) return name;
  const value = column.levels || column.dates ? NaN : column.values[row];
  return `${name} = ${value % 1 ? numberText(value, 6) : cellText(column, row) || "(empty)"}`;
}

// Returns the subject of each line of a row's sum, with the running total after it.
function runningTotals(row) {
  const count = reasons.values.length / rowCount;
  const steps = [];
  let sum = reasons.bases[row];
  for (let at = row * count; at < (row + 1) * count && reasons.values[at]; at++) {
    const name = reasons.names[reasons.places[at]];
    sum += reasons.values[at];
    steps.push({ subject: cellInWords(name, row), sum, kind: "reason" });
  }
  const others = reasons.names.length - steps.length;
  if (others) {
    const subject = others === 1 ? "the other column" : `the other ${whole(others)} columns`;
    steps.push({ subject, kind: "rest" });
  }
  steps.at(-1).sum = reasons.totals[row];
  return steps;
}

// Returns the lines from the usual answer to this row's. They share their decimal places, and it is
// the running total that is rounded, so the figures add up as they are shown.
function sumLines(row) {
  const [base, total] = [reasons.bases[row], reasons.totals[row]];
  const largest = Math.abs(reasons.values[(row * reasons.values.length) / rowCount]);
  const size = Math.min(largest || Infinity, Math.max(Math.abs(base), Math.abs(total))) || 1;
  const decimals = Math.min(Math.max(2 - Math.floor(Math.log10(size)), 0), 20);
  const units = (value) => Math.round(value * 10 ** decimals) + 0; // The zero gets rid of −0.
  const text = (count, signDisplay) => withMinus((count / 10 ** decimals).toLocaleString("en", {
    minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay,
  }));
  let before = units(base);
  const lines = [sumLine("for a typical row", text(before), "soft")];
  for (const { subject, sum, kind } of runningTotals(row)) {
    lines.push(sumLine(subject, text(units(sum) - before, "always"), kind));
    before = units(sum);
  }
  return [...lines, sumLine("for this row", text(before), "total")];
}

// A probability gets enough digits to show which side of the threshold it is on.
function answerText(row) {
  const [answer, { threshold }] = [reasons.answers[row], reasons];
  const misleads = (digits) => (+answer.toPrecision(digits) >= threshold) !== (answer >= threshold);
  let digits = 3;
  while (threshold !== null && digits < 17 && misleads(digits)) digits++;
  return numberText(answer, digits);
}

// Returns the sentences that lead from the sum to the prediction, and set it beside the truth.
function verdict(row) {
  const actual = cellText(columnNamed("actual"), row);
  const predicted = cellText(columnNamed("predicted"), row);
  if (!heldOut.isClassifier) return `It predicts ${predicted}. The actual value is ${actual}.`;
  const truth = errors[row] ? `The actual class is "${actual}".` : "That is right.";
  if (reasons.threshold === null) return `It predicts "${predicted}", the likeliest class. ${truth}`;
  const side = reasons.answers[row] >= reasons.threshold ? "reaches" : "is below";
  const rule = `${answerText(row)} ${side} the threshold of ${reasons.threshold}`;
  return `${rule}, so it predicts "${predicted}". ${truth}`;
}

function reasonElements(row) {
  const { caption, conversion, accuracy } = reasons.wordings[reasons.wordingPlaces[row]];
  const list = element("ul");
  list.append(...sumLines(row));
  if (conversion) list.append(sumLine(conversion, answerText(row), "converted"));
  return [
    element("p", "soft", caption),
    list,
    element("p", "verdict", verdict(row)),
    element("p", "soft accuracy", accuracy),
  ];
}

// The report around this map sends the number of a row that the reader picks in its table.
function followReport(selection) {
  addEventListener("message", ({ source, data }) => {
    const row = source === parent ? rowNumbers.indexOf(data?.row) : -1;
    if (row >= 0) selection.pick(row);
  });
}
