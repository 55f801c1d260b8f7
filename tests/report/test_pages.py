"""The pages, in a real browser."""

import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from manifit import InputError, compare, map_page, map_quality
from tests.oracles import R
from tests.report.browsing import CORNERS, MARKUP, centre_of, downloaded, inked, lasso, listed


def open_map(page, tmp_path, points, **options):
    map_page(points, tmp_path / "map.html", **options)
    page.goto((tmp_path / "map.html").as_uri())
    expect(page.locator("canvas")).to_have_attribute("data-drawn", str(len(points)))
    return centre_of(page)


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
    assert np.ptp(moved) < 0.6 * width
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


def test_a_column_that_the_other_rows_lack_sets_nothing_apart(page, tmp_path):
    new = np.arange(60) < 20
    data = {"origin": np.where(new, "new", "old"), "sex": ["f"] * 20 + [None] * 40}
    open_map(page, tmp_path, R(60, 2), data=data, selected=new)
    assert page.locator("#traits li").all_inner_texts() == ["origin is new in 100%, against 0%"]


def test_lasso_traits_download_and_a_second_map(page, tmp_path):
    side = np.arange(60) % 2
    points = R(60, 2) + np.outer(side, [30, 0])
    data = {
        "=name": np.where(side, "=1+1", MARKUP),
        "size": R(60, seed=1) - 9 * side,
        "noise": R(60, seed=2),
    }
    map_page({"one": points, "two": -points}, tmp_path / "map.html", data=data)
    page.goto((tmp_path / "map.html").as_uri())
    expect(page.locator("canvas")).to_have_attribute("data-drawn", "60")
    lasso(page, 340, 80, 678, 540)
    assert listed(page) == [*range(2, 61, 2)]
    traits = page.locator("#traits li").all_inner_texts()
    assert traits[0] == "=name is =1+1 in 100%, against 0%"
    assert [trait.split()[0] for trait in traits] == ["=name", "size"]
    table = downloaded(page)
    assert table["'=name"].to_list() == ["'=1+1"] * 30
    np.testing.assert_allclose(
        table[:, 2:], np.c_[data["size"], data["noise"], points][1::2], atol=1e-4
    )
    page.select_option("#method", label="two")
    assert len(listed(page)) == 30
    assert inked(page)[:, 0].max() < 340


def test_search(page, tmp_path):
    data = {"town": ["Ely", "Rye", MARKUP] * 10, "x": np.arange(30) / 2}
    open_map(page, tmp_path, R(30, 2), data=data)
    for query, rows in (
        ("<IMG", range(3, 31, 3)),
        ("x >= 13.5", [30, 29, 28]),
        ("2.5", [6, 26]),
        ("x > 99", []),
    ):
        page.fill("#search", query)
        expect(page.locator("#rows tbody td:first-child")).to_have_text([*map(str, rows)])
        expect(page.locator("#count")).to_have_text(f"{len(rows)} of 30 rows")
    page.keyboard.press("Escape")
    expect(page.locator("#selection")).to_be_hidden()


def test_true_neighbours_quality_and_pictures(page, tmp_path):
    X, points = R(300, 12), np.vstack([CORNERS, np.sign(R(297, 2)) * 0.5 + R(297, 2, seed=1) / 20])
    centre = open_map(
        page,
        tmp_path,
        points,
        X=X,
        data={"a": X[:, 0], "b": X[:, 1]},
        hover=["b"],
        images=X.reshape(-1, 2, 2, 3),
    )
    page.mouse.click(*centre)
    assert page.locator("#tip dt").all_inner_texts() == ["row", "b"]
    assert page.locator("#tip img").evaluate("image => image.naturalWidth") == 2
    found = [int(n) - 1 for n in page.locator("#rows tbody td:nth-child(2)").all_inner_texts()]
    assert found == np.argsort(((X - X[0]) ** 2).sum(axis=1))[:11].tolist()
    expect(page.locator("#links")).to_have_attribute("d", re.compile("^(M[^M]+){10}$"))
    page.select_option("#color", label="map quality: true neighbours kept")
    kept = page.evaluate("[...unpackCounts(maps[0].kept)]")
    np.testing.assert_allclose(kept, 10 * map_quality(X, points).row_recall)


