"""Levels of detail on the map's page, and new rows on a map that was fitted to others."""

import numpy as np
import polars as pl
from playwright.sync_api import expect

from manifit._report.map_page import full_map_page
from tests.oracles import R
from tests.report.browsing import downloaded, listed, search
from tests.report.nested import FINE, LEVELS, POINTS, level_of


def levels_page(**options):
    """Return the page of the nested clusters."""
    settings = {"data": {"x": POINTS[:, 0]}, "color": None, "notes": (), "clusters": LEVELS}
    return full_map_page(POINTS, title="Map", **settings | options)


def shown_numbers(page):
    """Return each visible name up to its colon, once the map has been drawn again."""
    page.evaluate("new Promise(requestAnimationFrame)")
    return [name.split(":")[0] for name in page.locator("#names button:visible").all_inner_texts()]


def test_a_name_gives_way_to_finer_ones_when_its_cluster_can_hold_them(show_map):
    page = show_map(levels_page())
    assert shown_numbers(page) == ["broad 0", "broad 1"]
    page.click("#zoom-in")
    assert shown_numbers(page) == ["broad 0", "2", "3"]  # The first is small, and is not yet open.
    legend = page.locator("#legend .name").all_inner_texts()
    assert [name.split(":")[0] for name in legend] == ["broad 0", "2", "3"]
    page.click("#reset")
    page.select_option("#color", label="cluster_fine")
    assert {name.split()[0] for name in shown_numbers(page)} == {"fine"}
    assert page.locator("#legend button").count() == 8


def test_each_level_can_be_searched_clicked_and_downloaded(show_map):
    page = show_map(levels_page())
    for level in LEVELS:
        search(page, f"{level.column} = 1")
        assert listed(page) == [*np.flatnonzero(level.labels == 1)[:100] + 1]
    search(page, "row > 0")
    saved = downloaded(page)
    for level in LEVELS:
        assert saved[level.column].to_list() == level.labels.tolist()
        assert saved[f"{level.column}_name"].to_list() == [level.names()[k] for k in level.labels]
    page.select_option("#color", label="cluster_fine")
    page.locator("#names button", has_text="fine 6").click()
    assert listed(page) == [*np.flatnonzero(FINE == 6) + 1]
    assert page.locator("#traits li").last.inner_text().startswith("It is part of cluster 3:")


def test_a_click_on_a_name_shows_its_traits_though_the_panel_was_scrolled(show_map):
    page = show_map(levels_page(notes=["a note"] * 80))
    page.locator("aside").evaluate("panel => { panel.scrollTop = panel.scrollHeight; }")
    page.locator("#names button").first.click()
    expect(page.locator("#count")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#traits")).to_be_in_viewport(ratio=0.99)


def test_new_rows_on_a_map_are_counted_and_listed_by_themselves(show_map):
    is_new = np.arange(len(POINTS)) < 20
    novelty = np.r_[30, np.inf, 2, 9e4, np.exp(R(len(POINTS) - 4) / 3 - 2)]
    data = {
        "origin": np.where(is_new, "new", "fitted"),
        "novelty": novelty,
        "kind": ["renewed"] * 3 + ["old"] * 15 + [None] * (len(POINTS) - 18),
    }
    # No row here is in the saved map's last cluster, and one row is in none.
    labels = np.r_[-1, FINE[1:].clip(max=6)]
    options = {"selected": is_new, "selected_are_new": True, "added": ["origin", "novelty"]}
    clusters = [level_of(FINE)._replace(labels=labels)]
    page = show_map(levels_page(data=data, color="origin", clusters=clusters, **options))
    assert page.inner_text("#count") == "20 new rows, of 240 on the map"
    for query, rows in {
        "new": [1, 2, 3],
        "kind is empty": [19, 20],
        "cluster is empty": [1],
        "novelty > 1": [2, 4, 1, 3],
    }.items():
        search(page, query)
        assert listed(page) == rows
    assert downloaded(page)["novelty"].to_list() == [30, np.inf, 2, 9e4]
    search(page, "row > 100")
    assert "kind" not in page.inner_text("#traits")


def test_a_skewed_column_spreads_over_the_colours_and_infinity_takes_the_last(show_map):
    novelty = pl.Series("novelty", np.r_[np.inf, 0, np.nan, np.exp(3 * R(len(POINTS) - 3))])
    page = show_map(levels_page(color=novelty))
    expect(page.locator("#legend")).to_contain_text("logarithmic")
    expect(page.locator("#legend")).to_contain_text("from 0 to inf")
    colors = page.evaluate(
        """() => {
            const colors = new Uint8Array(4 * rowCount);
            colorByNumber(columns[0], colors);
            return [...colors];
        }"""
    )
    greens = np.reshape(colors, (-1, 4))[:, 1]
    assert (greens[0], greens[1]) == (greens.max(), greens.min())
    assert 60 < np.median(greens) < 170
