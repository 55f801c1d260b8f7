"""A map as a figure: its names, its titles, its new rows and its fonts."""

import numpy as np
import polars as pl
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from manifit._report.clusters import NamedClusters
from manifit._report.map_figure import map_figure, write_maps
from tests.oracles import R
from tests.report.nested import LEVELS, POINTS, level_of


def test_names_leave_the_points_of_small_close_clusters_visible():
    labels = np.arange(700) // 100
    centres = np.array([[0, 0], [0.7, 0], [0, 0.5], [0.7, 0.5], [0.3, 1], [12, 12], [-12, -12]])
    points = centres[labels] + R(700, 2) / 8
    (ax,) = map_figure({"UMAP": points}, [], [level_of(labels)]).axes
    pixels, boxes = ax.transData.transform(points), [t.get_window_extent() for t in ax.texts]
    hidden = np.array([any(box.contains(*pixel) for box in boxes) for pixel in pixels])
    assert sum("long name" in text.get_text() for text in ax.texts) == 7
    assert np.bincount(labels, hidden).max() <= 15


def test_each_panel_says_its_colour_and_the_main_level_is_named():
    colors = [pl.Series("kind", ["a", "b"] * 120), pl.Series("CD3E", R(240))]
    first, second = (
        ax for ax in map_figure({"UMAP": POINTS}, colors, LEVELS).axes if not ax.axison
    )
    assert first.get_title() == "UMAP, coloured by kind and named by cluster"
    assert second.get_title() == "UMAP, coloured by CD3E"
    assert [text.get_text()[:2] for text in first.texts] == ["0:", "1:", "2:", "3:"]


def test_crowded_names_give_way_to_a_broader_level_or_else_to_a_key():
    points = np.vstack([R(600, 2), np.repeat([[-30, -30], [30, 30]], 10, axis=0)])
    ranks = points[:, 0].argsort().argsort()
    crowded, broad = level_of(ranks // 20), level_of(ranks // 320, "cluster_broad")
    (ax,) = map_figure({"map": points}, [], [broad, crowded]).axes
    assert (ax.get_title(), len(ax.texts)) == ("map, coloured by cluster_broad", 2)
    figure = map_figure({"map": points}, [], [crowded])
    on_map = [text.get_text().replace("\n", " ") for text in figure.axes[0].texts]
    in_key = "\n".join(text.get_text() for text in figure.texts).splitlines()
    assert in_key
    assert {*crowded.names()} <= {*on_map, *in_key}


def test_a_name_stands_on_the_larger_of_two_islands():
    points = np.vstack([R(45, 2), R(40, 2) + np.array([100, 100]), [[50, 50]] * 6])
    assert NamedClusters(np.zeros(91, int), [[]]).anchors(points)[0] < 45


def test_selected_rows_lie_large_on_top_and_infinity_has_the_last_colour():
    is_new, novelty = np.arange(2000) < 3, np.r_[np.inf, 1e9, 0, np.exp(3 * R(1997))]
    points = R(2000, 2)
    figure = map_figure({"map": points}, [pl.Series("novelty", novelty)], [], is_new)
    fitted, new = figure.axes[0].collections
    np.testing.assert_array_equal(new.get_offsets(), points[:3])
    assert new.get_sizes()[0] > 2 * fitted.get_sizes()[0]
    assert fitted.get_facecolors()[:, :3].min() >= 0.7
    infinite, great, least = new.get_facecolors().tolist()
    assert infinite == great != least


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".png", ".pdf"])
def test_a_font_that_matplotlib_has_not_listed_is_used(tmp_path, monkeypatch, caplog, suffix):
    character = {".png": "\U0002a6a5", ".pdf": "\U0002a6a6"}[suffix]
    pen, font = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0)), pen.lineTo((400, 800)), pen.lineTo((800, 0)), pen.closePath()
    font.setupGlyphOrder(names := [".notdef", "rare"])
    font.setupCharacterMap({ord(character): "rare"})
    font.setupGlyf(dict.fromkeys(names, pen.glyph()))
    font.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable(
        {"familyName": f"Rare{suffix[1:]}", "styleName": "Medium", "psName": "Rare"}
    )
    font.setupOS2(usWeightClass=500), font.setupPost(), font.save(tmp_path / "rare.ttf")
    (tmp_path / "damaged.ttf").write_text("no font")
    monkeypatch.setattr(
        font_manager, "findSystemFonts", lambda: [*map(str, tmp_path.glob("*.ttf"))]
    )
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist])
    color = pl.Series("kind", [character, "b"] * 5)
    write_maps({"map": R(10, 2)}, [color], [], tmp_path / f"map{suffix}")
    assert not caplog.records
