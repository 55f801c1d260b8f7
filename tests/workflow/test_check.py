"""``check``: what it flags, what it lets pass, and what it says."""

import base64
import json
import re
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn import metrics

import manifit
from manifit import InputError, LogisticRegression, Ridge, TableModel, check
from manifit._core.predictions import Truth
from manifit._selection.metrics import METRICS
from manifit._workflow.check.evidence import p_of_shares
from manifit._workflow.check.truth import _usable
from tests.commands import run

STORE = Path(__file__).parents[1] / "store"
COLUMNS = ["income", "visits", "town", "owner", "day", "idle"]


def loans(rows, seed, start="2020-01-01", days=1000):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.4, rows),
            "visits": rng.poisson(1, rows),
            "town": rng.choice(["Ely", "Rye", "Diss"], rows),
            "owner": rng.random(rows) < 0.4,
            "day": pd.Timestamp(start) + pd.to_timedelta(rng.integers(0, days, rows), "D"),
            "idle": rng.normal(size=rows),
            "years": rng.uniform(0.5, 2, rows),
        }
    )
    trend = (frame["day"] - pd.Timestamp("2020-01-01")).dt.days / 500
    signal = frame["visits"] - frame["income"] / 6000 + 2 * (frame["town"] == "Rye") + trend
    frame["risk"] = signal + frame["owner"] + rng.normal(0, 0.5, rows)
    frame["status"] = np.where(frame["risk"] > 0, "bad", "good")
    return frame.assign(claims=rng.poisson(np.exp(frame["risk"] / 3) * frame["years"]))


OLD, NEW = loans(800, 0), loans(500, 1)


def flagged(found):
    return {*found.drift.filter("flagged")["column"]}


def alarms(found):
    return {name for name, own in found.findings.items() if own.flagged}


def fitted(estimator, target, **aims):
    return TableModel(estimator, **aims).fit(
        OLD[[*COLUMNS, target, *{*aims.values()} & {"years"}]], target
    )


@pytest.fixture(scope="module")
def line():
    return fitted(Ridge(), "risk")


@pytest.fixture(scope="module")
def judge():
    return fitted(LogisticRegression(), "status", metric="roc_auc")


def test_the_test_of_shares_is_scipys_g_test():
    expected = stats.chi2_contingency([[30, 970], [11, 89]], lambda_="log-likelihood").pvalue
    assert p_of_shares(np.array([0.03]), np.array([0.11]), 1000, 100) == pytest.approx(expected)


@pytest.mark.parametrize("rows", [1, 3, 30, 300, 21_000])
def test_rows_like_the_training_rows_pass(line, judge, rows):
    for model in (line, judge):
        found = check(model, loans(rows, rows))
        assert not found.flagged
        assert ("only the grossest" in found.verdict) == (rows < 20)
        json.dumps(found._json(), allow_nan=False)
        assert ("<img" in found.page().html) == (rows >= 5)


@pytest.mark.parametrize(
    ("column", "cells", "words"),
    [
        ("income", NEW["income"] / 2, "are at most"),
        ("income", np.nan, "100% of the rows are empty, against 0%"),
        ("visits", NEW["visits"] / 2, "not whole numbers"),
        ("town", NEW["town"].replace("Rye", "RY"), 'new or rare levels (such as "RY")'),
        ("town", "Ely", '100% of the rows are "Ely"'),
        ("town", None, "are empty"),
        ("owner", True, "are true"),
        ("day", pd.Timestamp("1970-01-01"), "long before"),
        ("day", None, "are empty"),
    ],
)
def test_a_broken_column_is_flagged_alone_and_described(line, judge, column, cells, words):
    for model in (line, judge):
        found = check(model, NEW[COLUMNS].assign(**{column: cells}))
        assert (flagged(found), found.score) == ({column}, None)
        assert words in found.drift["change"][0]
        assert f'"{column}" has changed' in found.verdict


