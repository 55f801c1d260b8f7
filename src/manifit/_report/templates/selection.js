// Finding rows, and what there is to say about them.

const LISTED = 100, TRAITS = 5;

// "row 12", a comparison such as "age > 60", a number, or any part of a cell's text.
function search(query) {
  const hit = new Uint8Array(rowCount), lower = query.toLowerCase();
  const [, name, sign, bound] = lower.match(/^(.+?)\s*([<>]=?|=)\s*(.+)$/) ?? [];
  const named = columns.find((column) => column.name.toLowerCase() === name);
  const numbered = lower.match(/^row (\d+)$/);
  if (numbered) hit[numbered[1] - 1] = 1;
  for (const column of named ? [named] : numbered ? [] : columns) {
    const text = named ? bound : lower, limit = column.dates ? Date.parse(text) / 864e5 : Number(text);
    const fits = (value) => (value === limit && (!named || sign.includes("=")))
      || (named && (sign[0] === "<" ? value < limit : sign[0] === ">" && value > limit));
    if (column.levels) {
      const wanted = column.levels.map((level) => fits(Number(level))
        || (named ? sign === "=" && level.toLowerCase() === text : level.toLowerCase().includes(text)));
      column.codes.forEach((code, row) => { if (wanted[code]) hit[row] = 1; });
    } else if (!Number.isNaN(limit)) {
      column.values.forEach((value, row) => { if (fits(value)) hit[row] = 1; });
    }
  }
  const rows = [];
  hit.forEach((found, row) => found && rows.push(row));
  return rows;
}

// The visible rows inside a loop of pixels. Painting it once is quicker than testing each row against it.
function enclosed(scatter, path) {
  const { clientWidth: width, clientHeight: height } = scatter.canvas;
  const paint = Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
  paint.fill(new Path2D(path));
  const inside = paint.getImageData(0, 0, width, height).data, rows = [];
  scatter.eachVisible((row, x, y) => inside[4 * ((y | 0) * width + (x | 0)) + 3] > 127 && rows.push(row));
  return rows;
}

// For each column, the difference from the other rows in units of its spread, and that in words.
function traitOf(column, chosen, count) {
  const rest = rowCount - count, percent = (share) => `${Math.round(100 * share)}%`;
  if (column.levels) {
    const tallies = [0, 1].map(() => new Uint32Array(column.levels.length + 1));
    column.codes.forEach((code, row) => tallies[chosen[row]][code]++);
    if (tallies[0][column.levels.length] === rest) return { size: 0 }; // nothing to compare with
    const lead = (code) => tallies[1][code] / count - tallies[0][code] / rest;
    const code = tallies[1].reduce((best, _, at) => lead(at) > lead(best) ? at : best, 0);
    const [there, here] = [tallies[0][code] / rest, tallies[1][code] / count], pooled = (here + there) / 2;
    const text = `${column.name} is ${column.levels[code] ?? "empty"} in ${percent(here)}, against ${percent(there)}`;
    return { size: tallies[1][code] > 1 ? (here - there) / Math.sqrt(pooled * (1 - pooled)) : 0, text };
  }
  const sums = [0, 1].map(() => [0, 0, 0]), origin = column.limits[0];
  column.values.forEach((value, row) => {
    if (!Number.isFinite(value)) return;
    const own = sums[chosen[row]];
    own[0]++; own[1] += value - origin; own[2] += (value - origin) ** 2;
  });
  const [there, here] = sums.map(([n, sum]) => sum / n);
  const spread = Math.sqrt((sums[0][2] / sums[0][0] + sums[1][2] / sums[1][0]) / 2 - ((here + there) / 2) ** 2);
  const text = `${column.name} averages ${brief(column, here + origin)}, against ${brief(column, there + origin)}`;
  return { size: Math.abs(here - there) / spread, text };
}

function traitsOf(rows) {
  if (rows.length < 2 || rows.length === rowCount) return [];
  const chosen = new Uint8Array(rowCount), least = Math.max(0.3, 3 / Math.sqrt(rows.length + 9));
  for (const row of rows) chosen[row] = 1;
  const traits = columns.map((column) => traitOf(column, chosen, rows.length)).filter(({ size }) => size > least);
  const items = traits.sort((a, b) => b.size - a.size).slice(0, TRAITS).map(({ text }) => element("li", "", text));
  if (images) items.push(element("li", "", "their mean picture")), items.at(-1).append(picture(rows));
  return items.length || !columns.length ? items : [element("li", "soft", "No column sets these rows apart.")];
}

function tableOf(rows, point) {
  const table = element("table"), shown = columns.slice(0, 30), body = element("tbody");
  const names = [...images ? [""] : [], "row", ...shown.map((column) => column.name)];
  table.createTHead().insertRow().append(...names.map((name) => element("th", "", name)));
  for (const row of rows.slice(0, LISTED)) {
    const line = body.insertRow();
    if (images) line.insertCell().append(picture([row]));
    line.append(...[row + 1, ...shown.map((column) => cellText(column, row))].map((text) => element("td", "", text)));
    line.onpointerenter = () => point(row);
  }
  body.onpointerleave = () => point(-1);
  table.append(body);
  return [table, ...rows.length > LISTED ? [element("p", "soft", `The download has all ${whole(rows.length)}.`)] : []];
}

// A spreadsheet would run text that starts like a formula, so that gets an apostrophe.
function csvCell(text) {
  const safe = /^([\t\r]|\s*[=+\-@])/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text;
  return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function download(rows, map) {
  const place = (row, axis) => Number((map.points[2 * row + axis] * map.unit + map.origin[axis]).toPrecision(7));
  const line = (cells) => `${cells.map((cell) => csvCell(String(cell))).join(",")}\n`;
  const lines = rows.map((row) => line([row + 1, ...columns.map((column) => cellText(column, row)), place(row, 0), place(row, 1)]));
  const header = line(["row", ...columns.map((column) => column.name), "map_1", "map_2"]);
  const href = URL.createObjectURL(new Blob([header, lines.join("")], { type: "text/csv;charset=utf-8" }));
  Object.assign(element("a"), { href, download: "selection.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
