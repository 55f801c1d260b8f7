// Colours for a column, and the legend that explains them.
// Each `colorBy` function fills `colors` with RGBA bytes, and returns the legend's elements.

const { levels: PALETTE, other: OTHER, empty: EMPTY } = content.palette;
const RAMP = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"];

const rgba = (hex) => [...[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)), 255];

function colorByNothing(colors) {
  const bytes = rgba(PALETTE[0]);
  for (let row = 0; row < rowCount; row++) colors.set(bytes, 4 * row);
  return [];
}

function colorByNumber(column, colors) {
  const along = column.isLogarithmic ? (value) => Math.log(Math.max(value, 0)) : (value) => value;
  const [low, high] = column.limits.map(along);
  const stops = RAMP.map(rgba);
  const empty = rgba(EMPTY);
  column.values.forEach((value, row) => {
    if (Number.isNaN(value)) {
      colors.set(empty, 4 * row);
      return;
    }
    const share = Math.min(Math.max((along(value) - low) / (high - low) || 0, 0), 0.9999);
    const position = share * (stops.length - 1);
    const stop = Math.floor(position);
    for (let channel = 0; channel < 4; channel++) {
      const rise = stops[stop + 1][channel] - stops[stop][channel];
      colors[4 * row + channel] = stops[stop][channel] + rise * (position - stop);
    }
  });
  return rampLegend(column);
}

function rampLegend(column) {
  const [low, high] = column.limits;
  const least = column.values.reduce((best, value) => (value < best ? value : best), low);
  const greatest = column.values.reduce((best, value) => (value > best ? value : best), high);
  const ramp = element("div", "ramp");
  ramp.style.background = `linear-gradient(to right, ${RAMP})`;
  const ends = element("div", "ends soft");
  ends.append(
    element("span", "", `${least < low ? "≤ " : ""}${brief(column, low)}`),
    element("span", "", `${greatest > high ? "≥ " : ""}${brief(column, high)}`),
  );
  const remarks = [];
  if (column.isLogarithmic) {
    ends.firstChild.after(element("span", "", brief(column, Math.sqrt(low * high))));
    remarks.push("The scale is logarithmic.");
  }
  if (least < low || greatest > high) {
    const range = `${brief(column, least)} to ${brief(column, greatest)}`;
    remarks.push(`The values run from ${range}. Those beyond an end take its colour.`);
  }
  if (column.values.some(Number.isNaN)) remarks.push("Empty cells are pale grey.");
  return [ramp, ends, ...remarks.map((remark) => element("p", "soft", remark))];
}

function colorByQuality(map, colors) {
  const column = { values: unpackCounts(map.kept), limits: [0, neighborCount] };
  const meaning = `At 0, none of a row's ${neighborCount} nearest in the data is among its `
    + `${neighborCount} nearest on the map. At ${neighborCount}, all are.`;
  return [...colorByNumber(column, colors), element("p", "soft", meaning)];
}

// Returns the legend's entries, and the entry of each code. The rarest levels share one entry.
function legendEntries({ levels, codes, clusters }) {
  const counts = new Uint32Array(levels.length + 1);
  for (const code of codes) counts[code]++;
  // Clusters have their names on the map, so they can share colours.
  const most = clusters ? levels.length : PALETTE.length;
  const commonest = [...levels.keys()].sort((a, b) => counts[b] - counts[a]).slice(0, most);
  const entry = (name, color) => ({ name, color, bytes: rgba(color), count: 0 });
  const other = entry(counted(levels.length - commonest.length, "other"), OTHER);
  const empty = entry("(empty)", EMPTY);
  const entryOf = [...levels.map(() => other), empty];
  const named = commonest.sort((a, b) => a - b).map((code, at) => {
    entryOf[code] = entry(levels[code], clusters?.[code].color ?? PALETTE[at]);
    return entryOf[code];
  });
  counts.forEach((count, code) => { entryOf[code].count += count; });
  return { entries: [...named, other, empty].filter(({ count }) => count), entryOf };
}

function colorByLevel(column, colors, changed) {
  const { entries, entryOf } = legendEntries(column);
  function paint() {
    column.codes.forEach((code, row) => colors.set(entryOf[code].bytes, 4 * row));
  }
  paint();
  return entries.map((entry) => {
    const button = element("button");
    const dot = element("i");
    dot.style.background = entry.color;
    const count = element("span", "soft", whole(entry.count));
    button.append(dot, element("span", "name", entry.name), count);
    button.title = `Hide or show ${entry.name}`;
    button.setAttribute("aria-pressed", true);
    onToggle(button, (isShown) => {
      entry.bytes[3] = isShown ? 255 : 0;
      paint();
      changed();
    });
    return button;
  });
}
