// The clusters at each level of detail, and which of them are named at the present zoom.

// A cluster gives way to its children once it covers this much of the screen for each of them.
const NAME_ROOM = { width: 200, height: 60, spare: 2 };
// Each level also waits for so much more zoom than the last, or the broadest might never be seen.
const ZOOM_PER_LEVEL = 1.4;
const MEASURED_ROWS = 300; // So many of a cluster's rows give its size.

// Returns the clusters of all levels in one list. Each knows its rows, its parent and its children.
function linkClusters() {
  const linked = [];
  clusterLevels.forEach((level, depth) => {
    level.clusters.forEach((cluster, code) => {
      const parent = depth ? clusterLevels[depth - 1].clusters[level.parents[code]] : null;
      const color = PALETTE[linked.length % PALETTE.length];
      Object.assign(cluster, { level, depth, code, parent, color, rows: [], children: [] });
      linked.push(cluster);
    });
    level.codes.forEach((code, row) => level.clusters[code]?.rows.push(row));
  });
  const present = linked.filter(({ rows }) => rows.length);
  for (const cluster of present) cluster.parent?.children.push(cluster);
  return present;
}

const allClusters = linkClusters();

// Each level has its own numbers, so all but the main one put their word first, as in "broad 2".
const withLevel = ({ level }, text) => `${level.word} ${text}`.trim();
const fullName = (cluster) => withLevel(cluster, cluster.name);

// Gives each cluster its place on this map, and the width and height of most of its rows.
function measureClusters({ points, anchors }) {
  for (const cluster of allClusters) {
    const rows = spacedSample(cluster.rows, MEASURED_ROWS);
    const trimmed = Math.floor(rows.length / 10);
    cluster.anchor = anchors[cluster.depth][cluster.code];
    cluster.size = [0, 1].map((axis) => {
      const sorted = Float32Array.from(rows, (row) => points[2 * row + axis]).sort();
      return sorted.at(-1 - trimmed) - sorted[trimmed];
    });
  }
}

function holdsChildren({ depth, size, children }, { zoom, scale }) {
  if (!children.length || zoom < ZOOM_PER_LEVEL ** (depth + 1)) return false;
  const across = 1 + size[0] * scale / NAME_ROOM.width;
  const down = 1 + size[1] * scale / NAME_ROOM.height;
  return across * down >= NAME_ROOM.spare * children.length;
}

// Returns the clusters to name. They depend on the zoom alone, so panning changes no name.
function clustersForZoom(scatter) {
  const finest = (cluster) => (
    holdsChildren(cluster, scatter) ? cluster.children.flatMap(finest) : [cluster]
  );
  return allClusters.filter(({ depth }) => depth === 0).flatMap(finest);
}

// Returns a column to colour by, which puts each row in one of these clusters of any levels.
function columnOfClusters(clusters) {
  const codes = new Uint32Array(rowCount).fill(clusters.length);
  clusters.forEach(({ rows }, code) => rows.forEach((row) => { codes[row] = code; }));
  return { levels: clusters.map(fullName), codes, clusters };
}
