"""Dask input, on a cluster of real processes and on the threaded scheduler."""

import json
import os
import pickle
import signal
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info

import manifit
from manifit import InputError
from manifit._core import sources
from manifit._rows import partitions
from manifit._runtime.threads import thread_count
from tests.commands import run
from tests.conftest import LOCAL
from tests.oracles import R
from tests.test_estimators import EXPECTED, every_estimator, problem, seeded

X = R(3000, 6) * [1, 10, 0.1, 1, 1, 1] + [0, 100, 0, 0, 0, 5]
SCORE = X @ [1, 0.1, 5, 0, -1, 0] - 10 + R(3000, seed=1)
LABELS = np.array(["low", "mid", "top"])[np.digitize(SCORE, [-1, 1])]
WEIGHT = np.random.default_rng(0).integers(0, 3, 3000).astype(float)
MODELS = [
    manifit.LinearRegression(),
    manifit.LinearRegression(positive=True, fit_intercept=False),
    manifit.Ridge(30),
    manifit.Lasso(0.05),
    manifit.ElasticNet(0.05),
    manifit.LogisticRegression(class_weight="balanced"),
    manifit.LogisticRegression(None),
    manifit.LogisticRegression("l1", C=0.02, tol=1e-9),
    manifit.LogisticRegression(firth=True),
]


def blocks(values, size=700):
    return da.from_array(values, chunks=(size, *[4] * (values.ndim - 1)))


def target_for(model):
    return LABELS if is_classifier(model) else SCORE


def assert_same_fit(found, expected, atol=1e-7):
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=atol)
    np.testing.assert_allclose(found.intercept_, expected.intercept_, atol=100 * atol)
    assert found.certificate_.converged


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_cluster_gives_the_answer_of_memory(model, client):
    y = target_for(model)
    found = clone(model).fit(blocks(X), blocks(y), blocks(WEIGHT))
    assert_same_fit(found, clone(model).fit(X, y, WEIGHT), 1e-5)


def test_summaries_paths_and_pca_match():
    for model in MODELS[0], MODELS[6]:
        found, expected = (clone(model).fit(A, target_for(model)).summary() for A in (blocks(X), X))
        np.testing.assert_allclose(found.std_err, expected.std_err, rtol=1e-6)
        assert found.aic == pytest.approx(expected.aic)
    found, expected = (manifit.lasso_path(A, SCORE, n_alphas=5)[1] for A in (blocks(X), X))
    np.testing.assert_allclose(found, expected, atol=1e-7)
    found, expected = (manifit.PCA(3).fit(A) for A in (blocks(X), X))
    np.testing.assert_allclose(found.components_, expected.components_, atol=1e-9)


def test_ill_conditioned_columns_take_the_blocked_qr(client):
    powers = np.vander(np.linspace(1, 2, 3000), 9)[:, :-1]
    y = powers.sum(axis=1) + 1
    found = manifit.LinearRegression().fit(blocks(powers), blocks(y))
    np.testing.assert_allclose(found.coef_, manifit.LinearRegression().fit(powers, y).coef_, 1e-9)


def test_many_classes_and_columns_sample_their_curvature_across_partitions():
    wide = R(4000, 120)
    y = np.sort((wide[:, :8] + R(4000, 8, seed=1)).argmax(axis=1))
    found = manifit.LogisticRegression(tol=1e-10).fit(da.from_array(wide, (500, -1)), y)
    assert_same_fit(found, manifit.LogisticRegression(tol=1e-10).fit(wide, y), 1e-4)


def test_sparse_blocks_and_wide_data():
    thin = sparse.random_array((600, 30), density=0.1, rng=0, format="csr")
    parts = da.from_array(thin.toarray(), (200, -1)).map_blocks(sparse.csr_matrix)
    assert_same_fit(manifit.Ridge().fit(parts, R(600)), manifit.Ridge().fit(thin, R(600)))
    wide = R(20, 50)
    assert_same_fit(manifit.Ridge().fit(blocks(wide, 7), R(20)), manifit.Ridge().fit(wide, R(20)))