@pytest.mark.parametrize("classes", [True, False])
def test_the_report_in_a_notebooks_frame(page, tmp_path, classes):
    x = R(60)
    y = x + R(60, seed=1)
    target = pl.Series(MARKUP, np.where(y > 0, MARKUP, "b") if classes else y)
    found = compare(
        {"x": x, f"${MARKUP}$": R(60, seed=2)}, target, models=["logistic" if classes else "linear"]
    )
    page.set_content(found.report()._repr_html_())
    report = page.frame_locator("iframe")
    expect(report.locator("h1")).to_contain_text(MARKUP)
    expect(report.locator("#scores .best")).to_contain_text(f"{found.trials[0].score:.4f}")
    for chart in (
        "scores",
        "reasons",
        "calibration" if classes else "residuals",
    ):
        assert report.locator(f"#{chart}-chart").evaluate("image => image.naturalWidth") > 0
    report.locator("iframe").scroll_into_view_if_needed()
    expect(report.frame_locator("iframe").locator("canvas")).to_have_attribute("data-drawn", "60")
    if classes:
        assert sum(int(n or 0) for n in report.locator(".confusion td").all_inner_texts()) == 60
    else:
        worst = np.abs(y - found.predictions.to_numpy()).argmax()
        expect(report.locator("#worst tbody th").first).to_have_text(str(worst + 1))


def test_columns_must_match_the_map(tmp_path):
    with pytest.raises(InputError, match='3 rows, but "colour" has 2'):
        map_page(CORNERS, tmp_path / "map.html", color=[1, 2])


def boxes_of_names(page):
    boxes = [name.bounding_box() for name in page.locator("#names button:visible").all()]
    return np.array([[b["x"], b["y"], b["x"] + b["width"], b["y"] + b["height"]] for b in boxes])


def test_the_names_of_crowded_clusters_never_overlap(page, tmp_path):
    points = R(1200, 2)
    labels = points[:, 0].argsort().argsort() // 30
    centre = open_map(page, tmp_path, points, data={"across": points[:, 0]}, clusters=labels)
    for _ in range(2):
        boxes = boxes_of_names(page)
        meet = (boxes[:, None, :2] < boxes[:, 2:]).all(axis=2)
        assert (meet & meet.T).sum() == len(boxes) >= 10
        page.mouse.move(centre[0], 520), page.mouse.wheel(0, -100), page.wait_for_timeout(100)


def test_a_click_on_a_name_selects_its_cluster_and_shows_its_traits(page, tmp_path):
    side = np.arange(60) % 2
    data = {"kind": np.where(side, MARKUP, "日本語"), "size": R(60) + 9 * side}
    open_map(page, tmp_path, R(60, 2) + np.outer(side, [30, 0]), data=data, clusters=side)
    assert "日本語" in page.locator("#names button").first.inner_text()
    page.locator("#names button").last.click()
    assert listed(page) == [*range(2, 61, 2)]
    lines = page.locator("#traits li").all_inner_texts()
    assert lines[0].startswith(f"kind={MARKUP}: 100% against 0%; effect +")
    assert lines[1].startswith("high size")


def test_clusters_keep_the_labels_that_they_were_given(page, tmp_path):
    side = np.arange(60) % 3
    labels = [["T cell", "B cell", None][at] for at in side]
    open_map(page, tmp_path, R(60, 2) + 30 * side[:, None], X=np.eye(3)[side], clusters=labels)
    names = page.locator("#names button").all_inner_texts()
    assert names == ["B cell: x1", "T cell: x0", "(empty): x2"]
