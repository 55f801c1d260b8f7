// Colours for a column, and the legend that explains them.

// Okabe and Ito's and Tol's colours, which colour-blind readers can tell apart.
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
  "#332288", "#999933", "#882255", "#222222", "#44aa99", "#ddcc77"];
const RAMP = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"];
const OTHER = "#9aa3af", EMPTY = "#d3d8df";

const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const short = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// Each of these fills `colors` with RGBA bytes and returns the legend's elements.
function colorByNumber(column, colors) {
  const [low, high] = column.limits, stops = RAMP.map(rgb);
  column.values.forEach((value, row) => {
    if (!Number.isFinite(value)) return colors.set([...rgb(EMPTY), 255], 4 * row);
    const at = Math.min(Math.max((value - low) / (high - low) || 0, 0), 0.9999) * (stops.length - 1);
    const stop = Math.floor(at), share = at - stop;
    for (let c = 0; c < 3; c++) {
      colors[4 * row + c] = stops[stop][c] * (1 - share) + stops[stop + 1][c] * share;
    }
    colors[4 * row + 3] = 255;
  });
  const ramp = element("div", "ramp"), ends = element("div", "ends soft");
  ramp.style.background = `linear-gradient(to right, ${RAMP})`;
  ends.append(element("span", "", short(low)), element("span", "", short(high)));
  return [ramp, ends];
}

function colorByLevel(column, colors, changed) {
  const { levels, codes } = column, counts = new Uint32Array(levels.length + 1);
  for (const code of codes) counts[code]++;
  const commonest = [...levels.keys()].sort((a, b) => counts[b] - counts[a]).slice(0, PALETTE.length);
  const entries = commonest.sort((a, b) => a - b)
    .map((code, at) => ({ name: levels[code], color: PALETTE[at], count: 0 }));
  const other = { name: `${short(levels.length - entries.length)} others`, color: OTHER, count: 0 };
  const empty = { name: "(empty)", color: EMPTY, count: 0 };
  const entryOf = [...levels.map(() => other), empty];
  commonest.forEach((code, at) => { entryOf[code] = entries[at]; });
  entryOf.forEach((entry, code) => { entry.count += counts[code]; });
  const paint = () => codes.forEach((code, row) => colors.set(entryOf[code].bytes, 4 * row));

  const buttons = [...entries, other, empty].filter((entry) => entry.count).map((entry) => {
    entry.bytes = [...rgb(entry.color), 255];
    const button = element("button"), dot = element("i");
    dot.style.background = entry.color;
    button.append(dot, element("span", "name", entry.name),
      element("span", "soft", entry.count.toLocaleString("en")));
    button.title = `Hide or show ${entry.name}`;
    button.setAttribute("aria-pressed", true);
    button.onclick = () => {
      entry.bytes[3] ^= 255;
      button.setAttribute("aria-pressed", entry.bytes[3] > 0);
      paint();
      changed();
    };
    return button;
  });
  paint();
  return buttons;
}
