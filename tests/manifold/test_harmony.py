"""Harmony, against rows whose places without their batches are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import manifit
from benchmarks.batches import CELLS, components_of, purity, thinned_into_batches
from manifit import Harmony, InputError
from manifit._manifold.harmony import solver
from manifit._manifold.harmony.correction import Effects, corrections, memberships
from tests.oracles import R

CENTRES = np.array([[0, 0], [9, 0], [1, 10], [12, 13]])
SHIFTS = np.array([[0, 0], [3, -2], [-2, 2.5]])


def blobs(rows=900, seed=0, kinds=(0, 1, 2, 3)):
    X, kind = make_blobs(rows, centers=CENTRES[[*kinds]], random_state=seed)
    return X + 50, np.array(kinds)[kind]


def error(found, truth):
    """The root mean square error of each coordinate, apart from a shift of all the rows."""
    return np.sqrt((found - truth).var(axis=0).mean())


def corrected(X, batch, **options):
    return Harmony(random_state=0, **options).fit_transform(X, batch=batch)


@pytest.fixture(scope="module")
def atlas():
    """A fit to three kinds in three batches; its rows and batches; and how it moved the truth."""
    truth, _ = blobs(kinds=(0, 1, 2))
    batch = np.arange(len(truth)) % 3
    X = truth + SHIFTS[batch]
    model = Harmony(random_state=0).fit(X, batch=batch)
    return model, X, batch, (model.transform(X, batch=batch) - truth).mean(axis=0)


@pytest.mark.parametrize(("columns", "clusters"), [(1, 1), (50, 100), (70, 64)])
def test_the_kernel_and_the_products_match_the_formula(columns, clusters):
    X, centres = R(40, columns).astype(np.float32), R(clusters, columns, seed=1)
    effects = Effects(R(clusters, columns, seed=2), R(clusters, seed=3))
    squares = np.square(X[:, None] - centres - effects.offsets).sum(axis=2)
    weights = softmax(effects.log_priors - squares / 7, axis=1)
    found = corrections(X, effects, centres, 7.0)
    np.testing.assert_allclose(found, weights @ effects.offsets, atol=1e-4)
    np.testing.assert_allclose(memberships(X, effects, centres, 7.0)[0].T, weights, atol=1e-5)


@pytest.mark.parametrize("size", [0, 1, 4, 100])
def test_removes_shifts_of_any_size_from_two_columns(size):
    truth, _ = blobs()
    batch = np.arange(len(truth)) % 3
    assert error(corrected(truth + size * SHIFTS[batch], batch), truth) < 0.3


@pytest.mark.parametrize(("scale", "origin"), [(1e-30, 0), (1e20, 0), (1, 1e9)])
def test_takes_any_units(scale, origin):
    truth, _ = blobs()
    batch = np.arange(len(truth)) % 3
    assert error(corrected((truth + SHIFTS[batch]) * scale + origin, batch) / scale, truth) < 0.3


def test_removes_effects_that_differ_by_kind():
    truth, kind = make_blobs(900, n_features=10, centers=4, random_state=0)
    batch = np.arange(900) % 3
    effects = R(3, 1, 10) + 0.6 * R(3, 4, 10, seed=1)
    found = corrected(truth + effects[batch, kind], batch)
    assert error(found, truth + effects.mean(axis=0)[kind]) < 0.3


def test_corrects_a_real_table_with_one_hot_columns():
    iris = load_iris()
    truth = np.c_[StandardScaler().fit_transform(iris.data), np.eye(2)[np.arange(150) // 3 % 2]]
    batch = np.arange(150) % 3
    assert error(corrected(truth + 2 * R(3, 6)[batch], batch), truth) < 0.2


def test_unequal_shares_of_the_kinds_are_no_effect():
    truth, kind = blobs(1500)
    batch = (np.random.default_rng(0).random(1500) < np.array([0.1, 0.3, 0.7, 0.9])[kind]) * 1
    assert error(corrected(truth + SHIFTS[batch], batch), truth) < 0.3


@pytest.mark.parametrize("own", range(4))
def test_a_kind_that_one_batch_has_stays_apart(own):
    truth, kind = blobs()
    batch = np.where(kind == own, 1, np.arange(len(truth)) % 3)
    assert error(corrected(truth + SHIFTS[batch], batch), truth) < 0.3


@pytest.mark.skipif(not CELLS.is_dir(), reason="the real cells are not here")
def test_a_type_of_cell_that_one_batch_has_stays_apart():
    cells = pytest.importorskip("anndata").read_h5ad(CELLS / "sorted.h5ad")
    cells = cells[:, np.sort(np.argsort(-np.ravel(cells.X.sum(axis=0)))[:1500])]  # to be quick
    counts, batch = thinned_into_batches(cells.X)
    X, kinds = components_of(counts), cells.obs["celltype"].to_numpy(str)
    for kind in ("CD14+ Monocyte", "CD56+ NK"):
        kept = (kinds != kind) | (batch == 0)
        model = Harmony(random_state=0)
        assert purity(model.fit_transform(X[kept], batch=batch[kept]), kinds[kept] == kind) > 0.8
        assert model.mixing_before_ < 0.2 < 0.8 < model.mixing_
        old = (kinds != kind) & (batch != 0)
        model.fit(X[old], batch=batch[old])
        assert purity(model.transform(X[kept], batch=batch[kept]), kinds[kept] == kind) > 0.8


def test_says_how_well_the_batches_mixed(atlas, tmp_path):
    model = atlas[0]
    assert model.mixing_before_ < 0.1 < 0.9 < model.mixing_
    assert model.converged_
    manifit.save(model, tmp_path / "model")
    assert "3 batches, whose mixing went from 0.0" in str(manifit.describe(tmp_path / "model"))


def test_many_batches_in_two_heaps_are_not_called_mixed():
    batch = np.arange(1000) % 20
    assert (
        Harmony(random_state=0)
        .fit(R(1000, 3) + 9 * (batch[:, None] % 2), batch=batch)
        .mixing_before_
        < 0.6
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fitted_row_gets_the_same_bits_in_any_company(dtype, tmp_path):
    X, batch = R(500, 30).astype(dtype), np.arange(500) % 3
    model = Harmony(random_state=0)
    whole = model.fit_transform(X, batch=batch)
    manifit.save(model, tmp_path / "model")
    assert whole.dtype == dtype
    for copy in (model, manifit.load(tmp_path / "model")):
        for rows in (slice(None), slice(7, 8), slice(None, None, -7)):
            np.testing.assert_array_equal(copy.transform(X[rows], batch=batch[rows]), whole[rows])
        np.testing.assert_array_equal(copy.transform(X + 1), model.transform(X + 1))


def test_the_same_bits_on_any_number_of_threads():
    X, batch = R(14_000, 20), np.arange(14_000) % 2
    one, three = (corrected(X, batch, n_jobs=n, epsilon_harmony=1) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize(
    ("rows", "kinds", "shift", "limit"),
    [
        (300, (0, 1, 2), [30, -8], 0.3),
        (300, (0, 2), [7, 7], 0.3),
        (200, (1,), [2, 2], 0.3),
        (12, (0, 1, 2), [2, 2], 0.8),
        (400, (0, 1, 2, 3), [2, 2], 0.3),  # The atlas lacks the last kind.
        (300, (3, 3, 3, 0), [2, 2], 0.4),
    ],
)
def test_a_new_batch_is_laid_over_the_fitted_ones(atlas, rows, kinds, shift, limit):
    model, *_, moved = atlas
    truth, _ = blobs(rows, 1, kinds)
    found = model.transform(truth + shift)
    assert np.sqrt(np.square(found - moved - truth).mean()) < limit
    np.testing.assert_array_equal(found, model.transform(truth + shift, batch=["new"] * rows))


@pytest.mark.parametrize("rows", [1, 5, 200])
def test_a_new_batch_of_only_a_new_kind_stays_where_it_is(atlas, rows):
    X, _ = blobs(rows, 1, (3,))
    np.testing.assert_allclose(atlas[0].transform(X), X, atol=0.1)


def test_each_new_batch_is_corrected_by_itself(atlas):
    model, X, *_ = atlas
    together = model.transform(X[:300] + 1, batch=["a", "b", 0] * 100)
    np.testing.assert_array_equal(together[1::3], model.transform(X[1:300:3] + 1))


@pytest.mark.parametrize(
    "batch",
    [
        ["0", "1", "2"],
        ["0.0", 1.0, np.int8(2)],
        pd.Series([0, 1, 2], dtype="Int64", index=[5, 3, 1]),
        pd.Categorical(["0", "1", "2"]),
        pl.Series([0.0, 1.0, 2.0]),
        pl.DataFrame({"site": [0, 1, 2]}),
    ],
)
def test_labels_match_however_they_were_read(atlas, batch):
    model, X, *_ = atlas
    expected = model.transform(X[:3], batch=[0, 1, 2])
    np.testing.assert_array_equal(model.transform(X[:3], batch=batch), expected)


@pytest.mark.parametrize("column", [list, pd.Series, pl.Series, lambda v: pd.array(v, "Int64")])
def test_missing_labels_make_a_batch(atlas, column):
    X, batch = atlas[1], column([None, 1, 2] * 300)
    model = Harmony(random_state=0).fit(X, batch=batch)
    assert model.batches_.tolist() == ["", "1", "2"]
    assert model.mixing_ > 0.9
    expected = model.transform(X, batch=batch)[:1]
    np.testing.assert_array_equal(model.transform(X[:1], batch=[np.nan]), expected)


@pytest.mark.parametrize("batch", [None, ["a"] * 900])
def test_one_batch_is_unchanged_and_takes_new_ones(batch):
    X, _ = blobs()
    model = Harmony(random_state=0)
    np.testing.assert_array_equal(model.fit_transform(X, batch=batch), X)
    assert np.abs(model.transform(X + 5, batch=["b"] * 900) - X).mean() < 0.2


def test_a_batch_of_one_row_and_an_outlier_harm_no_other(atlas):
    model, X, batch, _ = atlas
    extra = np.array([[53.0, 53.0], [1e6, 0]])
    found = corrected(np.r_[X, extra], [*batch, 7, 0])
    np.testing.assert_array_equal(found[-2], extra[0])
    assert error(found[:-2], model.transform(X, batch=batch)) < 0.2


def test_hundreds_of_batches():
    truth, _ = make_blobs(4000, n_features=5, centers=4, random_state=0)
    batch = np.arange(4000) % 200
    assert error(corrected(truth + 2 * R(200, 5)[batch], batch), truth) < 0.45


@pytest.mark.parametrize("X", [np.ones((20, 3)), np.eye(3)[np.arange(200) % 3], R(3, 1)])
def test_degenerate_rows_stay_as_they_are(X):
    np.testing.assert_allclose(corrected(X, np.arange(len(X)) % 2), X, atol=1e-3)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (range(100), "100 levels for 100 rows"),
        (np.arange(100).clip(10), "90 levels for 100 rows"),
        ([0, 1], "100 rows but batch has 2"),
        ("site", "a label for each row"),
        (np.zeros((100, 2)), "one column"),
    ],
)
def test_refuses_batches_that_cannot_be_used(batch, message):
    with pytest.raises(InputError, match=message):
        corrected(R(100, 3), batch)


def test_refuses_sparse_rows_and_batches_in_the_place_of_y():
    with pytest.raises(InputError, match="PCA first"):
        corrected(sparse.csr_array(R(10, 3)), [0, 1] * 5)
    with pytest.raises(InputError, match="pass them as batch="):
        Harmony().fit_transform(R(10, 3), ["a", "b"] * 5)
    with pytest.warns(UserWarning, match="pass them as batch="):
        Harmony().fit_transform(R(10, 3), [0, 1] * 5)


def test_warns_if_it_stops_early(atlas):
    with pytest.warns(ConvergenceWarning, match="raise max_iter_harmony"):
        corrected(*atlas[1:3], max_iter_harmony=1, epsilon_harmony=0)


def test_a_pipeline_passes_the_batches_and_keeps_the_names(atlas):
    _, X, batch, _ = atlas
    pipeline = make_pipeline(StandardScaler(), Harmony(random_state=0))
    frame = pl.DataFrame(X, schema=["a", "b"])
    found = pipeline.set_output(transform="polars").fit_transform(frame, harmony__batch=batch)
    assert found.columns == ["a", "b"]
    assert pipeline[-1].mixing_ > 0.9


def test_an_interrupted_fit_leaves_the_last_one_whole(atlas, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model, X, batch, _ = atlas
    expected = model.transform(X, batch=batch)
    monkeypatch.setattr(solver, "_step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(2 * X, batch=batch % 2)
    np.testing.assert_array_equal(model.transform(X, batch=batch), expected)
