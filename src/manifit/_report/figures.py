"""Matplotlib drawings. Each takes its axes first, and needs no display."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, MaxNLocator

from manifit._core.charts import (
    EMPTY,
    OTHER,
    PALETTE,
    Bars,
    Chart,
    Heatmap,
    Histogram,
    Intervals,
    Line,
    Mark,
    Points,
    short_name,
)
from manifit._report.colors import Levels, Scale, brief_text, coloring
from manifit._report.fonts import add_fallback_fonts
from manifit._report.packing import on_two_axes
from manifit._runtime.arrays import Array
from manifit._runtime.files import atomic_write

_STYLES: dict[str, dict[str, Any]] = {
    "solid": {},
    "thin": {"linewidth": 0.8},
    "dotted": {"linestyle": ":"},
    "with dots": {"marker": "o"},
    "dot": {"marker": "o"},
    "stroke": {"marker": "|", "markersize": 9},
    "speck": {"marker": ".", "alpha": 0.5, "markeredgewidth": 0},
}


@contextmanager
def styled() -> Iterator[None]:
    """Use a plain style, in which a user's dollar signs are not mathematics."""
    style = {
        "text.parse_math": False,
        "axes.formatter.use_mathtext": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=PALETTE),
        "legend.frameon": False,
        "svg.hashsalt": "manifit",
    }
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        yield


def draw_map(
    ax: Any,
    points: Array,
    color: pl.Series | None = None,
    legend: bool = True,
    selected: Array | None = None,
) -> None:
    """Draw the points with no axes, since a map's coordinates have no units."""
    xy, tints = on_two_axes(points), None
    if color is not None:
        found = coloring(color)
        if isinstance(found, Scale):
            tints = _color_by_number(ax, color, found, legend)
        else:
            tints = _color_by_level(ax, color, found, legend)
    size = float(np.clip(20_000 / len(xy), 0.3, 30))
    dots = {"s": size, "linewidths": 0, "alpha": 0.85, "rasterized": len(xy) > 20_000}
    if selected is None:
        ax.scatter(*xy.T, c=tints, **dots)
    else:
        tints = to_rgba_array(PALETTE[0]).repeat(len(xy), axis=0) if tints is None else tints
        ax.scatter(*xy[~selected].T, c=0.7 + 0.3 * tints[~selected], **dots)
        large = float(np.clip(8_000 / max(selected.sum(), 1), 1.5 * size, 45))
        marked = {"s": large, "edgecolors": "0.1", "linewidths": min(large / 40, 0.5), "alpha": 1}
        ax.scatter(*xy[selected].T, c=tints[selected], **dots | marked)
    # A few far rows must not squeeze the rest.
    low, high = np.quantile(xy, [0.01, 0.99], axis=0)
    near = ((low - 2 * (high - low) <= xy) & (xy <= high + 2 * (high - low))).all(axis=1)
    if not near.all() and (high > low).all():
        ax.set(
            xlim=(xy[near, 0].min(), xy[near, 0].max()), ylim=(xy[near, 1].min(), xy[near, 1].max())
        )
        ax.text(
            0, 0, f"{np.sum(~near):,} far outside", transform=ax.transAxes, color="0.4", va="top"
        )
    ax.set_aspect("equal")
    ax.set_axis_off()


def _color_by_level(ax: Any, color: pl.Series, levels: Levels, legend: bool) -> Array:
    """Return each row's colour, and add any legend. The rarest levels share a grey."""
    counts = np.bincount(levels.codes, minlength=len(levels.names) + 1)
    shown = np.sort(np.argsort(-counts[:-1], kind="stable")[: len(PALETTE)])
    tints = np.array([OTHER] * len(levels.names) + [EMPTY])
    tints[shown] = PALETTE[: len(shown)]
    keys = [(short_name(levels.names[code]), tints[code]) for code in shown]
    if others := len(levels.names) - len(shown):
        keys.append((f"{others:,} others", OTHER))
    if counts[-1]:
        keys.append(("(empty)", EMPTY))
    if legend:
        marks = [Line2D([], [], marker="o", linestyle="", color=tint) for _, tint in keys]
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        ax.legend(marks, [name for name, _ in keys], title=short_name(color.name), **place)
    return to_rgba_array(tints)[levels.codes]