def test_the_shift_and_the_effect_are_near_their_closed_forms_and_an_idle_column_passes(line):
    rows = NEW.assign(income=NEW["income"] + 6000, idle=NEW["idle"] + 2)
    drift = {own["column"]: own for own in check(line, rows).drift.to_dicts()}
    distance = stats.ks_2samp(OLD["income"], rows["income"]).statistic
    assert drift["income"]["shift"] == pytest.approx(distance, abs=0.03)
    assert drift["income"]["effect"] == pytest.approx(1 / line.predict(OLD).std(), rel=0.2)
    assert drift["idle"]["shift"] > 0.6
    assert [name for name, own in drift.items() if own["flagged"]] == ["income"] == [*drift][:1]


def test_a_later_month_raises_no_alarm_even_if_the_predictions_follow_a_trend(line):
    found = check(line, loans(500, 2, "2023-06-01", 30))
    assert not found.flagged
    assert "later times explain" in found.findings["predictions"].text


def test_a_changed_target_is_flagged_by_the_score_the_calibration_and_the_coverage(line):
    found = check(line, rows := NEW.assign(risk=NEW["risk"] + 1))
    assert (flagged(found), alarms(found)) == (set(), {"score", "calibration", "coverage"})
    assert found.score == pytest.approx(metrics.r2_score(rows["risk"], line.predict(rows)))
    bounds = manifit.predict(line, rows, interval=0.9)
    held = rows["risk"].between(bounds["lower"], bounds["upper"]).mean()
    assert found.findings["coverage"].observed == pytest.approx(held)


def test_one_wild_target_is_not_flagged_and_the_model_is_not_said_to_hold(line):
    found = check(line, NEW[:100].assign(risk=[30.0, *NEW["risk"][1:100]]))
    assert not found.flagged
    assert found.verdict.endswith("which is within their errors.")


@pytest.mark.parametrize("rows", [400, 20_000])
def test_the_error_of_a_mean_score_is_that_of_a_mean(rows):
    model, new = fitted(Ridge(), "risk", metric="mae"), loans(rows, 3)
    expected = stats.sem(np.abs(new["risk"] - model.predict(new)))
    assert check(model, new).findings["score"].error == pytest.approx(expected, rel=0.2)


def test_the_score_follows_the_models_own_aims(judge):
    def score(model):
        found = check(model, NEW)
        assert not found.flagged
        assert found.page().html
        return pytest.approx(found.score)

    is_good = NEW["status"] == "good"
    assert metrics.roc_auc_score(is_good, judge.predict_proba(NEW)[:, 1]) == score(judge)
    model = fitted(Ridge(), "risk", sample_weight="years")
    assert model.score(NEW, "risk", NEW["years"]) == score(model)
    model = fitted(manifit.QuantileRegressor(quantile=0.8, alpha=0), "risk", quantile=0.8)
    assert -metrics.mean_pinball_loss(NEW["risk"], model.predict(NEW), alpha=0.8) == score(model)
    model = fitted(manifit.PoissonRegressor(alpha=1e-4), "claims", exposure="years")
    assert -metrics.mean_poisson_deviance(NEW["claims"], model.predict(NEW)) == score(model)
    assert check(model, NEW.drop(columns="years")).score is None
    rows = OLD[[*COLUMNS, "status"]]
    model = TableModel(LogisticRegression(), costs={"bad": 5, "good": 1}).fit(rows, "status")
    assert -np.mean((model.predict(NEW) != NEW["status"]) * np.where(is_good, 1, 5)) == score(model)


def test_a_fall_is_worded_by_both_errors_and_each_score_is_rounded_by_its_own(line):
    found = check(line, NEW)
    score = found.findings["score"]._replace(observed=line.summaries_.score - 0.1)
    for error, words in [(0.1, "within their errors."), (0.02, "may be chance.")]:
        findings = {"score": score._replace(error=error)}
        assert replace(found, findings=findings).verdict.endswith(words)
    model = fitted(Ridge(), "risk", metric="mae")
    text = check(model, NEW.assign(risk=NEW["risk"] * 300)).findings["score"].text
    assert re.search(r"is \d+ ± \d\d, against 0\.\d+ ± 0\.0+[1-9]\d stated", text)


