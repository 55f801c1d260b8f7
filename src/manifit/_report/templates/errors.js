// On a report's map: how wrong the model is on some rows, and its reasons for one row.

const errors = heldOut && unpack(heldOut.errors, Float64Array);
const reasons = heldOut?.reasons && {
  ...heldOut.reasons,
  places: unpackCounts(heldOut.reasons.places),
  values: unpack(heldOut.reasons.values, Float32Array),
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

function reasonItem(row, name, amount) {
  const column = columns.find((candidate) => candidate.name === name);
  const subject = column ? `${name} = ${cellText(column, row) || "(empty)"}` : name;
  const signed = `${amount < 0 ? "−" : "+"}${numberText(Math.abs(amount))}`;
  const item = element("li");
  item.append(element("span", "subject", subject), " ", element("span", "amount", signed));
  return item;
}

// Returns a caption and a list of the row's reasons. A column that adds nothing is no reason.
function reasonElements(row) {
  const count = reasons.values.length / rowCount;
  const list = element("ul");
  for (let at = row * count; at < (row + 1) * count; at++) {
    const amount = reasons.values[at];
    if (amount) list.append(reasonItem(row, reasons.names[reasons.places[at]], amount));
  }
  if (!list.children.length) return [];
  return [element("p", "soft", reasons.captions[reasons.captionPlaces[row]]), list];
}
