"""The map's page: its legend, keyboard, selection and download, and how it fits its frame."""

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from manifit import map_page
from manifit._report.map_figure import map_figure
from manifit._report.map_page import HeldOut, RowReasons, SumWording, full_map_page
from manifit._report.pages import Page
from tests.commands import run
from tests.oracles import R
from tests.report.browsing import (
    CORNERS,
    MARKUP,
    centre_of,
    downloaded,
    inked,
    lasso,
    listed,
    printed_ink,
    search,
)

PRICES = np.r_[12_789, np.linspace(61_760, 456_700, 199).round(), 755_000]


def test_the_legend_says_where_it_is_clipped_and_what_quality_means(show_map):
    data = {"price": PRICES, "built": np.repeat(np.arange(1922, 1989), 3)}
    page = show_map(map_page(R(201, 2), data=data, color="price", X=R(201, 5)))
    assert page.locator("#legend .ends span").all_inner_texts() == ["≤ 63,755", "≥ 454,705"]
    expect(page.locator("#legend")).to_contain_text("from 12,789 to 755,000")
    page.select_option("#color", label="built")
    assert page.inner_text("#legend").split() == ["1922", "1988"]
    page.select_option("#color", label="map quality: true neighbours kept")
    expect(page.locator("#legend")).to_contain_text("At 0, none of a row's 10 nearest")


def test_a_figures_colour_bar_says_where_it_is_clipped():
    colors = [pl.Series("price", PRICES), pl.Series("level", np.arange(201) % 20)]
    figure = map_figure({"map": R(201, 2)}, colors, [])
    labels = [ax.get_ylabel() for ax in figure.axes if ax.axison]
    assert labels == ["price\n(clipped; values run from 12,789 to 755,000)", "level"]


def test_the_map_works_by_keyboard(show_map):
    points = np.vstack([CORNERS, np.sign(R(27, 2)) * 0.6 + R(27, 2, seed=1) / 20])
    page = show_map(map_page(points, data={"x": np.arange(30)}, X=points))
    press, heading = page.keyboard.press, page.locator("#count")
    press("Tab"), press("Enter")
    expect(heading).to_have_text("Row 1, and its 10 nearest in the data")
    expect(page.locator("#keys")).to_be_visible()
    ring = page.locator("#picked")
    expect(ring).to_have_css("left", "340px")
    press("ArrowLeft")
    expect(ring).to_have_css("left", "380px")
    press("+")
    expect(ring).to_have_css("left", "400px")
    press("0"), press("Shift+Enter")
    expect(heading).to_have_text("30 of 30 rows")
    heading.focus(), press("Tab"), press("ArrowDown"), press("Enter")
    expect(heading).to_contain_text("Row 2,")
    page.locator("#back").press("Enter")
    expect(heading).to_have_text("30 of 30 rows")


def test_the_map_survives_back_and_a_lost_context(show_map, tmp_path):
    maps = {"one": CORNERS, "two": [[0, 0], [-1, 1], [1, -1]]}
    page = show_map(map_page(maps, data={"kind": [*"abc"]}))
    page.select_option("#method", label="two"), page.select_option("#color", label="kind")
    (tmp_path / "other.html").write_text("<p>elsewhere")
    page.goto((tmp_path / "other.html").as_uri()), page.go_back()
    before = inked(page)
    assert (np.corrcoef(before.T)[0, 1] > 0) == (page.input_value("#method") == "1")
    assert (page.locator("#legend button").count() == 3) == (page.input_value("#color") == "0")
    page.locator("canvas").evaluate(
        """canvas => {
            window.context = canvas.getContext("webgl").getExtension("WEBGL_lose_context");
            context.loseContext();
        }"""
    )
    expect(page.locator("#lost-webgl")).to_be_visible()
    page.evaluate("context.restoreContext()")
    expect(page.locator("#lost-webgl")).to_be_hidden()
    np.testing.assert_array_equal(inked(page), before)


def test_the_command_keeps_every_column_and_each_maps_own_warnings(show_map, tmp_path):
    x = R(40, 2) + 100 * (np.arange(40) % 2)[:, None]
    table = pl.DataFrame({"row": x[:, 0], "map_1": x[:, 1], "constant": "same"})
    table.write_csv(tmp_path / "rows.csv")
    options = ["--method", "pca", "--method", "eigenmaps", "--neighbors", "5"]
    files = [str(tmp_path / "rows.csv"), "-o", str(tmp_path / "out.html")]
    run("map", *files, *options)
    page = show_map(Page((tmp_path / "out.html").read_text(encoding="utf-8")))
    assert "pieces" not in page.inner_text("aside")
    page.select_option("#method", label="Laplacian eigenmap")
    expect(page.locator("#map-notes")).to_contain_text("mean nothing; raise --neighbors")
    search(page, "constant = same")
    saved = downloaded(page)
    assert saved.columns == ["row_2", "row", "map_1", "constant", "novelty", "map_1_2", "map_2"]
    assert saved[table.columns].equals(table)


def test_what_is_counted_can_be_seen_or_the_page_says_why_not(show_map):
    points = np.vstack([R(299, 2), [1e3, 1e3]])
    page = show_map(map_page(points, data={"kind": ["a"] * 290 + ["b"] * 10}, color="kind"))
    expect(page.locator("#outside")).to_have_text("1 row is out of view")
    search(page, "kind = b")
    expect(page.locator("#unseen")).to_contain_text("1 row is out of view")
    page.locator("#legend button").last.click()
    expect(page.locator("#unseen")).to_contain_text("10 rows are hidden by the legend")
    page.click("#reveal")
    expect(page.locator("#unseen")).to_be_hidden()
    page.mouse.click(5, 5, button="right")
    assert len(listed(page)) == 10
    page.click("#reset")
    search(page, "row 300")
    expect(page.locator("#picked")).to_have_css("left", "340px")
    search(page, "kind = a")
    expect(page.locator(".ring:visible")).to_have_count(0)


