"""Trees on rows that come in batches: from files, and from Dask with no client."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

import manifit
from manifit import BoostedTreesClassifier, BoostedTreesRegressor, InputError
from manifit._core import sources
from manifit._table.read import parquet_parts
from manifit._trees import base
from manifit._trees.batched import survey
from manifit._trees.batched.batches import Batch, Batches
from manifit._trees.categories import STAGES, staged_sums, staged_tables
from manifit._trees.encoder import TreeEncoder
from tests.oracles import R

QUICK = {"random_state": 0, "n_bags": 1, "max_iter": 60, "learning_rate": 0.2}
EXHAUSTIVE = QUICK | {"subsample": 1, "max_features": 1, "early_stopping": False, "max_iter": 5}
X = R(9000, 5)
SCORE = X[:, 0] * X[:, 1] + X[:, 2] + R(9000, seed=1) / 2
WEIGHT = np.arange(9000) % 3.0


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", 1500)
    monkeypatch.setattr(parquet_parts, "_PART_VALUES", 1)
    monkeypatch.setattr(sources, "_LARGE_FILE", 0)
    monkeypatch.setattr(sources, "_MAX_ROWS", 2001)


def mapped(values, folder):
    np.save(folder / "X.npy", values)
    return np.load(folder / "X.npy", mmap_mode="r")


def in_parts(*columns, size=1000, **options):
    parts = [tuple(own[at : at + size] for own in columns) for at in range(0, len(X), size)]
    return Batches(Batch, parts, **options)


@pytest.mark.parametrize(
    ("model", "y", "options"),
    [
        (BoostedTreesRegressor(), SCORE, {"offset": X[:, 3]}),
        (BoostedTreesRegressor(monotonic_cst=[0, 0, -1, 0, 0]), SCORE, {}),
        (BoostedTreesRegressor(loss="tweedie"), SCORE.clip(0), {"offset": X[:, 3] / 4}),
        (BoostedTreesClassifier(class_weight="balanced"), SCORE > 1, {}),
        (BoostedTreesClassifier(class_weight={1: 0}), np.digitize(SCORE, [0, 2]), {}),
    ],
)
def test_with_nothing_left_to_chance_the_model_is_that_in_memory(
    model, y, options, tmp_path, monkeypatch
):
    monkeypatch.setattr(base, "_RANDOMNESS", 0.0)
    rows, model = X.round().clip(-2, 2), clone(model).set_params(**EXHAUSTIVE, max_depth=3)
    found = clone(model).fit(mapped(rows, tmp_path), y, WEIGHT, **options)
    expected = clone(model).fit(rows, y, WEIGHT, **options)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    np.testing.assert_allclose(*(getattr(m, method)(rows) for m in (found, expected)), atol=3e-3)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "gamma"])
def test_each_loss_stops_early_and_is_as_good_as_in_memory(loss):
    y = np.exp(SCORE / 3)
    model = BoostedTreesRegressor(loss=loss, quantile=0.8, **QUICK, n_iter_no_change=10)
    model.set_params(max_iter=500, n_bags=2)
    found = clone(model).fit(da.from_array(X[:6000], (1700, 3)), da.from_array(y[:6000], 999))
    expected = model.fit(X[:6000], y[:6000])
    errors = [np.abs(m.predict(X[6000:]) - y[6000:]).mean() for m in (found, expected)]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)
    assert 10 < found.n_iter_ < 400


def test_a_wild_target_is_clipped_though_the_sample_misses_it():
    y = np.where(np.arange(9000) == 4321, 1e30, SCORE)
    assert BoostedTreesRegressor(**QUICK).fit(in_parts(X, y), None).score(X, SCORE) > 0.75


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    shop, region = rng.integers(900, size=9000), rng.choice(["north", "south", "a=b c"], 9000)
    score = 2 * R(900, seed=2)[shop] + X[:, 0] + (region == "north") + R(9000, seed=3) / 2
    x, names = np.where(X[:, 1] > 1.5, np.nan, X[:, 0]), [f"s{k}" for k in shop]
    frame = pd.DataFrame({"shop": names, "region": region, "x": x})
    return frame.assign(y=np.array([*"abc"])[np.digitize(score, [-1, 1])], w=1 + WEIGHT)


def test_a_folder_that_is_sorted_by_its_class_teaches_as_much_as_the_frame(shops, tmp_path):
    train, test = shops[:7000].sort_values("y"), shops[7000:]
    train.to_parquet(tmp_path / "rows", partition_cols=["y", "region"])
    (tmp_path / "rows" / "_SUCCESS").touch()
    model = BoostedTreesClassifier(**QUICK, types={"shop": "category"})
    found = clone(model).fit(tmp_path / "rows", "y", "w")
    expected = model.fit(train[["shop", "region", "x"]], train.y, train.w)
    assert sorted(found.feature_names_in_) == ["region", "shop", "x"]
    levels = {own.name: {*getattr(own, "levels", ())} for own in found._encoders}
    assert levels["shop"] == {*train.shop}
    test = test[test.shop.isin(train.shop)]
    losses = [log_loss(test.y, m.predict_proba(test)) for m in (found, expected)]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)
    manifit.save(found, tmp_path / "model")
    test.to_parquet(tmp_path / "new.parquet")
    by_path = manifit.load(tmp_path / "model").predict(tmp_path / "new.parquet")
    np.testing.assert_array_equal(by_path, found.predict(test))


def test_a_dask_frame_may_have_empty_partitions_and_predicts_lazily(shops):
    frame = dd.from_pandas(shops.assign(at=range(9000)), npartitions=6)
    frame = frame[(frame["at"] < 3000) | (frame["at"] >= 4600)].drop(columns=["at", "w"])
    model = BoostedTreesClassifier(**QUICK).fit(frame.drop(columns="y"), frame.y)
    lazy = model.predict_proba(frame)
    np.testing.assert_array_equal(lazy.compute(), model.predict_proba(frame.compute()))
    np.testing.assert_array_equal(clone(model).fit(frame, "y")._values, model._values)


def test_a_levels_mean_sees_only_the_earlier_stages():
    rng = np.random.default_rng(0)
    codes, stages, y = rng.integers(5, size=300), rng.integers(STAGES + 1, size=300), R(300, 1)
    weight = rng.random(300)
    halves = (slice(100), slice(100, None))
    sums = sum(staged_sums(codes[at], 4, y[at], weight[at], stages[at]) for at in halves)
    (table, means), prior = staged_tables(sums), np.average(y[:, 0], weights=weight)
    for stage, level in np.ndindex(STAGES + 2, 5):
        own = weight * (codes == level) * (stages < stage) * (level < 4)  # 4 is no known level.
        found = means[stage, level, 0] if stage <= STAGES else table[level, 0]
        assert found == pytest.approx((own @ y[:, 0] + 2 * prior) / (own.sum() + 2), abs=1e-6)


@pytest.mark.parametrize("sample_rows", [1500, 9000])
def test_marked_rows_stop_the_trees_and_never_train(sample_rows, monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", sample_rows)
    frame = pl.DataFrame({"x": X[:, 0], "kind": ["a", "b"] * 4400 + ["new"] * 200})
    encoder, late = TreeEncoder().fit(frame[:500]), np.arange(9000) >= 7000
    y, parts = X[:, 0] + 3 * late, (np.ones(9000), np.zeros(9000), late)
    model = BoostedTreesRegressor(**QUICK, early_stopping=False)
    model.fit(in_parts(frame, y, *parts, encoders=encoder._encoders), None)
    inputs = encoder.transform(frame[:8000])
    errors = (model.predict(inputs) - y[:8000])[7000:]
    assert not model._encoders
    assert model.validation_loss_curve_[-1] == pytest.approx(9, rel=0.05)
    assert np.mean(errors**2) == pytest.approx(model.validation_loss_curve_.min(), rel=0.03)


def test_a_few_rows_are_fitted_as_in_memory():
    model = BoostedTreesRegressor(random_state=0, max_iter=20)
    found = clone(model).fit(da.from_array(X, 2000), SCORE, np.arange(9000) < 900)
    np.testing.assert_array_equal(found.predict(X), model.fit(X[:900], SCORE[:900]).predict(X))


def test_a_fit_keeps_a_byte_for_each_cell_and_a_few_numbers_for_each_row(tmp_path):
    rows = mapped(R(200_000, 16), tmp_path)
    y, model = rows[:, 0] > 0, BoostedTreesClassifier(max_iter=2, max_depth=3, n_jobs=1)
    model.fit(rows[:5000], y[:5000])
    tracemalloc.start()
    model.fit(rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (16 + 36) * len(rows)


def test_bad_input_is_named(tmp_path):
    model, spoilt = BoostedTreesRegressor(**QUICK), np.where(X[4321, 1] == X, np.inf, X)
    pl.DataFrame({"size": X[:, 0], "cost": SCORE}).write_parquet(one := tmp_path / "1.parquet")
    pl.DataFrame({"cost": SCORE}).write_parquet(tmp_path / "2.parquet")
    (tmp_path / "empty").mkdir()
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    for arguments, message in [
        ((mapped(spoilt, tmp_path), SCORE), "infinity at row 4321, column 1"),
        *(
            ((in_parts(pl.DataFrame({"size": own}), SCORE), None), f'"size", row {at} ')
            for at in range(4321, 4333)  # The sample has some of these rows.
            for own in [np.where(np.arange(9000) == at, np.inf, X[:, 0])]
        ),
        ((one, "cots"), "cost"),
        ((one, SCORE[1:]), "9,000 rows but y has 8,999"),
        ((one, "cost", np.zeros(9000)), "every sample_weight is zero"),
        ((tmp_path, "cost"), 'only one of 1.parquet and 2.parquet has "size"'),
        ((tmp_path / "empty", "cost"), "no Parquet file"),
        ((tmp_path / "absent", "cost"), "absent"),
        ((tmp_path / "rows.csv", "b"), "not a Parquet file"),
        ((da.from_array(X), "cost"), "X is a matrix"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(*arguments)
