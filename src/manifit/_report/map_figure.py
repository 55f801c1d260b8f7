"""The figure that ``manifit map`` writes: a panel for each map and each colour."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from manifit._core.charts import PALETTE, short_name
from manifit._report.clusters import CAVEAT, NamedClusters
from manifit._report.figure_names import FONT_SIZE, name_clusters
from manifit._report.figures import draw_map, styled
from manifit._report.fonts import add_fallback_fonts
from manifit._report.levels import main_level
from manifit._report.packing import on_two_axes
from manifit._runtime.arrays import Array
from manifit._runtime.files import atomic_write
from manifit._runtime.warning import warn

_ACROSS, _DPI = 3, 300
_NO_FONT = "some characters are drawn as boxes; install the Noto fonts, or write a page instead"
_KEY_COLUMNS = 3


def write_maps(
    maps: Mapping[str, Array],
    colors: Sequence[pl.Series],
    clusters: Sequence[NamedClusters],
    path: Path,
    selected: Array | None = None,
) -> None:
    """Write the figure, at 300 dots an inch. Any ``selected`` rows lie on top of faint others."""
    with warnings.catch_warnings(record=True) as caught, styled(), atomic_write(path) as stream:
        figure = map_figure(maps, colors, clusters, selected)
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=_DPI, bbox_inches="tight")
    # Matplotlib warns once for each character that it cannot draw.
    for message in {_NO_FONT if "Glyph" in str(w.message) else str(w.message) for w in caught}:
        warn(message)


def map_figure(
    maps: Mapping[str, Array],
    colors: Sequence[pl.Series],
    clusters: Sequence[NamedClusters],
    selected: Array | None = None,
) -> Figure:
    """Return the panels. One level of the ``clusters`` is named, on those of the first colour.

    The levels come broadest first. The main one is named if its names fit, and else a broader one.
    """
    if not clusters:
        return _panels(maps, colors, None, selected)
    for level in reversed(clusters[: main_level(clusters) + 1]):
        figure = _panels(maps, colors, level, selected)
        figure.draw_without_rendering()  # The names are placed on the final layout.
        figure.set_layout_engine("none")
        crowded: dict[int, str] = {}
        panels = [ax for ax in figure.axes if not ax.axison]
        for ax, points in zip(panels, maps.values(), strict=False):
            crowded |= name_clusters(ax, on_two_axes(points), level, selected)
        if not crowded:
            return figure
    _add_key(figure, [name for _, name in sorted(crowded.items())])
    return figure


def _panels(
    maps: Mapping[str, Array],
    colors: Sequence[pl.Series],
    level: NamedClusters | None,
    selected: Array | None,
) -> Figure:
    """Return the figure without its names. With no other colour, the ``level`` gives one."""
    shown: list[pl.Series | None] = [*colors] or [None]
    panels = [*product(shown, maps.items())]
    across = len(maps) if len(maps) > 1 else min(len(panels), _ACROSS)
    down, legends = -(-len(panels) // across), across // len(maps) if colors else 0
    side = 7.5 if level else 5.5
    figure = Figure((side * across + 1.2 * legends, side * down), _DPI, layout="constrained")
    for at, (color, (title, points)) in enumerate(panels, 1):
        ax, has_legend = figure.add_subplot(down, across, at), at % len(maps) == 0
        if color is None and level:
            tints = np.where(level.labels < 0, np.nan, level.labels % len(PALETTE))
            color, has_legend = pl.Series(level.column, tints), False
        draw_map(ax, points, color, has_legend, selected)
        if color is not None:
            title += f", coloured by {short_name(color.name)}"
        if level and colors and at <= len(maps):
            title += f" and named by {level.column}"
        ax.set_title(title)
    if level and any(level.are_doubtful()):
        figure.supxlabel(CAVEAT, fontsize=FONT_SIZE, color="0.4")
    add_fallback_fonts(figure)
    return figure


def _add_key(figure: Figure, names: list[str]) -> None:
    """List the names under the figure, which grows to hold them when it is saved."""
    length = -(-len(names) // _KEY_COLUMNS)
    for at in range(_KEY_COLUMNS):
        lines = "\n".join(names[at * length : (at + 1) * length])
        figure.text(at / _KEY_COLUMNS, 0, lines, va="top", fontsize=FONT_SIZE)
    add_fallback_fonts(figure)
