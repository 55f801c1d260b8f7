"""Where the clusters' names go in a figure: near their clusters, and hiding few points."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from manifit._report.clusters import NamedClusters
from manifit._report.fonts import add_fallback_fonts
from manifit._runtime.arrays import Array

FONT_SIZE = 7
_MOST_HIDDEN = 0.15  # This is the share of any one cluster that all the names may lie over.
_SAMPLED = 100  # So many of each cluster's points stand for it.
# Lengths are in the typographer's points, of 1/72 inch.
_GAPS, _MARGIN = (3, 10, 20, 32, 46, 62, 80), 1.5
_HIDING_COST = 2000  # To hide 1% of a cluster is as bad as to stand 20 points further away.
_DIRECTIONS = np.array([[np.sin(turn), np.cos(turn)] for turn in np.arange(16) * np.pi / 8])


class _Room:
    """A panel's free room, in pixels. A box is its left, bottom, right and top."""

    def __init__(self, ax: Any, pixels: Array, groups: list[Array]) -> None:
        figure = ax.figure
        self.unit = figure.dpi / 72
        self.bounds = ax.get_position(original=True).transformed(figure.transFigure).extents
        legends = [each.get_legend() for each in figure.axes]
        bars = [each for each in figure.axes if each.axison]
        parts = [ax.title, *ax.texts, *legends, *bars]
        self.taken = [part.get_tightbbox().extents for part in parts if part]
        samples = [rows[:: -(-len(rows) // _SAMPLED)] for rows in groups if len(rows)]
        self.sizes = np.array([len(rows) for rows in samples])
        self.pixels = pixels[np.concatenate(samples)]
        self.hidden = np.zeros(len(samples))

    def take(self, anchor: Array, size: Array) -> Array | None:
        """Take and return the best box of this size near the anchor, if any is free."""
        boxes = self._free_boxes(anchor, size / 2 + _MARGIN * self.unit)
        covered = ((boxes[:, None, :2] < self.pixels) & (self.pixels < boxes[:, None, 2:])).all(2)
        starts = np.cumsum(self.sizes) - self.sizes
        shares = np.add.reduceat(covered, starts, axis=1, dtype=int) / self.sizes
        gaps = np.linalg.norm(anchor.clip(boxes[:, :2], boxes[:, 2:]) - anchor, axis=1)
        costs = gaps / self.unit + _HIDING_COST * shares.sum(axis=1)
        allowed = np.flatnonzero((self.hidden + shares <= _MOST_HIDDEN).all(axis=1))
        if not len(allowed):
            return None
        best = allowed[costs[allowed].argmin()]
        self.hidden += shares[best]
        self.taken.append(boxes[best])
        return boxes[best]

    def _free_boxes(self, anchor: Array, half: Array) -> Array:
        steps = product(_GAPS, _DIRECTIONS)
        centres = anchor + [way * (half + gap * self.unit) for gap, way in steps]
        centres = np.vstack([anchor, centres]).clip(self.bounds[:2] + half, self.bounds[2:] - half)
        boxes, taken = np.hstack([centres - half, centres + half]), np.array(self.taken)
        meet = (boxes[:, None, :2] < taken[:, 2:]) & (taken[:, :2] < boxes[:, None, 2:])
        return boxes[~np.any(meet.all(axis=2), axis=1)]


def name_clusters(
    ax: Any, xy: Array, clusters: NamedClusters, selected: Array | None
) -> dict[int, str]:
    """Write the names on a panel whose layout is final. Return, by cluster, those with no room.

    Such a cluster gets only its number, if that has room. A line leads to a name that stands off.
    """
    pixels, names = ax.transData.transform(xy), clusters.names()
    groups = [np.flatnonzero(clusters.labels == cluster) for cluster in range(len(names))]
    room = _Room(ax, pixels, groups if selected is None else [*groups, np.flatnonzero(selected)])
    in_view = {
        cluster: row
        for cluster, row in enumerate(clusters.anchors(xy))
        if row is not None and ax.bbox.padded(1).contains(*pixels[row])
    }
    doubtful = clusters.are_doubtful()
    labels = {cluster: _label(ax, names[cluster], doubtful[cluster]) for cluster in in_view}
    add_fallback_fonts(ax)
    to_data, leaders, crowded = ax.transData.inverted().transform, [], {}
    for cluster, label in labels.items():
        anchor = pixels[in_view[cluster]]
        box = room.take(anchor, label.get_window_extent().size)
        if box is None:
            crowded[cluster] = names[cluster]
            label.set_text(names[cluster].partition(":")[0])
            box = room.take(anchor, label.get_window_extent().size)
        if box is None:
            label.remove()
        else:
            label.set_position(to_data((box[:2] + box[2:]) / 2))
            leaders.append(to_data([anchor, anchor.clip(box[:2], box[2:])]))
    lines = LineCollection(leaders, colors="0.2", linewidths=0.4, clip_on=False)
    ax.add_collection(lines, autolim=False)
    return crowded


def _label(ax: Any, name: str, is_doubtful: bool) -> Any:
    """Return a name with a line for each trait. It has an outline, where a box would hide more."""
    return ax.text(
        0,
        0,
        name.replace(", ", ",\n"),
        ha="center",
        va="center",
        fontsize=FONT_SIZE,
        fontstyle="italic" if is_doubtful else "normal",
        path_effects=[withStroke(linewidth=1.4, foreground="white")],
    )
