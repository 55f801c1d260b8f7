// What sets some rows apart from the others.
// A trait has a `size`, which is the difference in units of the column's spread, and a `text`.

const MOST_TRAITS = 5;
const READ_TEXTS = 5000; // Past so many rows on either side, words are counted in a sample.

const percent = (share) => `${Math.round(100 * share)}%`;

// The `claim` is true of a share of the rows `here`, and of a share of the others `there`.
function shareTrait(claim, here, there) {
  const pooled = (here + there) / 2;
  return {
    size: (here - there) / Math.sqrt(pooled * (1 - pooled)),
    text: `${claim} ${percent(here)}, against ${percent(there)}`,
  };
}

// The trait is the level whose share is furthest above its share among the other rows.
function levelTrait(column, rows, others) {
  const emptyCode = column.levels.length;
  const [inside, outside] = [rows, others].map((side) => {
    const counts = new Uint32Array(emptyCode + 1);
    for (const row of side) counts[column.codes[row]]++;
    return counts;
  });
  if (outside[emptyCode] === others.length) return { size: 0 }; // There is nothing to compare with.
  const lead = (code) => inside[code] / rows.length - outside[code] / others.length;
  const code = inside.reduce((best, _, at) => (lead(at) > lead(best) ? at : best), 0);
  if (inside[code] < 2) return { size: 0 };
  const claim = `${column.name} is ${column.levels[code] ?? "empty"} in`;
  return shareTrait(claim, inside[code] / rows.length, outside[code] / others.length);
}

// "No apparent damage" says more than "no apparent", if it is true of nearly as many rows.
const isFuller = (trait, other) => (
  trait.term.length > other.term.length && trait.size > 0.8 * other.size
);

// The traits are the terms that are commoner here. Of a phrase and its longer forms, one is kept.
function wordTraits(column, rows, others) {
  if (others.every((row) => isEmptyCell(column, row))) return [];
  const [own, rest] = [rows, others].map((side) => spacedSample(side, READ_TEXTS));
  const about = own.length < rows.length || rest.length < others.length ? " about" : "";
  const outside = termCounts(column, rest);
  const repeated = [...termCounts(column, own)].filter(([, count]) => count > 1);
  const traits = repeated.map(([term, count]) => {
    const shares = [count / own.length, (outside.get(term) ?? 0) / rest.length];
    return { term, ...shareTrait(`${column.name} says "${term}" in${about}`, ...shares) };
  });
  const kept = [];
  for (const trait of strongest(traits, 0, 4 * MOST_TRAITS)) {
    const at = kept.findIndex(({ term }) => areForms(term, trait.term));
    if (at < 0) kept.push(trait);
    else if (isFuller(trait, kept[at])) kept[at] = trait;
  }
  return kept;
}

function numberTrait(column, rows, others) {
  const origin = column.limits[0]; // Squares of values far from 0 would lose their digits.
  const [inside, outside] = [rows, others].map((side) => {
    const sums = { count: 0, sum: 0, squares: 0 };
    for (const row of side) {
      const value = column.values[row] - origin;
      if (!Number.isFinite(value)) continue;
      sums.count++;
      sums.sum += value;
      sums.squares += value ** 2;
    }
    return sums;
  });
  const here = inside.sum / inside.count;
  const there = outside.sum / outside.count;
  const meanSquare = (inside.squares / inside.count + outside.squares / outside.count) / 2;
  const size = Math.abs(here - there) / Math.sqrt(meanSquare - ((here + there) / 2) ** 2);
  if (Number.isNaN(size)) return { size: 0 }; // One side has no values, or all values are equal.
  const [own, rest] = [here, there].map((mean) => brief(column, mean + origin));
  const isInfinite = (row) => Math.abs(column.values[row]) === Infinity;
  const proviso = rows.some(isInfinite) || others.some(isInfinite) ? ", where it is finite" : "";
  return { size, text: `${column.name} averages ${own}, against ${rest}${proviso}` };
}

function cellTrait(column, rows, others) {
  return (column.levels ? levelTrait : numberTrait)(column, rows, others);
}

function strongest(traits, leastSize, most) {
  const strong = traits.filter(({ size }) => size > leastSize);
  return strong.sort((a, b) => b.size - a.size).slice(0, most);
}

// Returns the strongest traits that `find(column, rows, others)` gives for some of the columns.
function traitsIn(someColumns, find, sides, most) {
  const newSides = sides.map((side) => side.filter(isNew));
  const traits = someColumns.flatMap((column) => {
    const [rows, others] = column.isOnlyOfNew ? newSides : sides;
    if (rows.length < 2 || !others.length) return [];
    // A few rows differ from the rest by chance, so they must differ by more.
    const leastSize = Math.max(0.3, 3 / Math.sqrt(rows.length + 9));
    return strongest([find(column, rows, others)].flat(), leastSize, most);
  });
  return strongest(traits, 0, most);
}

// Returns the traits as list items. Columns that follow from the error would only restate it.
function traitItems(rows) {
  if (rows.length < 2 || rows.length === rowCount) return [];
  const isSelected = new Uint8Array(rowCount);
  for (const row of rows) isSelected[row] = 1;
  const sides = [rows, rowsWhere((row) => !isSelected[row])];
  const compared = columns.filter(({ name, isClusters }) => (
    !isClusters && !heldOut?.outcomeColumns.includes(name)
  ));
  const traits = [
    ...traitsIn(compared, cellTrait, sides, MOST_TRAITS),
    ...traitsIn(compared.filter(holdsText), wordTraits, sides, MOST_TRAITS),
    ...traitsIn(clusterLevels, levelTrait, sides, 1),
  ];
  const items = strongest(traits, 0, Infinity).map(({ text }) => element("li", "", text));
  if (images) {
    const item = element("li", "", "their mean picture");
    item.append(picture(rows));
    items.push(item);
  }
  if (items.length || !columns.length) return items;
  return [element("li", "soft", "No column sets these rows apart.")];
}
