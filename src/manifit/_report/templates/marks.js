// What marks one row on the map: a ring, a tooltip, and links to its true neighbours.

const TIP_GAP = 14;

function placeRing(scatter, ring, row) {
  ring.hidden = row === null;
  if (row === null) return;
  const [x, y] = scatter.pixel(row);
  Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
}

// The tooltip goes after the point, or before it if there is no room.
function beside(point, size, room) {
  const start = point + TIP_GAP + size > room ? point - TIP_GAP - size : point + TIP_GAP;
  return `${Math.max(start, 0)}px`;
}

// Shows a row's tooltip, or none if the row is null or out of view.
function pointAt(scatter, row) {
  const tip = byId("tip");
  tip.hidden = row === null || !scatter.isInView(row);
  placeRing(scatter, byId("ring"), tip.hidden ? null : row);
  if (tip.hidden) return;
  tip.replaceChildren(...describedCells(row, content.hover.map((at) => columns[at])));
  if (images) tip.prepend(picture([row]));
  const [x, y] = scatter.pixel(row);
  tip.style.left = 0; // It is measured where nothing squeezes it.
  Object.assign(tip.style, {
    left: beside(x, tip.offsetWidth, scatter.width),
    top: beside(y, tip.offsetHeight, scatter.height),
  });
}

function markPicked(scatter, row) {
  placeRing(scatter, byId("picked"), row);
  const linked = row === null ? [] : neighborsOf(row);
  const links = linked.map((neighbor) => `M${scatter.pixel(row)}L${scatter.pixel(neighbor)}`);
  byId("links").setAttribute("d", links.join(""));
}