def _color_by_number(ax: Any, color: pl.Series, scale: Scale, legend: bool) -> Array:
    """Return each row's colour, and add any colour bar."""
    low, high = scale.limits
    norm = LogNorm(low, high) if scale.is_logarithmic else Normalize(low, high)
    ramp = ScalarMappable(norm, matplotlib.colormaps["viridis"].with_extremes(bad=EMPTY))
    if legend:
        _add_color_bar(ax, ramp, color, scale)
    return ramp.to_rgba(scale.values.clip(low, high))


def _add_color_bar(ax: Any, ramp: Any, color: pl.Series, scale: Scale) -> None:
    """Add the bar. An end that clips the values is pointed, and the label gives their range."""
    (low, high), least, greatest = scale.limits, np.nanmin(scale.values), np.nanmax(scale.values)
    label, is_date = short_name(color.name), scale.is_date
    ends = {(True, True): "both", (True, False): "min", (False, True): "max"}
    extend = ends.get((least < low, greatest > high), "neither")
    if extend != "neither":
        span = f"{brief_text(least, is_date)} to {brief_text(greatest, is_date)}"
        label += f"\n(clipped; values run from {span})"
    bar = ax.figure.colorbar(ramp, ax=ax, label=label, shrink=0.6, extend=extend)
    if scale.is_logarithmic:
        bar.ax.yaxis.set_major_formatter(lambda value, _: brief_text(value))
        bar.ax.yaxis.set_minor_formatter(lambda *_: "")
    if is_date:
        bar.ax.yaxis.set_major_locator(days := AutoDateLocator())
        bar.ax.yaxis.set_major_formatter(ConciseDateFormatter(days))


def draw_heatmap(ax: Any, heatmap: Heatmap) -> None:
    """Draw weights in red and blue, on a scale that is white at zero."""
    reach = np.abs(heatmap.weights).max(initial=1e-300)
    drawn = ax.imshow(heatmap.weights, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    ax.figure.colorbar(drawn, ax=ax, label="weight")
    ax.set(xlabel="from", ylabel="to")


def draw_histogram(ax: Any, histogram: Histogram) -> None:
    """Draw the count of rows in each twentieth from 0 to 1."""
    ax.hist(histogram.values, np.linspace(0, 1, 21))
    ax.set(xlabel=histogram.label, ylabel="rows")


def draw_chart(ax: Any, chart: Chart) -> None:
    """Draw a chart's marks, labels and legend."""
    named = [(_draw_mark(ax, mark), getattr(mark, "name", "")) for mark in chart.marks]
    if keys := [(drawn[0], name) for drawn, name in named if name]:
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if len(keys) > 2 else {}
        ax.legend(*zip(*keys, strict=True), fontsize="small", **place)
    if chart.rows:
        ax.set_yticks(range(len(chart.rows)), [textwrap.fill(name, 32) for name in chart.rows])
        ax.set_ylim(len(chart.rows) - 0.5, -0.5)
    if chart.log_x:
        ax.set_xscale("log")
        if (span := np.ptp(np.log10(ax.get_xlim()))) < 3:  # Powers of ten would be too few.
            ax.xaxis.set_major_locator(MaxNLocator(6) if span < 1 else LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
        ax.xaxis.set_minor_formatter(lambda *_: "")
    if chart.reverse_x:
        ax.xaxis.set_inverted(True)
    ax.set(xlabel=chart.x_label, ylabel=chart.y_label)


def save_chart(chart: Chart, path: Path) -> None:
    """Write a chart as a picture, in the format that the file's name ends in."""
    height = max(3, 1 + 0.32 * len(chart.rows))
    with styled(), atomic_write(path) as stream:
        figure = Figure((7, height), layout="constrained")
        draw_chart(figure.subplots(), chart)
        add_fallback_fonts(figure)
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=200)


def _draw_mark(ax: Any, mark: Mark) -> Any:
    if isinstance(mark, Line):
        return ax.plot(mark.x, mark.y, color=mark.color, **_STYLES[mark.style])
    if isinstance(mark, Points):
        return ax.plot(mark.x, mark.y, color=mark.color, linestyle="", **_STYLES[mark.shape])
    if isinstance(mark, Bars):
        return ax.barh(range(len(mark.lengths)), mark.lengths)
    if isinstance(mark, Intervals):
        draw = ax.hlines if mark.axis == "x" else ax.vlines
        return draw(mark.at, mark.low, mark.high, color=mark.color)
    draw = ax.axvline if mark.axis == "x" else ax.axhline
    return draw(mark.at, color=mark.color, **_STYLES["dotted" if mark.dotted else "thin"])