def test_answers_are_flagged_only_beyond_both_references_and_if_the_move_is_not_trivial(judge):
    def with_summaries(**fields):
        model = copy(judge)
        model.summaries_ = replace(judge.summaries_, **fields)
        return check(model, NEW[COLUMNS])

    folds = {"output_means": np.array([0.95, 0.05]), "decisions": [760, 40]}
    found = with_summaries(**folds)
    assert not found.flagged
    is_positive = judge.predict(OLD) == judge.decision_.positive_class(judge.classes_)
    assert found.findings["decisions"].expected == pytest.approx(is_positive.mean())
    found = with_summaries(**folds, refit_means=folds["output_means"], refit_decisions=[760, 40])
    assert alarms(found) == {"predictions", "decisions"}
    weak = TableModel(LogisticRegression(C=1e-4)).fit(OLD[["visits", "status"]], "status")
    assert "predictions" not in alarms(check(weak, NEW[["visits"]] + 1))


@pytest.fixture(scope="module")
def rate():
    return fitted(manifit.PoissonRegressor(alpha=1e-4), "claims", exposure="years")


def with_cell(column, value):
    return NEW.assign(**{column: NEW[column].where(NEW.index != 3, value)})


def test_the_exposure_is_compared_and_is_flagged_if_predict_would_refuse_it(rate):
    faulty = [NEW.drop(columns="years"), NEW.assign(years=None), with_cell("years", -1)]
    for rows in [*faulty, NEW.assign(years=NEW["years"] * 12), NEW.assign(years=0)]:
        found = check(rate, rows)
        assert flagged(found) == {"years"}
        assert found.page().html
        json.dumps(found._json(), allow_nan=False)
    rows = OLD[["visits", "claims"]].assign(years=1)
    model = TableModel(manifit.PoissonRegressor(), exposure="years").fit(rows, "claims")
    assert [check(model, rows.assign(years=own)).flagged for own in (1, 12)] == [False, True]
    X, y, years = (OLD[own].to_numpy() for own in (["visits", "idle"], "claims", "years"))
    found = check(TableModel(manifit.PoissonRegressor()).fit(X, y, exposure=years), (X, y))
    assert not found.flagged
    assert "given apart from the matrix" in repr(found)


@pytest.mark.parametrize("amount", ["sample_weight", "exposure"])
def test_rows_that_the_fit_left_out_are_left_out(amount):
    counts = OLD["visits"] < 2
    rows = OLD[["visits", "income"]].assign(claims=OLD["claims"] * counts, w=1.0 * counts)
    model = TableModel(manifit.PoissonRegressor(alpha=1e-4), **{amount: "w"}).fit(rows, "claims")
    found = check(model, rows)
    assert (found.flagged, found.rows) == (False, counts.sum())
    assert f"{(~counts).sum()} rows whose" in repr(found)


def test_a_row_that_cannot_be_scored_is_counted_and_the_others_are_scored(rate):
    for model, rows in [
        (rate, with_cell("years", np.nan)),
        (rate, with_cell("claims", -2)),
        (fitted(Ridge(), "risk", sample_weight="years"), with_cell("years", np.nan)),
        (fitted(Ridge(), "years", metric="mape"), with_cell("years", 0)),
    ]:
        found = check(model, rows)
        assert found.score == pytest.approx(check(model, NEW.drop(index=3)).score)
        assert any(re.fullmatch("1 row with .*, not scored", own) for own in found.notes)


def test_an_empty_target_and_a_file_of_other_columns_are_named(line, judge):
    for model, target in [(line, "risk"), (judge, "status")]:
        assert f'"{target}" is empty' in check(model, NEW.assign(**{target: None})).verdict
    with pytest.raises(InputError, match="too many for a check; its own are"):
        check(line, NEW[["years", "claims"]])


def test_a_callable_metric_gives_way_to_the_usual_one():
    def worst(y, predicted):
        return -np.abs(y - predicted).max()

    model = manifit.compare(OLD[[*COLUMNS, "risk"]], "risk", metric=worst, models=["ridge"]).model
    found = check(model, NEW)
    assert (found.metric, found.flagged) == ("r2", False)
    assert "chosen by a function" in repr(found)


