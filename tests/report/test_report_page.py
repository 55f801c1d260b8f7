"""The report of a comparison, in a real browser."""

import base64
import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import manifit
from manifit._core.charts import residuals_chart
from tests.oracles import R
from tests.report.browsing import MARKUP, listed, printed_ink, search

X, NOISE = R(400, 3), R(400, seed=1)
LONG = "the number of calls that were made to customer service in the last year"
TABLE = pl.DataFrame(
    {
        "id": [f"case {row + 1}" for row in range(400)],
        LONG: X[:, 0],
        MARKUP: X[:, 1],
        "twice": 2 * X[:, 1],
        "plan": np.where(X[:, 2] > -0.5, "Basic", "Full"),
    }
)
PRICE = 45_000 * X[:, 0] + 60_000 * np.abs(X[:, 1]) + 9000 * (X[:, 2] > -0.5) + 5000 * NOISE
LEAVES = np.where(X[:, 0] + NOISE > 1.2, "yes", "no")
pytestmark = pytest.mark.filterwarnings("ignore:linear. X is rank deficient")


@pytest.fixture(scope="module")
def prices():
    y = pl.Series("price", PRICE).scatter([0, 5], None)  # These rows must still be counted.
    found = manifit.compare(TABLE, y, models=["linear", "trees"], hover="id")
    return found, found.report()


def opened(new_page, report, tmp_path, **options):
    report.save(tmp_path / "report.html")
    page = new_page(**options)
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("iframe").scroll_into_view_if_needed()
    expect(page.frame_locator("iframe").locator("canvas[data-drawn]")).to_be_visible()
    return page, page.frames[1]


def chart_text(page, name):
    address = page.locator(f"#{name}-chart").get_attribute("src")
    return " ".join(
        re.findall(r">([^<]+)</text>", base64.b64decode(address.split(",")[1]).decode())
    )


def test_it_opens_with_the_error_in_the_targets_units(prices, new_page, tmp_path):
    found, report = prices
    page, _ = opened(new_page, report, tmp_path)
    stated = re.search(
        r"off by ([\d,]+), against ([\d,]+) for guessing", page.inner_text("#answer")
    )
    errors = np.nanmean(
        np.abs([PRICE - found.predictions.to_numpy(), PRICE - PRICE.mean()]), axis=1
    )
    assert [int(text.replace(",", "")) for text in stated.groups()] == pytest.approx(
        errors, rel=0.01
    )
    assert LONG in chart_text(page, "reasons")
    assert page.locator("#responses img").count() == 4
    assert "holds on average" in page.inner_text("#coverage")
    assert re.search(r"90%\s+9[01]\.\d%", page.inner_text("#coverage"))


def test_a_row_has_one_number_and_its_reasons_are_those_of_explain(prices, new_page, tmp_path):
    found, report = prices
    page, inner = opened(new_page, report, tmp_path)
    for line in page.locator("#worst tbody tr").all_inner_texts():
        assert f"case {line.split()[0]}\t" in line
    search(inner, "row 12")
    assert listed(inner)[0] == 12
    assert "case 12" in inner.inner_text("#whole")
    values = manifit.explain(found.model, TABLE[11:12]).to_frame().row(0, named=True)
    main = max(values, key=lambda name: abs(values[name]))
    assert main in inner.locator("#reasons tr, #reasons li").first.inner_text()


def test_a_losers_warning_and_coefficients_fold_away_but_are_printed(prices, new_page, tmp_path):
    page, _ = opened(new_page, prices[1], tmp_path)
    expect(page.locator(".warning")).to_have_text(re.compile("^linear: X is rank deficient"))
    expect(page.locator(".warning")).to_be_hidden()
    assert printed_ink(page) > 500
    page.emulate_media(media="print"), page.set_viewport_size({"width": 700, "height": 1000})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    table = page.inner_text(".summary")
    assert "plan=Full" in table
    assert 'Reference levels: plan = "Basic"' in table
    assert re.search(r"\t4\d,\d{3}\t.*<0.0001", table)
    widths = "tables => tables.map((table) => table.getBoundingClientRect().right)"
    assert max(page.locator("table").evaluate_all(widths)) <= 700


def test_one_cut_serves_the_answer_the_text_the_table_and_the_map(new_page, tmp_path):
    found = manifit.compare(TABLE, LEAVES, models=["logistic"])
    page, inner = opened(new_page, found.report(), tmp_path)
    _, alarms, missed, caught = (
        int(n or 0) for n in page.locator(".confusion td").all_inner_texts()
    )
    assert f"catches {caught} of the {caught + missed} rows" in page.inner_text("#answer")
    assert f"with {alarms} false alarms" in page.inner_text("#answer")
    assert f"finds {caught / (caught + missed):.0%} of them" in page.inner_text("main")
    assert search(inner, "error = wrong")[0].startswith(f"{alarms + missed} of 400")


def test_many_classes_fit_paper_and_a_phone(new_page, tmp_path):
    labels = [
        f"a rather long class name {code}" for code in (X[:, 0] + NOISE).argsort().argsort() // 16
    ]
    report = manifit.compare(TABLE, labels, models=["logistic"]).report()
    page, _ = opened(new_page, report, tmp_path, viewport={"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.emulate_media(media="print"), page.set_viewport_size({"width": 700, "height": 1000})
    assert (
        page.locator(".confusion").evaluate("table => table.getBoundingClientRect().right") <= 700
    )


def test_a_sample_of_the_residuals_keeps_the_extremes():
    actual, predicted = R(20_000), R(20_000, seed=1)
    dots = residuals_chart(actual, predicted).marks[1]
    assert len(dots.x) < 3100
    assert (dots.y.max(), dots.x.min()) == ((actual - predicted).max(), predicted.min())
