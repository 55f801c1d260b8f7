"""The report of a comparison, in a real browser."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import manifit
from manifit._core.charts import residuals_chart
from manifit._selection import problem
from manifit._workflow.compare.reasons import ranks_of
from tests.oracles import R
from tests.report.browsing import MARKUP, chart_svg, chart_text, listed, opened, printed_ink, search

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
    assert LONG in chart_text(page, "#reasons-chart")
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
    assert main in inner.locator("#reasons .reason").first.inner_text()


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


@pytest.mark.parametrize("count", [15, 25])
def test_many_classes_fit_paper_and_a_phone(count, new_page, tmp_path):
    codes = (X[:, 0] + NOISE).argsort().argsort() * count // 400
    report = manifit.compare(TABLE, [f"{LONG} {code}" for code in codes], models=["logistic"])
    page, _ = opened(new_page, report.report(), tmp_path, viewport={"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert f"5 commonest of the {count} classes" in page.inner_text("main")
    page.emulate_media(media="print"), page.set_viewport_size({"width": 700, "height": 1000})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    edges = "tables => tables.map((table) => table.getBoundingClientRect().right)"
    assert max(page.locator("table").evaluate_all(edges)) <= 700
    assert page.locator(".summary thead th + th").count() == count
    names = page.locator(".confusion thead span").all_inner_texts()
    assert [int(name.split()[-1]) for name in names] == [*range(count)]
    assert all("…" in name for name in names)


def test_what_is_left_out_is_said_and_levels_are_in_order(new_page, tmp_path):
    rng, days = np.random.default_rng(0), ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    shop, day, size = (rng.integers(count, size=1000) for count in (68, 7, 3))
    shops = [f"{chr(65 + at % 26)}{chr(65 + at // 26)} Ltd" for at in range(68)]
    sizes = ["small", "medium", "large"]
    table = pl.DataFrame(R(1000, 22)).with_columns(
        shop=np.array(shops)[shop],
        day=np.array(days)[day],
        size=pl.Series(np.array(sizes)[size], dtype=pl.Enum(sizes)),
    )
    y = R(68)[shop] + np.sin(day) + (size == 1) + R(1000, seed=1) / 10
    page, _ = opened(new_page, manifit.compare(table, y, models=["ridge"]).report(), tmp_path)
    assert "the largest 20 of 25" in chart_text(page, "#reasons-chart")
    assert "12 commonest of the 68 levels of shop" in page.inner_text("#responses")
    assert "16 others are left out" in page.inner_text("main")
    assert " ".join(days) in chart_text(page, "[alt$=' day']")
    assert " ".join(sizes) in chart_text(page, "[alt$=' size']")
    dots = [*map(float, re.findall(r'cx="([\d.]+)"', chart_svg(page, "[alt$=' shop']")))]
    assert dots == sorted(dots, reverse=True)


@pytest.mark.parametrize(
    "levels",
    [
        [2, 10, 100],
        ["-2", "-1", "9", "10"],
        ["<5", "5-9", "10-19", "$1,000+"],
        ["week 2", "week 10"],
        ["Jan", "April", "Sept", "December"],
    ],
)
def test_levels_that_have_an_order_are_ranked_in_it(levels):
    assert (np.diff(ranks_of(pl.Series(levels))) > 0).all()
    assert ranks_of(pl.Series([*map(str, levels), "unknown"])) is None


def test_a_long_class_name_is_cut_with_a_mark(new_page, tmp_path):
    found = manifit.compare(TABLE, np.where(LEAVES == "yes", LONG, "no"), models=["logistic"])
    page, _ = opened(new_page, found.report(), tmp_path)
    for chart in ("#calibration-chart", "#responses img >> nth=0"):
        assert f"of {LONG[:49]}…" in chart_text(page, chart)


def test_dropped_models_stay_out_of_the_opening_and_take_one_line(prices, new_page, tmp_path):
    skipped = {
        "lasso": "dropped after 2 folds: it scored 0.1817 there, and trees 0.9728",
        "elastic-net": "dropped untried: it is much like lasso",
        "mlp": "cut short by Ctrl-C",
    }
    found = replace(prices[0], skipped=skipped, test_score=-7.5e-05)
    assert found.findings[-2:] == [
        "Dropped early, for being behind: lasso, elastic-net.",
        "mlp: cut short by Ctrl-C",
    ]
    page, _ = opened(new_page, found.report(), tmp_path)
    assert page.locator("header p").count() == 2
    score = r"Its R² is 0\.\d{3} ± 0\.\d{3}\. On the test rows it is 0\.000\.$"
    assert re.search(score, page.inner_text("header"))
    for name, reason in skipped.items():
        assert f"{name}: {reason}" in page.text_content("#models")


def test_a_loss_is_stated_with_no_sign():
    found = manifit.compare(TABLE, PRICE, models=["ridge"], metric="neg_mean_absolute_error")
    assert f"Its mean absolute error is {-found.trials[0].score:,.0f} ± " in found.report().html


def test_one_fold_that_is_scored_in_parts_is_not_called_five(monkeypatch, new_page, tmp_path):
    monkeypatch.setattr(problem, "folds_needed", lambda *_: 1)
    found = manifit.compare(TABLE, PRICE, models=["ridge", "lasso", "linear"])
    page, _ = opened(new_page, found.report(), tmp_path)
    assert "5 parts of the one fold that was run" in page.text_content("#models")
    assert "in each part" in chart_text(page, "#scores-chart")
    assert "folds" not in page.text_content("#models") + " ".join(found.findings)


@pytest.mark.parametrize(
    "options",
    [
        {"models": ["logistic"]},
        {"models": ["logistic"], "penalty": "none"},
        {"models": ["logistic", "trees"], "penalty": "none"},
    ],
    ids=["penalised", "p-values", "loser"],
)
def test_coefficients_are_for_the_rare_class_when_it_sorts_first(options, new_page, tmp_path):
    y = np.where((X[:, 0] > 0) & (np.abs(X[:, 1]) > 0.7) & (NOISE > -1), "gone", "stayed")
    found = manifit.compare({"calls": X[:, 0], "age": X[:, 1]}, y, **options)
    page, _ = opened(new_page, found.report(), tmp_path)
    assert found.best == options["models"][-1]
    assert "log odds of gone" in chart_text(page, "#reasons-chart")
    assert 'A positive coefficient points to "gone"' in page.text_content("main")
    assert page.text_content(".summary thead").strip().startswith(("coef for gone", "gone vs"))
    coef, *rest = page.locator(".summary tr:has-text('calls') td").all_text_contents()
    assert float(coef) > 0
    if rest:
        assert 0 < float(rest[-2]) < float(coef) < float(rest[-1])
        assert float(rest[1]) > 0
    if found.best == "logistic":
        assert re.search(rf"calls +{coef}", text := str(manifit.describe(found.model)))
        assert 'points to "gone"' in text
        assert found.model.estimator_.coef_[0, 0] < 0


def test_a_sample_of_the_residuals_keeps_the_extremes():
    actual, predicted = R(20_000), R(20_000, seed=1)
    dots = residuals_chart(actual, predicted).marks[1]
    assert len(dots.x) < 3100
    assert (dots.y.max(), dots.x.min()) == ((actual - predicted).max(), predicted.min())
