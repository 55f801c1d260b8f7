// What sets some rows apart from the others.
// A trait has a `size`, which is the difference in units of the column's spread, and a `text`.

const MOST_TRAITS = 5;

const percent = (share) => `${Math.round(100 * share)}%`;

// The trait is the level whose share is furthest above its share among the other rows.
function levelTrait(column, isSelected, count) {
  const emptyCode = column.levels.length;
  const inside = new Uint32Array(emptyCode + 1);
  const outside = new Uint32Array(emptyCode + 1);
  column.codes.forEach((code, row) => (isSelected[row] ? inside : outside)[code]++);
  const others = rowCount - count;
  if (outside[emptyCode] === others) return { size: 0 }; // There is nothing to compare with.
  const lead = (code) => inside[code] / count - outside[code] / others;
  const code = inside.reduce((best, _, at) => (lead(at) > lead(best) ? at : best), 0);
  if (inside[code] < 2) return { size: 0 };
  const here = inside[code] / count;
  const there = outside[code] / others;
  const pooled = (here + there) / 2;
  const level = column.levels[code] ?? "empty";
  return {
    size: (here - there) / Math.sqrt(pooled * (1 - pooled)),
    text: `${column.name} is ${level} in ${percent(here)}, against ${percent(there)}`,
  };
}

function numberTrait(column, isSelected) {
  const origin = column.limits[0]; // Squares of values far from 0 would lose their digits.
  const inside = { count: 0, sum: 0, squares: 0 };
  const outside = { count: 0, sum: 0, squares: 0 };
  column.values.forEach((value, row) => {
    if (!Number.isFinite(value)) return;
    const side = isSelected[row] ? inside : outside;
    side.count++;
    side.sum += value - origin;
    side.squares += (value - origin) ** 2;
  });
  const here = inside.sum / inside.count;
  const there = outside.sum / outside.count;
  const meanSquare = (inside.squares / inside.count + outside.squares / outside.count) / 2;
  const size = Math.abs(here - there) / Math.sqrt(meanSquare - ((here + there) / 2) ** 2);
  if (Number.isNaN(size)) return { size: 0 }; // One side has no values, or all values are equal.
  const [own, others] = [here, there].map((mean) => brief(column, mean + origin));
  return { size, text: `${column.name} averages ${own}, against ${others}` };
}

// Returns the traits as list items. Columns that follow from the error would only restate it.
function traitItems(rows) {
  if (rows.length < 2 || rows.length === rowCount) return [];
  const isSelected = new Uint8Array(rowCount);
  for (const row of rows) isSelected[row] = 1;
  // A few rows differ from the rest by chance, so they must differ by more.
  const leastSize = Math.max(0.3, 3 / Math.sqrt(rows.length + 9));
  const items = columns
    .filter((column) => !heldOut?.outcomeColumns.includes(column.name))
    .map((column) => (column.levels ? levelTrait : numberTrait)(column, isSelected, rows.length))
    .filter(({ size }) => size > leastSize)
    .sort((a, b) => b.size - a.size)
    .slice(0, MOST_TRAITS)
    .map(({ text }) => element("li", "", text));
  if (images) {
    const item = element("li", "", "their mean picture");
    item.append(picture(rows));
    items.push(item);
  }
  if (items.length || !columns.length) return items;
  return [element("li", "soft", "No column sets these rows apart.")];
}
