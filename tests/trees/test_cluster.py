"""Trees on a cluster of real processes."""

import os
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from sklearn.base import clone

from manifit import BoostedTreesClassifier, BoostedTreesRegressor, InputError, compare
from manifit._rows import actors
from manifit._trees.batched import fitting
from manifit._trees.batched.batches import Batch, Batches
from manifit._workflow.compare.large import source
from tests.conftest import LOCAL
from tests.oracles import R

pytestmark = pytest.mark.slow
ROWS = 120_000  # more than a sample holds
X = R(ROWS, 11).astype(np.float32)
SCORE = X[:, 0] * X[:, 1] + X[:, 2] + R(ROWS, seed=1)
SHORT = {"random_state": 0, "max_iter": 10, "max_depth": 4, "n_bags": 1}


def spread(client, *arrays):
    """Put every other block on each worker, with an empty one among them."""
    workers, cuts = sorted(client.nthreads()), [30_001, 30_001, 70_000, 110_000]
    for values in arrays:
        blocks = []
        for at, own in enumerate(np.split(values, cuts)):
            future = client.scatter(own, workers=[workers[at % 2]], hash=False)
            blocks.append(da.from_delayed(dask.delayed(future), own.shape, own.dtype))
        yield da.concatenate(blocks)


def in_one_process(model, *arguments):
    parts = [*zip(*(np.split(own, [30_001, 70_000, 110_000]) for own in arguments), strict=True)]
    return clone(model).fit(Batches(Batch, parts), None)


def held_by_workers(client):
    def held(dask_worker):
        return {*dask_worker.data, *dask_worker.state.actors}

    return set().union(*client.run(held).values())


def assert_left_with(client, keys):
    for _ in range(200):
        if held_by_workers(client) == keys:
            return
        time.sleep(0.05)
    assert held_by_workers(client) == keys


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (BoostedTreesRegressor(monotonic_cst=[0, 0, -1, *[0] * 8]), SCORE),
        (BoostedTreesRegressor(loss="quantile", quantile=0.8), SCORE),
        (BoostedTreesRegressor(loss="tweedie"), SCORE.clip(0)),
        (BoostedTreesClassifier(), np.where(np.arange(ROWS) < 9000, 2, SCORE > 0)),
    ],
)
def test_two_workers_grow_the_trees_of_one_process(client, model, y, monkeypatch):
    teams, init = [], actors.Team.__init__
    monkeypatch.setattr(actors.Team, "__init__", lambda *a: (teams.append(len(a[2])), init(*a))[1])
    model, weight = clone(model).set_params(**SHORT | {"n_bags": 2}), 1.0 + np.arange(ROWS) % 3
    found = clone(model).fit(*spread(client, X, y, weight))
    expected = in_one_process(model, X, y, weight)
    assert teams == [2]
    np.testing.assert_array_equal(found._cuts, expected._cuts)
    np.testing.assert_allclose(found._scores(X[:999]), expected._scores(X[:999]), atol=1e-4)
    np.testing.assert_allclose(found.validation_loss_curve_, expected.validation_loss_curve_, 1e-5)


def test_partitions_may_lack_levels_and_the_callers_frame_is_left_as_it_was(client):
    shop = np.sort(np.random.default_rng(0).integers(30, size=ROWS))
    table = pd.DataFrame({"shop": [f"s{k}" for k in shop], "x": X[:, 0], "y": shop % 5 + X[:, 0]})
    frame = dd.from_pandas(table, npartitions=4).persist()
    wait(frame)
    keys = {future.key for future in client.futures_of(frame)}
    model = BoostedTreesRegressor(**SHORT, learning_rate=0.5).fit(frame[["shop", "x"]], frame.y)
    assert model.score(table[::50], table.y[::50]) > 0.97
    model.fit(frame, "y")
    assert_left_with(client, keys)
    assert len(frame) == ROWS


def test_a_workers_error_names_the_row(client):
    with pytest.raises(InputError, match="NaN at row 80000"):
        BoostedTreesRegressor().fit(*spread(client, X, np.where(np.arange(ROWS) == 8e4, np.nan, 1)))


def test_ctrl_c_in_mid_run_leaves_nothing_on_the_workers(client, monkeypatch):
    def interrupted(answer, look_up):
        if runs:
            raise KeyboardInterrupt
        return awaited(answer, look_up)

    runs, awaited = [], actors._awaited
    rows, model = (da.from_array(X, (30_000, -1)), SCORE), BoostedTreesRegressor(**SHORT)
    monkeypatch.setattr(actors, "_awaited", interrupted)
    monkeypatch.setattr(fitting, "_report_trees", runs.append)
    with pytest.raises(KeyboardInterrupt) as still_referred_to:
        model.fit(*rows)
    monkeypatch.undo()
    assert_left_with(client, set())
    assert still_referred_to.traceback
    assert model.fit(*rows).n_iter_ == 10  # No worker's thread is still waiting.


def test_a_killed_worker_ends_the_fit_with_an_error(client, monkeypatch):
    address, process = max(client.run(os.getpid).items())  # The lead is left waiting for it.
    kill = getattr(signal, "SIGKILL", signal.SIGTERM)
    monkeypatch.setattr(fitting, "_report_trees", lambda count: count and os.kill(process, kill))
    rows = [*spread(client, X, SCORE)]
    callers_own = {key for key, holders in client.who_has().items() if address not in holders}
    with pytest.raises(InputError, match=f"{address} was lost.*fit again"):
        BoostedTreesRegressor(**SHORT | {"max_iter": 500}).fit(*rows)
    assert_left_with(client, callers_own)


def test_sums_pass_through_several_workers_and_no_worker_is_an_error(monkeypatch):
    monkeypatch.setattr(actors, "_CHILDREN", 1)
    monkeypatch.setattr(actors, "_SECONDS_WITHOUT_WORKERS", 0.3)
    model = BoostedTreesRegressor(**SHORT)
    parts = [*zip(*(np.split(own, [30_001, 70_000, 110_000]) for own in (X, SCORE)), strict=True)]
    batches = Batches(Batch, parts, on_cluster=True)
    threads = LocalCluster(
        n_workers=3, threads_per_worker=2, processes=False, protocol="tcp", **LOCAL
    )
    with dask.config.set(scheduler=None), threads, Client(threads) as client:
        found = clone(model).fit(batches, None)
        assert_left_with(client, set())
        threads.scale(0)
        while client.nthreads():
            time.sleep(0.05)
        with pytest.raises(InputError, match="has no workers"):
            model.fit(batches, None)
    np.testing.assert_array_equal(found._cuts, in_one_process(model, X, SCORE)._cuts)


def test_a_comparison_of_a_large_folder_leaves_its_rows_to_the_workers(
    client, tmp_path, monkeypatch
):
    monkeypatch.setattr(source, "_MOST_GATHERED_CELLS", 0)
    monkeypatch.setattr(source, "_sample_rows", lambda columns: 2000)
    monkeypatch.setattr(source.PartReader, "rows", None)  # Only the workers still have it.
    frame = pd.DataFrame(X[:, :3], columns=[*"abc"]).assign(y=SCORE)
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path)
    found = compare(tmp_path, "y", models=["ridge", "trees"], shuffle=True)
    assert [*found._scaled.models] == ["ridge", "trees"]
    assert found.trials[0].score > 0.62  # The noise allows two thirds.