def test_several_classes_and_one_that_the_model_does_not_know():
    model = TableModel(LogisticRegression(), metric="f1_macro").fit(OLD[["risk", "town"]], "town")
    found = check(model, NEW)
    expected = metrics.f1_score(NEW["town"], model.predict(NEW), average="macro")
    assert (found.flagged, found.score) == (False, pytest.approx(expected))
    assert "classes" in alarms(check(model, NEW.replace({"Ely": "Wells"})))
    assert alarms(check(model, NEW.assign(town=7))) == {"classes"}


def test_rows_of_a_few_new_groups_are_not_taken_for_many():
    def visits(count, seed):
        rows = loans(count, seed).assign(person=np.arange(count) + 1000 * seed)
        rows = rows.loc[rows.index.repeat(20), ["person", "income", "idle", "risk"]]
        return rows.assign(idle=np.random.default_rng(seed).normal(size=len(rows)))

    model = TableModel(Ridge(), groups="person").fit(visits(60, 0), "risk")
    assert not any(check(model, visits(8, seed)).flagged for seed in range(1, 7))
    assert flagged(check(model, visits(30, 1).assign(income=1.0))) == {"income"}


def test_absent_columns_and_cells_that_do_not_parse_are_flagged_and_not_quoted(line):
    rows = NEW.drop(columns="idle").astype(dict.fromkeys(["income", "owner", "day"], str))
    rows.loc[7, ["income", "owner", "day"]] = "ask Zebedee"
    rows.loc[9, "town"], rows["visits"] = "Zebedee's farm", rows["visits"].replace(4, np.inf)
    found = check(line, rows)
    changes = dict(found.drift.filter("flagged").select("column", "change").rows())
    assert changes.keys() == {*COLUMNS} - {"town"}
    assert changes["idle"] == "it is absent"
    assert changes["day"].startswith("1 cell cannot be read as a date, first at row 7")
    assert found.score > 0.8
    assert "Zebedee" not in found.page().html + repr(found)


def test_texts_vectors_and_codes():
    def posts(seed, words=("late", "early", "parcel", "broken", "whole", "van")):
        rng = np.random.default_rng(seed)
        notes, vectors = [" ".join(rng.choice(words, 4)) for _ in range(300)], rng.random((300, 3))
        codes = rng.integers(0, 60, 300)
        y = np.array([own.count("late") for own in notes]) + 3 * vectors[:, 0] + 2 * (codes % 2)
        return pl.DataFrame({"^note$": notes, "vector": vectors, "zip": codes, "y": y})

    types = {"^note$": "text", "zip": "code"}
    model, rows = TableModel(Ridge(), types=types).fit(posts(0), "y"), posts(1)
    assert not check(model, rows.with_columns(rows["zip"].cast(float))).flagged
    vectors = rows["vector"].to_numpy()
    for name, cells in [
        ("^note$", posts(1, ("spät", "früh", "Paket", "kaputt", "ganz", "Lkw"))["^note$"]),
        ("^note$", [None] * 300),
        ("vector", vectors * 2),
        ("vector", vectors[:, :2]),
        ("vector", [None] * 300),
        ("zip", rows["zip"] + 100),
    ]:
        found = check(model, rows.to_dict() | {name: pl.Series(cells)})
        assert flagged(found) == {name}
        assert found.page().html
    with pytest.warns(UserWarning, match="is empty in 300"):
        model.predict(rows.to_dict() | {"^note$": [None] * 300})


@pytest.mark.parametrize(
    ("form", "width"), [(np.array, 5), (np.array, 400), (sparse.csr_array, 400)]
)
def test_a_matrix(form, width):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (1600, width)) * (
        rng.random((1600, width)) < 0.9 / np.arange(1, width + 1)
    )
    y = 5 * X[:, 1] + rng.normal(size=1600)
    model = TableModel(Ridge()).fit(form(X[:1000]), y[:1000])
    found = check(model, (form(X[1000:]), y[1000:]))
    assert (found.flagged, found.score) == (False, pytest.approx(model.score(X[1000:], y[1000:])))
    X[:, 1] *= 3
    assert flagged(check(model, form(X[1000:]))) == {"x1"}
    if form is np.array:
        X[1000, 3] = np.nan
        assert flagged(check(model, X[1000:])) == {"x1", "x3"}