def test_a_listed_row_can_be_read_whole(show_map):
    story = "word " * 60 + MARKUP
    data = {"story": [story, "b", "c"]} | {f"x{at}": [at, 0, 0] for at in range(40)}
    page = show_map(map_page(CORNERS, data=data, selected=[True, True, False]))
    expect(page.locator("#unlisted")).to_contain_text("30 of 41 columns")
    page.locator("#rows tbody td:nth-child(2)").first.click()
    assert page.locator("#whole dd").all_inner_texts() == ["1", story, *map(str, range(40))]
    assert page.locator("#whole").evaluate("list => list.scrollWidth <= list.clientWidth")


@pytest.mark.parametrize(
    ("denied", "plain", "phrase", "word"),
    [
        ("NO DAMAGE", "DAMAGE", "no damage", "damage"),
        ("there wasn't any damage", "no injury, but damage", "wasn't any damage", "damage"),
        ("没有损坏", "损坏", "没有损坏", "损坏"),
    ],
)
def test_a_lasso_around_texts_shows_their_words(show_map, denied, plain, phrase, word):
    side = np.arange(60) % 2
    texts = [f"flight f{row} landed. {[denied, plain][row % 2]}." for row in range(60)]
    page = show_map(map_page(R(60, 2) + np.outer(side, [30, 0]), data={"remarks": texts}))
    lasso(page, 2, 80, 340, 540)
    traits = page.locator("#traits li").all_inner_texts()
    assert traits == [f'remarks says "{phrase}" in 100%, against 0%']
    lasso(page, 340, 80, 678, 540)
    assert f'remarks says "{word}" in 100%, against 0%' in page.inner_text("#traits")


def report_map(errors):
    """Return a map of 40 of a table's rows. The odd places are kind b, and hold the errors."""
    reasons = RowReasons(
        names=[MARKUP, "absent"],
        places=np.tile([0, 1], (40, 1)),
        values=np.tile([1.5, -0.25], (40, 1)),
        bases=np.ones(40),
        totals=np.full(40, 2.25),
        answers=np.full(40, 0.90468),
        wordings=[SumWording(f"towards {own}", "so", "exact") for own in ("a", MARKUP)],
        wording_places=np.arange(40) % 2,
        threshold=0.9047,
    )
    held_out = HeldOut(1000 - 7 * np.arange(40), errors, ["error"], reasons)
    points = np.vstack([CORNERS, np.sign(R(37, 2)) * 0.6 + R(37, 2, seed=1) / 20])
    data = {"error": errors, MARKUP: ["a", "b"] * 20, "actual": ["x"] * 40, "predicted": ["y"] * 40}
    return full_map_page(points, data=data, color="error", title="Map", notes=(), held_out=held_out)


def test_row_n_is_the_same_row_everywhere(show_map):
    page = show_map(report_map(np.arange(40) % 4 == 1))
    page.mouse.click(*centre_of(page))
    assert page.locator("#tip dd").first.inner_text() == "1000"
    assert page.inner_text("#count") == "Row 1000"
    assert search(page, "row 12")[1].startswith("Row 12 is not on this map")
    assert search(page, "row 993")[0] == "Row 993"
    assert listed(page) == [993]
    assert downloaded(page).row(0)[:3] == (993, True, "b")
    assert page.inner_text("#reasons p") == f"towards {MARKUP}"
    assert page.locator("#reasons li").all_text_contents() == [
        "for a typical row 1.00",
        f"{MARKUP} = b +1.50",
        "absent −0.25",
        "for this row 2.25",
        "so 0.90468",
    ]
    assert page.inner_text(".verdict").startswith("0.90468 is below the threshold of 0.9047")


@pytest.mark.parametrize(
    ("errors", "sentence"),
    [
        (np.arange(40) % 4 == 1, "Error rate: 50% here, against 25%"),
        (np.tile([1.0, -5.0], 20), "Mean absolute error: 5 here, against 3"),
    ],
)
def test_a_selection_shows_its_error_but_not_as_a_trait(show_map, errors, sentence):
    page = show_map(report_map(errors))
    search(page, f"{MARKUP} = b")
    assert page.inner_text("#error-rate") == f"{sentence} on the whole map."
    assert page.locator("#traits li").all_inner_texts() == [f"{MARKUP} is b in 100%, against 0%"]


def test_a_narrow_window_holds_the_map_and_it_prints(show_map):
    document = map_page(R(300, 2), title="long_name_" * 9)
    page = show_map(document, viewport={"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert np.ptp(inked(page), axis=0).min() > 250
    assert printed_ink(page) > 20_000


def test_an_embedded_map_prints_and_leaves_the_wheel_to_the_page(page):
    gap = '<div style="height: 2000px"></div>'
    page.set_content(gap + map_page(CORNERS)._repr_html_() + gap)
    frame = page.frames[1]
    assert printed_ink(page) > 500  # It has not yet been scrolled into view.
    page.evaluate("scrollTo(0, 2000)")
    width = np.ptp(inked(frame)[:, 0])
    page.mouse.move(*centre_of(frame))
    page.keyboard.down("Control"), page.mouse.wheel(0, 5000), page.keyboard.up("Control")
    assert np.ptp(inked(frame)[:, 0]) == pytest.approx(width / 2, abs=10)
    top = page.evaluate("scrollY")
    frame.locator("#reset").dispatch_event("click")
    page.mouse.wheel(0, 100)
    page.wait_for_function(f"() => scrollY > {top}")
    assert np.ptp(inked(frame)[:, 0]) == pytest.approx(width, abs=2)
