import numpy as np
import pytest
from scipy import sparse

from manifit._graph.search import Neighbors
from manifit._manifold.tsne import affinities, steps
from manifit._manifold.tsne.attraction import SAMPLED, EdgeSample, sample_edges
from manifit._manifold.tsne.descent import Layout, Phase, as_planes
from manifit._manifold.tsne.repulsion import repel
from manifit._manifold.tsne.tree import Tree
from tests import oracles
from tests.oracles import R


def joint(X, perplexity, order):
    indices, distances = oracles.brute_neighbors(X, int(3 * perplexity))
    found = Neighbors(indices.astype(np.int32), distances, 1.0)
    return affinities.joint_probabilities(found, perplexity, order)


@pytest.mark.parametrize("perplexity", [2, 10, 10.7, 11, 33.3])
def test_affinities_match_a_root_finder(perplexity):
    X = R(150, 4) * np.geomspace(0.01, 10, 150)[:, None]
    order = np.random.default_rng(0).permutation(150)
    starts, columns, values = joint(X, perplexity, order)
    expected = oracles.joint_probabilities(X, perplexity)[np.ix_(order, order)] * 150
    np.testing.assert_allclose(
        sparse.csr_array((values, columns, starts)).toarray(), expected, atol=5e-5
    )


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_gradient_matches_finite_differences_of_the_exact_divergence(dimensions):
    X, Y = R(70, 5), (2 * R(70, dimensions, seed=1)).astype("f").astype("d")
    P, layout = oracles.joint_probabilities(X, 8), Layout(joint(X, 8, np.arange(70)), Y, angle=0)
    nudges = 1e-5 * np.eye(Y.size).reshape(-1, *Y.shape)
    differences = [
        oracles.kl_divergence(P, Y + h) - oracles.kl_divergence(P, Y - h) for h in nudges
    ]
    factor = 3 if dimensions == 3 else 4  # the gradient's constant factor, 2 (ν + 1) / ν
    layout._renew_gradient(Phase(1, 1, factor), step=0, pull_weight=factor / 70)
    gradient = np.hstack(layout._motion.gradient)[:, :dimensions]
    np.testing.assert_allclose(gradient.ravel(), np.array(differences) / 2e-5, atol=1e-6)
    assert layout.kl_divergence() == pytest.approx(oracles.kl_divergence(P, Y), rel=1e-4)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("spread", [1e-4, 1, 30])
@pytest.mark.parametrize(("angle", "error"), [(0, 1e-4), (0.35, 0.025)])
def test_tree_forces_match_the_exact_sum(dimensions, spread, angle, error):
    Y = spread * (R(2001, dimensions) / 4 + R(9, dimensions, seed=1)[np.arange(2001) % 9])
    tree = Tree(tuple(as_planes(Y + spread * R(*Y.shape, seed=2) / 100)))
    tree.refit(tuple(as_planes(Y)))
    forces = np.zeros_like(as_planes(Y))
    normaliser = repel(0, tree.n_leaves, tree.arrays, np.float32(angle), tuple(forces))
    W, inverse = oracles.student_kernel(Y)
    exact = (W * inverse).sum(axis=1)[:, None] * Y - (W * inverse) @ Y
    found = np.hstack(forces)[:, :dimensions]
    assert np.linalg.norm(found - exact) < error * np.linalg.norm(exact)
    assert normaliser == pytest.approx(W.sum(), rel=error)


def test_an_edge_is_sampled_in_proportion_to_its_affinity():
    starts, columns, values = found = joint(R(300, 4), 10, np.arange(300))
    P, sample = sparse.csr_array((values, columns, starts)).toarray(), sample_edges(found, 300)
    counts = np.array([np.bincount(row, minlength=300) for row in sample.columns])
    np.testing.assert_allclose(sample.weights * SAMPLED, P.sum(axis=1), rtol=1e-5)
    assert abs(counts - P / sample.weights[:, None]).max() < 1
    assert not counts[P == 0].any()


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("steps_per_call", [1, 3])
def test_steps_between_full_sums_match_a_plain_version(dimensions, steps_per_call, monkeypatch):
    n, growths = 2100, np.float32([1, 1.1, 1.05])
    monkeypatch.setattr(steps, "_MOVES_PER_CALL", steps_per_call * n)
    rng = np.random.default_rng(0)
    columns, weights = rng.integers(0, n, (n, SAMPLED), np.int32), rng.random(n, np.float32) / 9
    Y, velocity, gradient = (R(n, dimensions, seed=seed) for seed in range(3))
    gains = np.ones_like(Y)
    planes = as_planes(Y)
    motion = steps.Motion(planes, EdgeSample(columns, weights))
    motion.velocity[:], motion.gradient[:] = as_planes(velocity), as_planes(gradient)
    motion.take_steps(growths, 0.7, is_fresh=True)

    def pull(Y):
        offsets = Y[:, None] - Y[columns]
        q = 1 / (1 + (offsets**2).sum(axis=2, keepdims=True) / max(dimensions - 1, 1))
        return 0.7 * weights[:, None] * (q * offsets).sum(axis=1)

    held = gradient - pull(Y)
    for growth, rise in zip(growths, [0.2, 0, 0], strict=True):
        gradient = held + pull(Y)
        gains = np.where(gradient * velocity < 0, gains + rise, 0.8 * gains)
        velocity = (0.8 * velocity - gains * gradient).clip(-5, 5)
        Y = growth * Y + velocity
    np.testing.assert_allclose(np.hstack(planes)[:, :dimensions], Y - Y.mean(0), atol=1e-4)