def test_frames_with_names_and_an_empty_partition(client):
    table = pd.DataFrame(X, columns=[*"abcdef"]).assign(label=LABELS)
    frame = dd.from_pandas(table.reset_index(), npartitions=5).query("index >= 600")
    features, kept = frame[[*"abcdef"]], table[600:]
    found = manifit.LogisticRegression().fit(features, frame["label"])
    expected = manifit.LogisticRegression().fit(kept[[*"abcdef"]], kept["label"])
    assert_same_fit(found, expected)
    assert found.feature_names_in_.tolist() == [*"abcdef"]
    answers = found.predict(features)
    assert isinstance(answers, da.Array)
    assert answers.compute().tolist() == expected.predict(kept[[*"abcdef"]]).tolist()
    assert found.score(features, frame["label"]) == expected.score(kept[[*"abcdef"]], kept["label"])
    steps = make_pipeline(manifit.PCA(4), manifit.LogisticRegression())
    assert_same_fit(
        clone(steps).fit(features, frame["label"])[1],
        steps.fit(kept[[*"abcdef"]], kept["label"])[1],
    )


def refuse(*args, **options):
    raise AssertionError("this was meant to be lazy")


@every_estimator
@pytest.mark.filterwarnings(EXPECTED)
def test_every_model_answers_lazily(kind):
    model = seeded(kind)
    model.fit(*problem(model))
    new, tried = R(50, 4, seed=5), 0
    for name in ("predict", "predict_proba", "decision_function", "transform", "novelty"):
        if hasattr(model, name):
            with dask.config.set(scheduler=refuse):
                lazy = getattr(model, name)(da.from_array(new, (20, 3)))
            expected, tried = getattr(model, name)(new), tried + 1
            assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(lazy.compute(), expected, atol=1e-5)
    assert tried


def test_lazy_answers_outlive_a_refit_and_take_raw_frames(client):
    table = pd.DataFrame({"size": SCORE, "kind": LABELS})
    model = make_pipeline(manifit.TableEncoder(), manifit.Ridge()).fit(table, X[:, 0])
    lazy, expected = model.predict(dd.from_pandas(table, npartitions=3)), model.predict(table)
    model.fit(table, -X[:, 0])
    np.testing.assert_allclose(lazy.compute(), expected)


def test_other_models_bring_the_rows_here():
    found = manifit.SVC().fit(blocks(X[:300]), blocks(LABELS[:300]))
    assert (found.support_ == manifit.SVC().fit(X[:300], LABELS[:300]).support_).all()
    with pytest.raises(InputError, match="take a sample"):
        manifit.TSNE().fit(da.zeros((10**9, 10**4), chunks=(10**8, -1)))


def test_a_worker_killed_in_mid_fit_changes_nothing(client, monkeypatch):
    expected = manifit.LogisticRegression().fit(blocks(X), blocks(LABELS))
    reduce, passes = partitions.PartitionedRows.reduce, []

    def kill_at_the_fifth_pass(rows, *args, **options):
        if len(passes) == 4:
            holder = next(worker for worker, keys in client.has_what().items() if keys)
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
        passes.append(1)
        return reduce(rows, *args, **options)

    monkeypatch.setattr(partitions.PartitionedRows, "reduce", kill_at_the_fifth_pass)
    found = manifit.LogisticRegression().fit(blocks(X), blocks(LABELS))
    assert len(passes) > 5
    np.testing.assert_array_equal(found.coef_, expected.coef_)
    client.wait_for_workers(2)


