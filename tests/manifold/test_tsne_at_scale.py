"""The short cuts of large maps, checkpoints, and offsets past 2³¹."""

import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs

from manifit import TSNE, InputError, map_quality, neighbor_graph
from manifit._graph.weights import offset_type
from manifit._manifold.tsne import affinities, descent
from manifit._manifold.tsne.attraction import attract
from manifit._runtime.simd import LANES
from tests.commands import run
from tests.oracles import R, recall

X = R(700, 5)
LARGE = descent._PACES[0].rows


def use_pace(pace, monkeypatch):
    monkeypatch.setattr(descent, "_pace_for", lambda *_: pace)
    monkeypatch.setattr(descent, "_PACES", [pace._replace(rows=0 if pace.dilation else np.inf)])


def blobs_with_graph(n):
    rows = make_blobs(n, 8, centers=12, random_state=0)[0]
    return rows, neighbor_graph(rows, random_state=0)


@pytest.mark.parametrize(
    ("n", "options"),
    [(LARGE, {}), (LARGE, {"n_components": 3}), (5000, {"max_iter": 2000})],
)
def test_the_short_cuts_of_a_large_map_cost_no_quality(n, options, monkeypatch):
    """A smaller map is quicker to test, and the short cuts blur it more."""
    monkeypatch.setattr(descent, "_PACES", [descent._PACES[0]._replace(rows=n)])
    (rows, graph), model = blobs_with_graph(n), TSNE(random_state=0, **options)
    quick = clone(model).fit(rows, graph=graph)
    use_pace(descent._NO_SHORT_CUTS, monkeypatch)
    plain = clone(model).fit(rows, graph=graph)
    assert quick.kl_divergence_ != plain.kl_divergence_
    assert quick.kl_divergence_ < 1.02 * plain.kl_divergence_
    recalls = [
        map_quality(rows, m.embedding_, graph=graph, max_rows=9).recall for m in (quick, plain)
    ]
    assert recalls[0] > recalls[1] - 0.005


def test_a_high_learning_rate_takes_no_short_cuts(monkeypatch):
    rows, graph = blobs_with_graph(LARGE)
    model = TSNE(learning_rate=30_000, max_iter=48, random_state=0)
    found = model.fit_transform(rows, graph=graph)
    monkeypatch.setattr(descent, "_pace_for", lambda *_: descent._NO_SHORT_CUTS)
    np.testing.assert_array_equal(found, model.fit_transform(rows, graph=graph))


def test_a_quicker_pace_does_not_stunt_an_exaggerated_map(monkeypatch):
    rows, model = R(3000, 4), TSNE(exaggeration=1.5, random_state=0)
    plain = clone(model).fit(rows)
    use_pace(descent._PACES[1], monkeypatch)
    assert model.fit(rows).kl_divergence_ < 1.02 * plain.kl_divergence_


def test_a_start_that_is_already_wide_is_not_dilated(monkeypatch):
    rows = R(2000, 4)
    model = TSNE(init=300 * rows[:, :2], random_state=0)
    plain = clone(model).fit_transform(rows)
    monkeypatch.setattr(descent, "_PACES", [descent._PACES[1]._replace(rows=0)])
    assert model.fit_transform(rows).std() == pytest.approx(plain.std(), rel=0.15)


def test_a_quicker_pace_costs_tight_clumps_no_quality(monkeypatch):
    rows = (R(50, 8)[:, None] + 0.03 * R(2000, 8, seed=1).reshape(50, 40, 8)).reshape(-1, 8)
    plain = TSNE(random_state=0).fit(rows)
    use_pace(descent._PACES[1], monkeypatch)
    quick = TSNE(random_state=0).fit(rows)
    assert quick.kl_divergence_ < 1.02 * plain.kl_divergence_
    assert recall(rows, quick.embedding_) > recall(rows, plain.embedding_) - 0.005


def test_only_a_short_run_near_the_automatic_rate_takes_a_quick_pace():
    n = 1_000_000
    phases = [(500, 1, n), (100, 12, n / 12), (900, 1, n), (500, 1, 800), (500, 1, 2 * n)]
    paces = [descent._pace_for(n, 2, descent.Phase(*phase), False) for phase in phases]
    assert [pace.interval for pace in paces] == [20, 20, 5, 5, 1]


@pytest.mark.parametrize("max_iter", [1, 3, 47, 133])
def test_a_large_map_reports_every_tenth_step(max_iter, monkeypatch):
    use_pace(descent._PACES[-1], monkeypatch)
    seen = []
    TSNE(max_iter=max_iter, callback=lambda step, *_: seen.append(step)).fit(X)
    assert seen == [*range(10, max_iter, 10), max_iter]


