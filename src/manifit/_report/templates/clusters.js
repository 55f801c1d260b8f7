// The clusters' names, which stand on the map and never overlap.

// A name may go at these steps of its own height from its cluster's centre.
// Dead centre comes late, since a name there could hide a small cluster.
const NAME_SHIFTS = [-1, 1, 0, -2, 2];
const NAME_GAP = 2;

function clusterButtons(clicked) {
  return clusters.list.map(({ name, doubtful }, cluster) => {
    const button = element("button", doubtful ? "doubtful" : "");
    button.title = name;
    button.style.borderColor = PALETTE[cluster % PALETTE.length];
    button.onclick = () => clicked(cluster);
    return button;
  });
}

function boxOf({ offsetLeft, offsetTop, offsetWidth, offsetHeight }) {
  return { left: offsetLeft, top: offsetTop, width: offsetWidth, height: offsetHeight };
}

function overlap(a, b) {
  return a.left < b.left + b.width + NAME_GAP && b.left < a.left + a.width + NAME_GAP
    && a.top < b.top + b.height + NAME_GAP && b.top < a.top + a.height + NAME_GAP;
}

// Returns a box for the button that is near a row and clear of those taken, if there is one.
function freeBox(scatter, button, row, taken) {
  const [x, y] = scatter.pixel(row);
  const { width, height } = boxOf(button);
  const left = Math.max(Math.min(x - width / 2, scatter.width - width), 0);
  return NAME_SHIFTS
    .map((shift) => ({ left, top: y - height / 2 + shift * (height + NAME_GAP), width, height }))
    .filter((box) => box.top >= 0 && box.top + height <= scatter.height)
    .find((box) => !taken.some((other) => overlap(box, other)));
}

// Gives a name its longest form that has a free place, and returns whether any form had one.
function placeName(scatter, button, name, row, taken) {
  for (const text of [name, name.split(",")[0], name.split(":")[0]]) {
    button.textContent = text;
    const box = freeBox(scatter, button, row, taken);
    if (box) {
      taken.push(box);
      Object.assign(button.style, { left: `${box.left}px`, top: `${box.top}px` });
      return true;
    }
  }
  return false;
}

// A name that finds no place hides until the view is zoomed in.
function placeNames(scatter, anchors) {
  const taken = [boxOf(byId("outside"))];
  [...byId("names").children].forEach((button, cluster) => {
    const { name } = clusters.list[cluster];
    const row = anchors[cluster];
    button.hidden = false; // A hidden button could not be measured.
    button.hidden = !(scatter.isInView(row) && placeName(scatter, button, name, row, taken));
  });
}