def test_the_page_keeps_names_as_text_and_holds_no_cell():
    name = "<script>alert(1)</script>"
    model = TableModel(Ridge()).fit(
        OLD[["town", "income", "risk"]].rename(columns={"town": name}), "risk"
    )
    html = check(model, NEW.assign(**{name: NEW["town"].replace("Rye", "<u>")})).page().html
    drawn = (base64.b64decode(own).decode() for own in re.findall(r'base64,([^"]+)', html))
    text = html + "".join(drawn)
    assert "&lt;script&gt;" in text
    assert "&lt;u&gt;" in text
    assert not re.search("<script|<u>", text)
    assert not any(f"{own:,.1f}" in text for own in NEW["income"].nlargest(5))


def test_a_plain_estimator_gets_its_score_and_a_pca_is_refused():
    X, y = NEW[["income", "visits"]], NEW["risk"]
    found = check(model := Ridge().fit(X, y), (X, y))
    assert (found.score, len(found.drift)) == (pytest.approx(model.score(X, y)), 0)
    assert "a refit with compare" in repr(found)
    with pytest.raises(InputError, match=r"nothing to check.*refit.*pass \(X, y\)"):
        check(model, X)
    assert check(model, X.assign(risk=y, town=NEW["town"])).score == found.score
    with pytest.raises(InputError, match="not fitted"):
        check(Ridge(), X)
    with pytest.raises(InputError, match="keeps none of its rows"):
        check(manifit.PCA(1).fit(X), X)


@pytest.mark.parametrize("name", ["format1/commands/evidence", "format3/commands/trees"])
def test_an_older_file_gets_its_score(name):
    model = STORE / f"{name}.manifit"
    rows = model.with_name("new_shop.csv")
    found = check(model, rows)
    assert found.score == pytest.approx(manifit.load(model).score(rows, "late"))
    assert "has no summaries" in found.page().html


def test_the_command_prints_writes_and_exits_with_1_on_a_flag(judge, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifit.save(judge, "model")
    NEW.to_csv("same.csv", index=False)
    NEW.assign(income=NEW["income"] / 2).to_csv("halved.csv", index=False)
    assert run("check model same.csv").stdout.startswith("The model still holds on 500 rows")
    assert "still holds" in Path("check.html").read_text()
    found = json.loads(run("check model halved.csv --json -o halved.html", status=1).stdout)
    assert (found["flagged"], found["drift"][0]["column"]) == (True, "income")
    assert found["findings"]["decisions"]["flagged"]
    run("check model same.csv -o same.csv", status=2)
    done = run("check", STORE / "format3/commands/clusters.manifit", "same.csv", status=1)
    assert "the rows lack" in done.stdout


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("r2", [True, True, True]),
        ("neg_mean_poisson_deviance", [False, True, True]),
        ("neg_mean_squared_log_error", [False, True, True]),
        ("neg_mean_gamma_deviance", [False, False, True]),
        ("neg_mean_absolute_percentage_error", [False, False, True]),
    ],
)
def test_only_targets_that_the_metric_can_take_are_scored(name, expected):
    metric, notes = replace(METRICS["regression"][name], name=name), []
    assert _usable(metric, Truth(np.array([-1.0, 0.0, 2.0])), notes).tolist() == expected
    assert len(notes) == (not all(expected))


def test_a_model_that_is_no_better_than_the_mean_is_not_said_to_hold():
    rng = np.random.default_rng(0)
    old, new = ({"x": rng.normal(size=300), "y": rng.normal(size=300)} for _ in range(2))
    verdict = manifit.check(manifit.compare(old, "y", models="linear").model, new).verdict
    assert verdict.endswith("which is not clearly better than guessing the mean.")
