// The clusters' names, which stand on the map and never overlap.

// A name may go at these steps of its own height from its cluster's centre.
// Dead centre comes late, since a name there could hide a small cluster.
const NAME_SHIFTS = [-1, 1, 0, -2, 2];
const NAME_GAP = 2;
const AVOIDED_ROWS = 500; // Names try not to cover up to so many of the new rows.

function addClusterButtons(clicked) {
  for (const cluster of allClusters) {
    const button = element("button");
    button.classList.toggle("doubtful", cluster.doubtful);
    button.classList.toggle("broader", cluster.depth < content.mainLevel);
    button.classList.toggle("finer", cluster.depth > content.mainLevel);
    button.title = fullName(cluster);
    button.style.setProperty("--cluster", cluster.color);
    button.onclick = () => clicked(cluster);
    cluster.button = byId("names").appendChild(button);
  }
}

function boxOf({ offsetLeft, offsetTop, offsetWidth, offsetHeight }) {
  return { left: offsetLeft, top: offsetTop, width: offsetWidth, height: offsetHeight };
}

function overlap(a, b) {
  return a.left < b.left + b.width + NAME_GAP && b.left < a.left + a.width + NAME_GAP
    && a.top < b.top + b.height + NAME_GAP && b.top < a.top + a.height + NAME_GAP;
}

// Returns a box for the button that is near a row and clear of those taken, if there is one.
// It covers as few of the `avoided` boxes as it can.
function freeBox(scatter, button, row, { taken, avoided }) {
  const [x, y] = scatter.pixel(row);
  const { width, height } = boxOf(button);
  const left = Math.max(Math.min(x - width / 2, scatter.width - width), 0);
  const covered = (box) => avoided.filter((other) => overlap(box, other)).length;
  return NAME_SHIFTS
    .map((shift) => ({ left, top: y - height / 2 + shift * (height + NAME_GAP), width, height }))
    .filter((box) => box.top >= 0 && box.top + height <= scatter.height)
    .filter((box) => !taken.some((other) => overlap(box, other)))
    .sort((a, b) => covered(a) - covered(b))
    .at(0);
}

// Gives a name its longest form that has a free place, and returns whether any form had one.
function placeName(scatter, cluster, room) {
  const { button, name, level, code, anchor } = cluster;
  button.hidden = false; // A hidden button could not be measured.
  for (const text of [name, name.split(",")[0], level.labels[code]]) {
    button.textContent = withLevel(cluster, text);
    const box = freeBox(scatter, button, anchor, room);
    if (box) {
      room.taken.push(box);
      Object.assign(button.style, { left: `${box.left}px`, top: `${box.top}px` });
      return true;
    }
  }
  return false;
}

// A name that finds no place hides until the view is zoomed in.
function placeNames(scatter, named) {
  const avoided = spacedSample(newRows, AVOIDED_ROWS).map((row) => {
    const [left, top] = scatter.pixel(row);
    return { left, top, width: 0, height: 0 };
  });
  const room = { taken: [boxOf(byId("outside"))], avoided };
  const inView = new Set(named.filter(({ anchor }) => scatter.isInView(anchor)));
  for (const cluster of allClusters) {
    cluster.button.hidden = !(inView.has(cluster) && placeName(scatter, cluster, room));
  }
}