def threads_in_a_task(block):
    blas = (pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
    return {thread_count(), *blas}


def test_a_task_takes_one_thread():
    rows = sources.plain_rows(blocks(X), None)
    assert rows.reduce(threads_in_a_task, combine=set.union) == {1}


@pytest.mark.parametrize("model", [MODELS[0], *MODELS[2:4], MODELS[5]], ids=repr)
def test_no_pass_sends_a_value_for_each_row(model, monkeypatch):
    import cloudpickle

    reduce, sizes = partitions.PartitionedRows.reduce, []

    def measured(rows, *args, **options):
        result = reduce(rows, *args, **options)
        sizes.append(len(cloudpickle.dumps(args)) + len(pickle.dumps(result)))
        assert not {"y", "weight", "whole"} & vars(rows).keys()
        return result

    monkeypatch.setattr(partitions.PartitionedRows, "reduce", measured)
    clone(model).fit(blocks(X), blocks(target_for(model)))
    assert max(sizes) < 8000


def test_targets_in_other_blocks_are_cut_as_the_rows_are():
    found = manifit.Ridge().fit(blocks(X), blocks(SCORE, 500))
    np.testing.assert_allclose(found.coef_, manifit.Ridge().fit(X, SCORE).coef_, rtol=1e-8)


def test_bad_blocks_are_named():
    def uncounted(vector):
        return vector[vector < np.inf]

    model, gap = manifit.Ridge(), X.copy()
    gap[2345, 3] = np.nan
    for data, message in (
        ((blocks(X), uncounted(blocks(SCORE, 500))), "do not line up: X has 5 and y has 6"),
        ((blocks(X), uncounted(blocks(SCORE, 600))), "block 0 has 700 rows of X and 600 of y"),
        ((blocks(X), SCORE[1:]), "3,000 rows but y has 2,999"),
        ((blocks(X), blocks(SCORE[:2100])), "3,000 rows but y has 2,100"),
        ((blocks(gap), SCORE), "NaN at row 2345, column 3"),
        ((blocks(X), gap[:, 3]), "y has NaN at row 2345"),
        ((blocks(X), SCORE, 0 * SCORE), "every sample_weight is zero"),
        ((blocks(X[:0]), SCORE[:0]), "no rows"),
        ((blocks(SCORE), SCORE), "two dimensions"),
    ):
        with pytest.raises(InputError, match=message):
            model.fit(*data)
    with pytest.raises(InputError, match="features"):
        model.fit(X, SCORE).predict(blocks(X[:, :5]))


def test_compare_spreads_its_folds(client):
    options = {"models": ["logistic", "perceptron"]}
    with dask.config.set(scheduler="threads"):
        workers = client.run(lambda dask_worker: dask_worker.state.executed_count)
        found = manifit.compare(X[:600], LABELS[:600], **options)
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(after[worker] > count for worker, count in workers.items())
    short = manifit.compare(X, LABELS, models=["logistic", "mlp"], budget=0.01)
    assert "budget" in short.skipped["mlp"]
    client.close()
    for ours, local in zip(
        found.trials, manifit.compare(X[:600], LABELS[:600], **options).trials, strict=True
    ):
        np.testing.assert_allclose(ours.scores, local.scores)


def test_the_command_line_takes_a_scheduler(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X[:200]).add_prefix("x").assign(y=SCORE[:200]).to_csv("t.csv", index=False)
    line = ["fit", "t.csv", "--target", "y", "--model", "ridge", "--json", "--scheduler"]
    result = run(*line, cluster.scheduler_address)
    assert json.loads(result.stdout)["best"] == "ridge"
    monkeypatch.setattr("manifit._rows.cluster._CONNECT_SECONDS", 0.3)
    with LocalCluster(n_workers=0, **LOCAL) as empty:
        address = empty.scheduler_address
        assert "dask worker" in run(*line, address, status=2).stderr
    result = run(*line, address, status=2)
    assert (result.exit_code, "no Dask scheduler answers" in result.stderr) == (2, True)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "manifit[dask]" in run(*line, address, status=2).stderr


def shuffled_frames():
    frame = pd.DataFrame({"a": R(400), "key": np.arange(400) % 40})
    parts = dd.from_pandas(frame.assign(y=3 * frame.a, w=np.exp(frame.a)), npartitions=8)
    keys = dd.from_pandas(pd.DataFrame({"key": range(40)}), npartitions=8)
    # Older releases of Dask guess other divisions for X than for y, which manifit refuses.
    indexed = parts.set_index("key", divisions=[0, 10, 20, 30, 39])
    return {"set_index": indexed, "merge": parts.merge(keys, on="key")}


@pytest.mark.parametrize("how", ["set_index", "merge"])
@pytest.mark.parametrize("clustered", [False, True])
def test_x_and_y_of_a_shuffled_frame_stay_in_line(how, clustered, request):
    if clustered:
        request.getfixturevalue("client")
    frame = shuffled_frames()[how]
    own, y = frame[["a"]], frame.y
    model = manifit.LinearRegression().fit(own, y, frame.w)
    assert model.coef_ == pytest.approx([3])
    assert model.score(own, y) == pytest.approx(1)
    assert manifit.RidgeCV([1e-9]).fit(own, y).coef_ == pytest.approx([3])
    with pytest.warns(UserWarning, match="read almost exactly"):
        assert manifit.compare(own, y, models=["linear"]).trials[0].score == pytest.approx(1)


def test_arrays_from_a_shuffle_on_disk_are_refused():
    frame = shuffled_frames()["merge"]
    with pytest.raises(InputError, match=r"persist\(\) the frame"):
        manifit.Ridge().fit(frame[["a"]].to_dask_array(), frame.y.to_dask_array())
    frame = frame.persist()
    found = manifit.LinearRegression().fit(frame[["a"]].to_dask_array(), frame.y.to_dask_array())
    assert found.coef_ == pytest.approx([3])


def parquet_frame(how, seed, folder):
    """Return a Dask frame that is read from Parquet, and the pandas frame of the same rows."""
    rng = np.random.default_rng(seed)
    left = pd.DataFrame(R(320, 3, seed=seed), columns=[*"abc"])
    left = left.assign(key=rng.permutation(320), group=rng.integers(80, size=320))
    y = np.exp(left.a / 2 - left.b / 4 + R(320, seed=99) / 10)
    right = left[["key"]].assign(y=y, label=y > 1, w=np.exp(left.c), spare=0.0)
    whole = left.merge(right)
    for name, table, files in ("left", left, 5), ("right", right, 3), ("whole", whole, 4):
        dd.from_pandas(table, npartitions=files).to_parquet(folder / name)
    frame = dd.read_parquet(folder / "whole")
    if how == "merged":
        return dd.read_parquet(folder / "left").merge(dd.read_parquet(folder / "right")), whole
    if how == "filtered":
        return frame[frame.c > -1], whole[whole.c > -1]
    if how == "sampled":  # Each computation gives the rows in another order.
        return frame.map_partitions(lambda part: part.sample(frac=1)), whole
    return frame.shuffle("group") if how == "shuffled" else frame.sort_values("group"), whole


def answers_from(frame, new):
    """Return what each way of pairing a frame's columns makes of them."""
    own, y, label, w = frame[[*"abc"]], frame.y, frame.label, frame.w
    linear = manifit.LinearRegression().fit(own, y, w)
    gamma = manifit.GammaRegressor(alpha=0, tol=1e-12).fit(own, y, offset=frame.c)
    encoded = make_pipeline(manifit.TableEncoder(), manifit.Ridge()).fit(own, y)
    return [
        *linear.coef_,
        linear.score(own, y, w),
        *linear.summary(own, y, w, cluster=frame.group).std_err,
        gamma.score(own, y, w, offset=frame.c),
        manifit.SVC(tol=1e-8).fit(own, y=label, sample_weight=w).score(own, label),
        *manifit.RidgeCV().fit(own, y).coef_,
        *encoded.predict(new),
    ]


@pytest.mark.parametrize(
    ("seed", "how"), [*enumerate(["merged", "shuffled", "sorted", "filtered", "sampled"])]
)
def test_a_dask_frame_gives_the_fit_of_the_same_pandas_frame(seed, how, tmp_path):
    frame, table = parquet_frame(how, seed, tmp_path)
    new = table[[*"abc"]][:3]
    np.testing.assert_allclose(answers_from(frame, new), answers_from(table, new), atol=1e-5)


@pytest.mark.parametrize("how", ["merged", "sampled"])
def test_so_it_does_on_a_cluster(how, client, tmp_path):
    frame, table = parquet_frame(how, 0, tmp_path)
    for model in manifit.Ridge(), manifit.RidgeCV():
        found, expected = (clone(model).fit(f[[*"abc"]], f.y).coef_ for f in (frame, table))
        np.testing.assert_allclose(found, expected)
    with pytest.raises(InputError, match=r"persist\(\) the frame"):
        manifit.Ridge().fit((merged := shuffled_frames()["merge"])[["a"]], merged.y.compute())


@pytest.mark.parametrize("model", [manifit.Ridge(), manifit.SVR()], ids=repr)
def test_rows_that_were_shuffled_apart_are_refused(model, tmp_path):
    frame, _ = parquet_frame("merged", 0, tmp_path)
    own, unmerged = frame[[*"abc"]], dd.read_parquet(tmp_path / "whole")
    for pair in (own, frame.y.compute()), (own.compute(), frame.y), (own, unmerged.y):
        with pytest.raises(InputError, match=r"different orders; persist\(\) the frame"):
            model.fit(*pair)
    frame = frame.shuffle("group").persist()
    own, y = frame[[*"abc"]], frame.y.compute()
    assert model.fit(own, y).score(own, y) > 0.8


def test_values_that_are_not_rows_are_not_paired():
    frame = shuffled_frames()["merge"]
    own, label = frame[["a"]], frame.y > 0
    weight = dask.delayed(float)(2)
    model = manifit.Perceptron().partial_fit(own, label, label.unique(), weight)
    assert model.score(own, label) > 0.9
