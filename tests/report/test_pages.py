"""The pages, in a real browser."""

import io
import shutil

import matplotlib.image
import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from manifit import InputError, Table, map_page
from manifit._report.fit_page import fit_page
from manifit._workflow.comparison import compare_models
from tests.oracles import R

MARKUP = "</script><img src=x onerror=alert(1)>"
CORNERS = [[0, 0], [-1, -1], [1, 1]]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on PATH")
    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--enable-unsafe-swiftshader",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 1000, "height": 600}), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request", lambda request: request.is_navigation_request() or faults.append(request.url)
    )
    yield page
    page.close()
    assert faults == []


def open_map(page, tmp_path, points, **options):
    map_page(points, tmp_path / "map.html", **options)
    page.goto((tmp_path / "map.html").as_uri())
    expect(page.locator("canvas")).to_have_attribute("data-drawn", str(len(points)))
    box = page.locator("canvas").bounding_box()
    return box["width"] / 2, box["height"] / 2


def inked(page):
    """Where the canvas has a colour, as (x, y)."""
    pixels = matplotlib.image.imread(io.BytesIO(page.locator("canvas").screenshot()))[..., :3]
    return np.argwhere(np.ptp(pixels, axis=2) > 0.3)[:, ::-1]


def test_hover_legend_and_markup(page, tmp_path):
    data = {MARKUP: [MARKUP, "b", None], "size": [1.5, 2, 3]}
    centre = open_map(page, tmp_path, CORNERS, data=data, color=MARKUP, title=MARKUP)
    page.mouse.move(*centre)
    assert page.locator("#tip dd").all_inner_texts() == ["1", MARKUP, "1.5"]
    assert page.locator("#legend .name").all_inner_texts() == [MARKUP, "b", "(empty)"]
    assert page.title() == MARKUP
    assert np.abs(inked(page) - centre).sum(axis=1).min() < 3
    page.locator("#legend button").first.click()
    assert np.abs(inked(page) - centre).sum(axis=1).min() > 100
    page.select_option("#color", label="size")
    expect(page.locator("#legend .ramp")).to_be_visible()


def test_zoom_pan_and_reset(page, tmp_path):
    x, y = open_map(page, tmp_path, CORNERS)
    width = np.ptp(inked(page)[:, 0])
    page.mouse.move(x, y), page.mouse.wheel(0, 500)
    page.mouse.down(), page.mouse.move(x + 80, y), page.mouse.up()
    moved = inked(page)[:, 0]
    assert np.ptp(moved) < width / 2
    assert moved.mean() == pytest.approx(x + 80, abs=3)
    page.click("#reset")
    assert np.ptp(inked(page)[:, 0]) == width


def test_a_far_row_and_many_levels_leave_the_page_readable(page, tmp_path):
    points = np.vstack([R(999, 2), [1e6, 1e6]])
    open_map(page, tmp_path, points, color=[f"level {i % 400}" for i in range(1000)])
    assert page.locator("#legend .name").all_inner_texts()[-1] == "388 others"
    assert np.ptp(inked(page)[:, 1]) > 200


def test_a_browser_without_webgl_is_told(page, tmp_path):
    page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
    map_page(CORNERS, tmp_path / "map.html")
    page.goto((tmp_path / "map.html").as_uri())
    expect(page.locator("#no-webgl")).to_be_visible()


@pytest.mark.parametrize("classes", [True, False])
def test_the_report_shows_the_scores(page, tmp_path, classes):
    x = R(60)
    y = x + R(60, seed=1)
    frame = pl.DataFrame({"x": x, MARKUP: np.where(y > 0, MARKUP, "b") if classes else y})
    comparison = compare_models(Table(frame), MARKUP)
    fit_page(comparison, tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_contain_text(MARKUP)
    expect(page.locator("#scores .best")).to_contain_text(f"{comparison.trials[0].score:.4f}")
    if classes:
        assert sum(int(n or 0) for n in page.locator(".confusion td").all_inner_texts()) == 60
    else:
        assert page.locator("circle").count() == 60


def test_columns_must_match_the_map(tmp_path):
    with pytest.raises(InputError, match='3 rows, but "colour" has 2'):
        map_page(CORNERS, tmp_path / "map.html", color=[1, 2])
