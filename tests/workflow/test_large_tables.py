"""``compare`` on tables that count as too large to hold, with the limits set low."""

import json
import re
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import manifit
from manifit._rows import cluster
from manifit._table.read import parquet_parts
from manifit._table.stacking import joined_frames
from manifit._trees.batched import survey
from manifit._workflow.compare.large import holding_out, scaling, source, training_rows
from manifit._workflow.compare.large.holding_out import IS_SCORED, TRAINS, VALIDATES
from tests.commands import run
from tests.oracles import R

ROWS, SAMPLE = 24_000, 2000
X, NOISE = R(ROWS, 3), R(ROWS, seed=1)
SHOPS = np.random.default_rng(0).integers(600, size=ROWS)
TABLE = pl.DataFrame(X, [*"abc"])


@pytest.fixture(autouse=True)
def _small_limits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source, "_MOST_GATHERED_CELLS", 0)
    monkeypatch.setattr(source, "_sample_rows", lambda columns: SAMPLE)
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", SAMPLE)


@pytest.fixture
def _never_whole(monkeypatch):
    def refuse(*arguments):
        raise AssertionError("the table was collected")

    monkeypatch.setattr(parquet_parts, "whole_folder", refuse)
    monkeypatch.setattr(cluster, "joined_blocks", refuse)


def folder(frame):
    """Three files of unequal sizes, and one with no rows."""
    Path("rows").mkdir()
    for at, (start, stop) in enumerate([(0, 5000), (5000, 5000), (5000, 17_000), (17_000, ROWS)]):
        frame[start:stop].write_parquet(f"rows/part{at}.parquet")
    return "rows"


def held_out_rows(found):
    return np.flatnonzero(found.predictions.is_not_null())


@pytest.mark.usefixtures("_never_whole")
def test_the_command_fits_a_folder_and_learns_levels_that_its_sample_lacks():
    y = X[:, 0] * X[:, 1] + 2 * R(600, seed=2)[SHOPS] + NOISE / 4
    rows = TABLE.with_columns(shop=np.char.add("shop", SHOPS.astype(str)), y=y)
    flags = "--target y --model trees --model ridge --shuffle --json --save model"
    found = json.loads(run(f"fit {folder(rows)} {flags}").stdout)
    assert (found["rows"], found["best"]) == (ROWS, "trees")
    assert found["sample"]["fitted_to_all"] == ["ridge", "trees"]
    assert found["models"][0]["score"] > 0.9
    assert "on a sample of" in Path("report.html").read_text()
    assert len(manifit.load("model").schema_.categories[0].levels) >= 600
    rows.write_parquet("rows.parquet")
    run("check model rows.parquet")  # It finds no change, though the sample lacks some levels.
    assert "a random sample of the 24,000 rows" in run("check model rows").stderr
    run("predict model rows -o predicted.parquet")
    assert np.corrcoef(pl.read_parquet("predicted.parquet")["prediction"], y)[0, 1] > 0.96


@pytest.mark.usefixtures("_never_whole")
@pytest.mark.parametrize("form", ["folder", "frame", "array"])
def test_a_line_is_that_of_all_the_rows_that_are_not_held_out(form, monkeypatch):
    y, rules = np.where(np.arange(ROWS) % 50 == 0, np.nan, X @ [1, 2, 3] + NOISE), []
    roles = holding_out.HoldOut.roles
    monkeypatch.setattr(holding_out.HoldOut, "roles", lambda *a: rules.append(a[0]) or roles(*a))
    frame = dd.from_pandas(TABLE.with_columns(y=y).to_pandas(), npartitions=3)
    data = {
        "folder": lambda: (folder(TABLE), y),
        "frame": lambda: (frame[[*"abc"]], frame["y"]),
        "array": lambda: (da.from_array(X, (7000, 3)), da.from_array(y, 5000)),
    }
    found = manifit.compare(*data[form](), models=["linear"])
    is_fitted = roles(rules[0], manifit.Table(TABLE), np.arange(ROWS)) != IS_SCORED
    is_fitted &= ~np.isnan(y)
    assert is_fitted.mean() > 0.9
    assert not is_fitted[held_out_rows(found)].any()
    expected = LinearRegression().fit(X[is_fitted], y[is_fitted])
    assert_allclose(found.model[-1].coef_, expected.coef_, rtol=1e-9)
    assert "linear to all the other rows" in found.model.notes_[-1]


