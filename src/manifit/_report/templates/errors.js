// On a report's map: how wrong the model is on some rows, and its reasons for one row.

const errors = heldOut && unpack(heldOut.errors, Float64Array);
const reasons = heldOut?.reasons && {
  ...heldOut.reasons,
  places: unpackCounts(heldOut.reasons.places),
  values: unpack(heldOut.reasons.values, Float32Array),
  bases: unpack(heldOut.reasons.bases, Float64Array),
  totals: unpack(heldOut.reasons.totals, Float64Array),
  captionPlaces: unpackCounts(heldOut.reasons.captionPlaces),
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

const signedText = (amount) => `${amount < 0 ? "−" : "+"}${numberText(Math.abs(amount))}`;

function reasonLine(row, name, amount) {
  const column = columns.find((candidate) => candidate.name === name);
  const subject = column ? `${name} = ${cellText(column, row) || "(empty)"}` : name;
  return sumLine(subject, signedText(amount), "reason");
}

// A total on one of these scales is followed by the figure that the row shows.
const PLAIN_SCALES = {
  "log odds": ["as a probability", (total) => 1 / (1 + Math.exp(-total))],
  "log of the prediction": ["as a prediction", Math.exp],
};

// Returns a caption and a sum, which runs from the usual answer to this row's.
function reasonElements(row) {
  const count = reasons.values.length / rowCount;
  const [base, total, caption] = [reasons.bases[row], reasons.totals[row], reasons.captionPlaces[row]];
  const list = element("ul");
  list.append(sumLine("for a typical row", numberText(base), "soft"));
  let rest = total - base;
  for (let at = row * count; at < (row + 1) * count; at++) {
    const amount = reasons.values[at];
    if (amount) list.append(reasonLine(row, reasons.names[reasons.places[at]], amount));
    rest -= amount;
  }
  const others = reasons.names.length - count;
  if (others > 0) {
    const subject = others === 1 ? "the other column" : `the other ${numberText(others)} columns`;
    list.append(sumLine(subject, signedText(rest), "rest"));
  }
  list.append(sumLine("for this row", numberText(total), "total"));
  const plain = PLAIN_SCALES[reasons.scales[caption]];
  if (plain) list.append(sumLine(plain[0], numberText(plain[1](total)), "soft"));
  return [element("p", "soft", reasons.captions[caption]), list];
}
