// The rows' pictures, alone and as thumbnails on the map.

const THUMBNAIL_SIDE = 30;
const THUMBNAIL_SPACING = 76;
const MOST_OFF_CENTRE = 0.35; // At this share of the spacing, thumbnails still cannot overlap much.
const thumbnailAddresses = new Map();

// Returns the address of the mean picture of some rows. Grey pictures are dark ink on white.
function pictureAddress(rows) {
  const [height, width, depth] = images.shape;
  const size = height * width * depth;
  const sums = new Float64Array(size);
  for (const row of rows) {
    for (let at = 0; at < size; at++) sums[at] += images.bytes[row * size + at];
  }
  const pixels = new ImageData(width, height);
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (let channel = 0; channel < 3; channel++) {
      const mean = sums[pixel * depth + (channel % depth)] / rows.length;
      pixels.data[4 * pixel + channel] = depth === 1 ? 255 - mean : mean;
    }
    pixels.data[4 * pixel + 3] = 255;
  }
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(pixels, 0, 0);
  return canvas.toDataURL();
}

const picture = (rows) => Object.assign(new Image(), { src: pictureAddress(rows), alt: "" });

// One row is taken from each cell of a grid. The grid is fixed to the map, so panning keeps them.
function thumbnailRows(scatter) {
  const cells = new Map();
  const [left, top] = scatter.pixel(0);
  const selected = scatter.selection && new Set(scatter.selection);
  scatter.eachVisible((row, x, y) => {
    if (selected && !selected.has(row)) return;
    const across = (x - left) / THUMBNAIL_SPACING;
    const down = (y - top) / THUMBNAIL_SPACING;
    const cell = Math.round(across) * 65536 + Math.round(down);
    const offCentre = Math.hypot(across - Math.round(across), down - Math.round(down));
    const toBeat = cells.get(cell)?.offCentre ?? MOST_OFF_CENTRE;
    if (offCentre < toBeat) cells.set(cell, { row, offCentre });
  });
  return [...cells.values()].map(({ row }) => row);
}

function thumbnail(scatter, row) {
  if (!thumbnailAddresses.has(row)) thumbnailAddresses.set(row, pictureAddress([row]));
  const [x, y] = scatter.pixel(row);
  const image = document.createElementNS(byId("marks").namespaceURI, "image");
  image.setAttribute("href", thumbnailAddresses.get(row));
  image.setAttribute("x", x - THUMBNAIL_SIDE / 2);
  image.setAttribute("y", y - THUMBNAIL_SIDE / 2);
  image.setAttribute("width", THUMBNAIL_SIDE);
  image.setAttribute("height", THUMBNAIL_SIDE);
  image.style.outline = `1.5px solid rgb(${scatter.colors.subarray(4 * row, 4 * row + 3)})`;
  return image;
}

function drawThumbnails(scatter) {
  const rows = isPressed(byId("pictures")) ? thumbnailRows(scatter) : [];
  byId("thumbnails").replaceChildren(...rows.map((row) => thumbnail(scatter, row)));
}
