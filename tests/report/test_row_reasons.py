"""The sum that explains a row on a report's map, in a real browser."""

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from scipy.special import expit

import manifit
from manifit._workflow.compare import diagnosis
from tests.oracles import R
from tests.report.browsing import opened, search

X, NOISE = R(300, 7), R(300, seed=1)
TABLE = pl.DataFrame(X, [*"abcdefg"]).with_columns(day=np.arange(300))
SIGNAL = 2 * X[:, 6] + X[:, 5] * X[:, 4] + X[:, 0] + NOISE
RARE = np.where(SIGNAL > 2, "gone", "stayed")
THREE = np.array(["low", "mid", "top"])[np.digitize(SIGNAL, [-1, 1])]
LATE = np.where((np.arange(300) > 200) & (X[:, 1] > 0), "new", THREE)  # Early folds lack a class.
PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True}


def sums(inner):
    """Return each mapped row's sum as it is shown, with its sentence and the row's cells."""
    return inner.evaluate(
        """() => allRows.map((row) => {
            const [, list, verdict] = reasonElements(row);
            const amounts = (kinds) => [...list.querySelectorAll(`${kinds} .amount`)]
                .map((own) => Number(own.textContent.replace("−", "-").replaceAll(",", "")));
            return {
                terms: amounts(":is(.soft, .reason, .rest)"),
                rests: amounts(".rest").length,
                total: amounts(".total")[0],
                answer: amounts(":is(.total, .converted)").at(-1),
                verdict: verdict.textContent,
                ...Object.fromEntries(columns.map((own) => [own.name, cellText(own, row)])),
            };
        })"""
    )


@pytest.mark.parametrize(
    ("y", "options", "link"),
    [
        (RARE, {"models": ["trees"]}, expit),
        (RARE, {"models": ["logistic"], "time": "day"}, expit),
        (RARE, {"models": ["logistic", "trees", "blend"], "threshold": {"stayed": 0.6}}, None),
        (RARE, {"models": ["linear-svm"]}, None),
        (THREE, {"models": ["logistic"]}, None),
        (LATE, {"models": ["linear-svm"], "time": "day"}, None),
        (1000 * SIGNAL, {"models": ["trees"], "time": "day"}, float),
        (np.exp(SIGNAL / 3 + 2).round(), {"models": ["poisson"]}, np.exp),
    ],
    ids=["trees", "time", "blend", "svm", "classes", "late class", "number", "log link"],
)
def test_every_rows_reasons_add_up_to_its_prediction(y, options, link, new_page, tmp_path):
    found = manifit.compare(TABLE, y, **options)
    _, inner = opened(new_page, found.report(), tmp_path)
    cut = found.threshold
    for row in sums(inner):
        assert sum(row["terms"]) == pytest.approx(row["total"], abs=1e-9)
        assert row["rests"] == 1
        if link:
            assert link(row["total"]) == pytest.approx(row["answer"], rel=0.015)
        if y.dtype.kind == "f":
            assert row["answer"] == pytest.approx(float(row["predicted"]), rel=0.01, abs=1)
            continue
        assert f'predicts "{row["predicted"]}"' in row["verdict"]
        own = float(row["probability of actual"])
        if cut:
            stated = own if row["actual"] == cut.label else 1 - own
            assert row["answer"] == pytest.approx(stated, abs=0.006)
            side = "reaches" if row["predicted"] == cut.label else "is below"
            assert f"{side} the threshold of {cut.value:g}" in row["verdict"]
        elif row["error"] == "right":
            assert row["answer"] == pytest.approx(own, abs=0.001)


def test_the_worst_rows_are_on_a_sampled_map_with_the_main_columns(monkeypatch, new_page, tmp_path):
    monkeypatch.setattr(diagnosis, "_MAPPED_ROWS", 40)
    report = manifit.compare(TABLE, SIGNAL, models=["ridge"]).report()
    page, inner = opened(new_page, report, tmp_path)
    expect(inner.locator("canvas")).to_have_attribute("data-drawn", "40")
    assert page.locator("#worst thead th").all_inner_texts()[4:6] == ["g", "a"]
    for button in page.locator("#worst button").all():
        button.click()
        expect(inner.locator("#count")).to_contain_text(f"Row {button.inner_text()},")
    expect(inner.locator("#reasons .total")).to_be_in_viewport()


def test_a_tap_on_a_phone_brings_the_reasons_into_sight(new_page, tmp_path):
    report = manifit.compare(TABLE, RARE, models=["logistic"]).report()
    page, inner = opened(new_page, report, tmp_path, **PHONE)
    search(inner, "row 12")
    page.evaluate("scrollBy(0, document.querySelector('iframe').getBoundingClientRect().top - 380)")
    expect(inner.locator("#picked")).to_be_visible()
    ring = inner.locator("#picked").bounding_box()
    search(inner, "")
    page.touchscreen.tap(ring["x"] + 7, ring["y"] + 7)
    for part in ("#count", "#reasons ul", "#reasons .verdict"):
        expect(inner.locator(part)).to_be_in_viewport(ratio=0.99)
