"""What a model keeps for ``check``, and the warning that a column has gone empty."""

import warnings

import numpy as np
import polars as pl
import pytest

import manifit
from manifit._model.fitting.summaries import _QUANTILES, _binned
from tests.model.tables import FEATURES, people

ROWS = people(300).assign(noise=np.random.default_rng(1).normal(size=300))
ROWS["bonus"] = ROWS["risk"].where(np.arange(300) % 10 == 0)


@pytest.fixture(scope="module")
def found():
    return manifit.compare(ROWS[[*FEATURES, "noise", "bonus", "risk"]], "risk", models=["ridge"])


@pytest.mark.parametrize("rows", [4, 9, 10, 37, 1000])
def test_bins_count_as_numpy_does_and_give_no_row_away(rows):
    rng = np.random.default_rng(rows)
    draws = rng.lognormal(size=rows)
    gaps = np.where(rng.random(rows) < 0.3, np.nan, draws)
    odd = [draws * 1e300, draws * 1e-300, 1.7e9 + draws, np.ones(rows), np.full(rows, np.nan)]
    values = np.array([draws, gaps, draws.round(), 1.0 * (draws > 4), -draws, *odd])
    for own, edges, counts in zip(values, *_binned(values, _QUANTILES), strict=True):
        known, edges = own[~np.isnan(own)], edges[np.isfinite(edges)]
        expected = np.histogram(known, [-np.inf, *edges, np.inf])[0]
        assert not len(edges) or expected.min() >= 5
        assert [*counts[: len(expected)]] == [*np.where(expected < 5, 0, expected)]
        missing = rows - len(known)
        assert counts[-1] == (missing if missing >= 5 else 0)
        assert not np.isin(edges, known).any()


def test_the_summaries_have_the_stated_score_and_no_count_of_a_few_rows(found, tmp_path):
    manifit.save(found.model, tmp_path / "model")
    kept = manifit.load(tmp_path / "model").summaries_
    assert (kept.score, kept.baseline) == pytest.approx(
        (found.trials[0].score, found.baseline.score)
    )
    assert kept.levels == {"town": [*ROWS["town"].value_counts()[:3], 0, 6, 0]}
    assert not np.isin([*kept.counts.ravel(), *kept.output_counts], [1, 2, 3, 4]).any()
    assert not np.isin(ROWS[["age", "salary"]], kept.edges).any()


@pytest.mark.parametrize("empty", [None, float("nan"), " "])
def test_predict_warns_once_of_a_column_that_matters_and_is_empty(found, empty):
    rows = {name: ROWS[name][:50].to_numpy() for name in found.model.schema_.columns}
    rows = pl.DataFrame(rows | {"town": [*ROWS["town"][:50]], "age": [empty] * 50})
    for predict in (found.model.predict, lambda X: manifit.predict(found.model, X, explain=1)):
        with pytest.warns(UserWarning, match='"age" is empty in 50 of 50 rows') as given:
            predict(rows)
        assert len(given) == 1


def test_predict_is_silent_about_one_record_and_about_columns_that_were_empty_or_idle(found):
    line = manifit.TableModel(manifit.Ridge()).fit(ROWS[["age", "noise"]], ROWS["age"] * 2)
    with warnings.catch_warnings(action="error"):
        found.model.predict(ROWS[9:10].assign(age=np.nan))
        found.model.predict(ROWS.assign(bonus=np.nan))
        line.predict(ROWS.assign(noise=np.nan))


def test_an_absent_column_gets_only_the_warning_of_allow_missing(found):
    rows = ROWS.drop(columns="age").assign(salary=np.nan)
    with pytest.warns(UserWarning, match="lacks 1 of|is empty") as given:
        manifit.predict(found.model, rows, allow_missing=True)
    assert ['"age"' in str(own.message) for own in given] == [True, False]