@pytest.mark.parametrize(
    "by", [{"groups": "shop"}, {"time": "day"}, {"groups": "shop", "time": "day"}]
)
def test_held_out_rows_respect_groups_and_time(by):
    rows = TABLE.with_columns(shop=SHOPS, day=np.arange(ROWS) // 100, y=X[:, 0] + NOISE)
    found = manifit.compare(folder(rows), "y", models=["ridge"], **by)
    table, rule = manifit.Table(rows), holding_out.HoldOut.of
    problem = found._inputs.problem
    roles = rule(problem, np.arange(len(problem.table)), 0.04, 0).roles(table, np.arange(ROWS))
    train, test = (problem.table.frame[own] for own in problem.plan.splits[0])
    by_role = [rows.filter(roles == role) for role in (TRAINS, VALIDATES, IS_SCORED)]
    for earlier, later in [(train, test), by_role[:2], by_role[1:]]:
        assert "groups" not in by or not {*earlier["shop"]} & {*later["shop"]}
        assert "time" not in by or earlier["day"].max() < later["day"].min()
    assert_array_equal(rows[held_out_rows(found)]["a"], test["a"])


def test_entities_that_a_random_sample_would_hide_are_kept_together():
    person = np.random.default_rng(0).permutation(ROWS) // 4
    traits = pl.DataFrame(R(ROWS // 4, 3)[person] + X / 100, [*"abc"])
    rows = traits.with_columns(person=person, y=R(ROWS // 4, seed=3)[person])
    found = manifit.compare(folder(rows), "y", models=["ridge"])
    assert found.model.groups == "person"
    assert 'whole groups of "person"' in found.findings[0]


def test_rows_that_groups_and_time_leave_unused_are_owned_up_to():
    rows = TABLE.with_columns(shop=SHOPS, day=np.arange(ROWS) // 100, y=X[:, 0] + NOISE)
    found = manifit.compare(folder(rows), "y", models=["ridge"], groups="shop", time="day")
    # A fifth of the groups and of the days is scored, and a fifth validates: 1 - 2 / 25 - 9 / 25.
    share = re.search(r"except about (\d+)% of the table", found.findings[1])[1]
    assert int(share) == pytest.approx(56, abs=5)


def test_copies_are_held_out_together():
    rows = TABLE.with_columns(y=NOISE)[np.arange(ROWS) % (ROWS - 3000)]
    problem = manifit.compare(folder(rows), "y", models=["ridge"])._inputs.problem
    train, test = (problem.table.frame[own]["a"] for own in problem.plan.splits[0])
    assert not {*train} & {*test}


def test_a_class_that_one_part_has_in_a_few_rows_is_learnt():
    y = np.where(X[:, 0] + NOISE > 0, "yes", "no").astype(object)
    y[-6:] = "rare"
    rows = TABLE.with_columns(y=pl.Series(y.tolist()), w=np.arange(ROWS) % 3)
    found = manifit.compare(folder(rows), "y", models=["trees", "logistic"], sample_weight="w")
    assert found.model.classes_.tolist() == ["no", "rare", "yes"]
    assert found.trials[0].score > 0.7


@pytest.mark.parametrize("aims", [{"exposure": "years"}, {"metric": "rmsle"}, {"quantile": 0.9}])
def test_aims_hold_on_all_the_rows(aims):
    years = 1 + np.arange(ROWS) % 3 * ("exposure" in aims)
    y = np.random.default_rng(0).poisson(years * np.exp(3 + np.abs(X[:, 0]) / 2))
    rows = TABLE.with_columns(years=years, y=y)
    found = manifit.compare(folder(rows), "y", models=["trees"], **aims)
    assert "Fitted to all the other rows: trees" in found.findings[1]
    predicted = found.model.predict(rows)
    if "quantile" in aims:
        assert np.mean(y <= predicted) == pytest.approx(0.9, abs=0.03)
    else:
        assert predicted.sum() == pytest.approx(y.sum(), rel=0.04)


def test_a_bad_cell_outside_the_sample_is_named_by_its_row():
    rows = TABLE.with_columns(y=NOISE, w=np.where(np.arange(ROWS) == 20_001, -1, 1))
    with pytest.raises(manifit.InputError, match=r'"w", row 20001 .* cannot be negative'):
        manifit.compare(folder(rows), "y", models=["trees"], sample_weight="w")


def test_a_small_folder_is_read_whole(monkeypatch):
    monkeypatch.setattr(source, "_MOST_GATHERED_CELLS", 10**9)
    assert manifit.read_table(folder(TABLE)).frame.equals(TABLE)
    found = manifit.compare("rows", "a", models=["ridge"])
    assert not any("sample" in line for line in found.findings)


@pytest.mark.parametrize(("cuts", "passes"), [([0, 300, 600], 1), ([0, 1, 2, 3, 6000], 2)])
def test_a_small_dask_frame_is_computed_once_unless_its_parts_are_uneven(cuts, passes):
    rows, reads = TABLE.with_columns(y=X[:, 0] + NOISE).to_pandas()[: cuts[-1]], []

    def read(at):
        reads.append(at)
        return rows[cuts[at] : cuts[at + 1]]

    frame = dd.from_map(read, range(len(cuts) - 1), meta=rows[:0])
    model = manifit.compare(frame, "y", models=["linear"]).model
    expected = LinearRegression().fit(rows[[*"abc"]], rows["y"])
    assert_allclose(model[-1].coef_, expected.coef_)
    assert len(reads) == passes * frame.npartitions
    assert not manifit.check(model, frame).flagged
    assert len(reads) == 2 * passes * frame.npartitions


@pytest.mark.parametrize("y", [lambda y: dd.from_pandas(y, 5), lambda y: da.from_array(y, 70)])
def test_a_small_dask_frame_and_its_target_may_be_cut_differently(y):
    rows, target = TABLE.to_pandas()[:600], TABLE.to_pandas()["a"][:600] + NOISE[:600]
    model = manifit.compare(dd.from_pandas(rows, 2), y(target.rename("y")), models=["linear"]).model
    assert_allclose(model[-1].coef_, LinearRegression().fit(rows, target).coef_)


def test_a_frame_with_no_rows_is_refused():
    rows = TABLE.to_pandas()[:100]
    for frame in (rows, dd.from_pandas(rows, 2)):
        with pytest.raises(manifit.InputError, match="rows"):
            manifit.compare(frame[frame["a"] > 99], "b")


def test_a_network_gains_from_all_the_rows():
    y = np.sin(2 * X[:, 0]) * X[:, 1] + NOISE / 2
    found = manifit.compare(folder(TABLE.with_columns(y=y)), "y", models=["mlp"])
    assert found.trials[0].score > found._scaled.sample_scores["mlp"]
    assert found.model[-1].anneal  # A clone is fitted as the sample's network was.


@pytest.mark.parametrize(("room", "words"), [(400_000, "% of the other rows"), (0, "no memory")])
def test_trees_take_as_many_rows_as_the_memory_holds(room, words, monkeypatch):
    monkeypatch.setattr(scaling, "memory_left", lambda: scaling._READING_BYTES + room)
    found = manifit.compare(folder(TABLE.with_columns(y=X[:, 0] * X[:, 1])), "y", models=["trees"])
    assert words in " ".join(found.findings)
    assert found.trials[0].score > 0.9


@pytest.mark.parametrize(("originals", "is_numbered"), [(1000, False), (6000, True)])
def test_many_copies_and_numbered_copies_are_held_out_together(originals, is_numbered):
    order = np.random.default_rng(0).permutation(ROWS)
    rows = TABLE.with_columns(y=NOISE)[order % originals]
    rows = rows.with_columns(ticket=7 * order) if is_numbered else rows
    problem = manifit.compare(folder(rows), "y", models=["ridge"])._inputs.problem
    train, test = (problem.table.frame[own]["a"] for own in problem.plan.splits[0])
    assert not {*train} & {*test}


def test_a_file_for_each_day_with_the_day_as_text_and_no_target_yet_in_the_last():
    Path("days").mkdir()
    for day, rows in enumerate(TABLE.with_columns(y=NOISE).iter_slices(1200), 1):
        y = pl.col("y") if day < 18 else pl.lit(None, pl.Float64)
        rows.with_columns(day=pl.lit(f"{day:02}/03/2020"), y=y).write_parquet(f"days/{day}.parquet")
    found = manifit.compare("days", "y", models=["ridge"], time="day")
    assert {*held_out_rows(found) // 1200 + 1} == {17}


def test_a_class_that_only_held_out_rows_have_is_named():
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0] + NOISE, [-1, 1])].astype(object)
    y[-200:] = "a new one"
    rows = TABLE.with_columns(y=pl.Series(y.tolist()), day=np.arange(ROWS) // 100)
    found = manifit.compare(folder(rows), "y", models=["trees"], time="day")
    assert found.model.classes_.tolist() == ["a", "b", "c"]
    assert 'Only held-out rows have the classes "a new one"' in found.findings[1]


def test_an_empty_column_in_one_file_does_not_turn_the_others_into_text():
    cells = [pl.Series([1]), pl.Series([None], dtype=pl.String), pl.Series([0.5])]
    joined = joined_frames([own.to_frame("x") for own in cells])
    assert joined["x"].to_list() == [1, None, 0.5]


def test_no_scored_row_is_fitted_when_the_files_differ_in_type(monkeypatch):
    rows, fitted = TABLE.with_columns(floor=SHOPS % 30, y=NOISE), []
    folder(rows)
    rows[:5000].cast({"floor": pl.String}).write_parquet("rows/part0.parquet")
    batch_of = training_rows._batch

    def watched(part, *others):
        batch = batch_of(part, *others)
        fitted.extend(part.numbers[batch.sample_weight > 0])
        return batch

    monkeypatch.setattr(training_rows, "_batch", watched)
    scored = held_out_rows(manifit.compare("rows", "y", models=["ridge"]))
    assert len(scored) == pytest.approx(SAMPLE / 2, rel=0.2)
    assert len({*fitted}) > 0.9 * ROWS
    assert not {*fitted} & {*scored}