@pytest.mark.parametrize("stop", [10, 50, 130, 200])
@pytest.mark.parametrize(
    ("dimensions", "pace"),
    [(2, descent._NO_SHORT_CUTS), (3, descent._NO_SHORT_CUTS), (2, descent._PACES[-1])],
)
def test_a_resumed_map_is_the_same_map(stop, dimensions, pace, tmp_path, monkeypatch):
    use_pace(pace, monkeypatch)
    whole, steps = TSNE(dimensions, max_iter=200, random_state=0), []
    model = clone(whole).set_params(checkpoint=tmp_path / "state")
    model.set_params(callback=lambda step, *_: step == stop).fit(X)
    model.set_params(callback=lambda step, *_: steps.append(step)).fit(X)
    assert steps == [*range(stop + 10, 201, 10)]
    np.testing.assert_array_equal(model.embedding_, whole.fit(X).embedding_)
    assert (model.n_iter_, model.kl_divergence_) == (200, whole.kl_divergence_)


def test_a_killed_command_resumes(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", X)
    killer = (
        "import os; from manifit._cli.app import main; "
        "from manifit._manifold.tsne import checkpoint as c; save = c.Checkpoint.save; "
        "c.Checkpoint.due = True; "
        "c.Checkpoint.save = lambda s, state: "
        "state['steps'][0] == 137 and (save(s, state), os.kill(os.getpid(), 9)); main()"
    )

    line = ["map", "x.npy", "--coords", "a.csv", "--checkpoint", "state"]
    assert subprocess.run([sys.executable, "-c", killer, *line], cwd=tmp_path).returncode == -9
    monkeypatch.chdir(tmp_path)
    run(*line)
    run("map x.npy --coords b.csv")
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def test_a_fit_with_no_seed_resumes_too(tmp_path):
    model = TSNE(max_iter=40, init="random", checkpoint=tmp_path / "state")
    np.testing.assert_array_equal(model.fit_transform(X), model.fit_transform(X))


def test_a_checkpoint_of_something_else_is_refused_and_kept(tmp_path):
    model = TSNE(max_iter=20, random_state=0, checkpoint=(path := tmp_path / "state")).fit(X)
    kept = path.read_bytes()
    with pytest.raises(InputError, match="from other data; delete it"):
        model.fit(X[::-1])
    with pytest.raises(InputError, match='other "perplexity"'):
        clone(model).set_params(perplexity=5).fit(X)
    with pytest.raises(InputError, match='other "start or neighbours"'):
        model.fit(X, graph=neighbor_graph(X, metric="cosine"))
    assert path.read_bytes() == kept
    for content in (kept[:-100], b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a checkpoint"):
            model.fit(X)
        assert path.read_bytes() == content


def test_offsets_pass_two_to_the_31():
    starts = affinities.row_starts(np.full(3000, 2**20 - 1, np.int32))
    assert starts.tolist() == [row * 2**20 for row in range(3001)]
    assert [offset_type(2**31 // 90 + more, 90) for more in (0, 1)] == [np.int32, np.int64]


@pytest.mark.skipif(os.name != "posix", reason="it needs files with holes")
def test_kernels_reach_edges_past_two_to_the_31(tmp_path):
    """Only the last three rows of 34 million exist; the rest of each file is a hole."""
    k = 4 * LANES
    n = 2**31 // k + 3

    def file_with_holes(name, dtype, *shape):
        return np.asarray(np.memmap(tmp_path / name, dtype, "w+", shape=shape))

    columns = file_with_holes("c", np.int32, n * k + affinities._SCAN)
    values = file_with_holes("v", np.float32, n * k)
    starts, lengths = file_with_holes("s", np.int64, n + 1), file_with_holes("l", np.int64, n)
    a, b, c = range(n - 3, n)
    starts[a:] = np.arange(a, n + 1) * k
    columns[a * k : n * k] = np.repeat([a, b, c], k)
    firsts = [a * k, b * k, c * k]
    columns[firsts], values[firsts] = [b, a, a], [-0.1, -0.2, -0.5]
    affinities._join_mutual(a, n, k, columns, values)
    affinities._count_one_way(a, n, k, columns, values, lengths)
    np.testing.assert_allclose(values[firsts], [0.3, 0.3, -0.5])
    assert lengths[a] == 1
    points, forces = file_with_holes("p", np.float32, n, 2), file_with_holes("f", np.float32, n, 2)
    points[a] = 2, 0
    attract(a, b, (starts, columns, values), (points,), (forces,))
    np.testing.assert_allclose(forces[a], [0.3 * 2 / 5, 0], rtol=1e-6)
