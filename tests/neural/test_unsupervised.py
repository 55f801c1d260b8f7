"""The autoencoder against PCA, and the restricted Boltzmann machine against enumeration."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import linalg, sparse, special
from sklearn import decomposition, neural_network
from sklearn.base import clone
from sklearn.preprocessing import minmax_scale

from manifit import Autoencoder, BernoulliRBM, InputError
from tests.oracles import R

pytestmark = pytest.mark.filterwarnings("ignore:.* was still improving")


def error(model, X):
    """Return the mean squared error of reconstruction."""
    return np.mean((model.inverse_transform(model.transform(X)) - X) ** 2)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_linear_autoencoder_finds_pcas_subspace(solver):
    X = (R(500, 8) * [5, 4, 3, 1, 1, 0.5, 0.5, 0.1]) @ linalg.qr(R(8, 8, seed=1))[0] * 100 + 1e4
    model, pca = Autoencoder(3, "identity", solver=solver, random_state=0), decomposition.PCA(3)
    angles = linalg.subspace_angles(model.fit(X).coefs_[1].T, pca.fit(X).components_.T)
    assert np.degrees(angles).max() < 1.5
    assert -model.score(X) == pytest.approx(error(pca, X), rel=0.02)


@pytest.mark.parametrize("pretrain", [None, "autoencoder"])
def test_a_stack_beats_pca(pretrain, digits):
    X = digits[0][:600]
    model = Autoencoder((64, 2), pretrain=pretrain, max_iter=100, random_state=0).fit(X)
    assert model.transform(X).shape == (600, 2)
    assert error(model, X) < 0.7 * error(decomposition.PCA(2).fit(X), X)


@pytest.mark.parametrize(
    ("corruption", "loss"), [("mask", "log_loss"), ("gaussian", "squared_error")]
)
def test_learns_to_denoise(corruption, loss, digits):
    X = digits[0][:600] / 16
    noisy = X * (R(600, 64) > -0.52) if corruption == "mask" else X + 0.3 * R(600, 64)
    plain = Autoencoder(64, loss=loss, corruption=corruption, max_iter=60, random_state=0)
    models = plain.fit(X), clone(plain).set_params(noise=0.3).fit(sparse.csr_array(X))
    without, denoised = (np.mean((model.reconstruct(noisy) - X) ** 2) for model in models)
    assert denoised < 0.6 * without


def test_the_noise_has_the_variance_that_was_asked_for():
    X = 3 * R(5000, 1)  # The best guess shrinks by 9 / (9 + 4).
    model = Autoencoder(1, "identity", noise=2, corruption="gaussian", random_state=0).fit(X)
    assert np.ptp(model.reconstruct([[0], [1]])) == pytest.approx(9 / 13, abs=0.03)


def test_autoencoder_refuses_what_its_loss_cannot_take():
    with pytest.raises(InputError, match="from 0 to 1"):
        Autoencoder(loss="log_loss").fit(R(9, 2))
    with pytest.raises(InputError, match="at least one layer"):
        Autoencoder(()).fit(R(9, 2))


STATES = np.array([*product([0.0, 1.0], repeat=6)])


def log_probabilities(model):
    """Return the exact log probability of each of ``STATES``."""
    hidden = np.logaddexp(0, STATES @ model.components_.T + model.intercept_hidden_).sum(axis=1)
    return special.log_softmax(STATES @ model.intercept_visible_ + hidden)


@pytest.fixture(scope="module")
def noisy_prototypes():
    rng = np.random.default_rng(0)
    prototypes = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1]])[rng.integers(0, 2, 2003)]
    return (prototypes ^ (rng.random((2003, 6)) < 0.1)).astype(float)


@pytest.mark.parametrize(
    "options",
    [{}, {"persistent": False}, {"persistent": False, "n_sweeps": 4}, {"n_sweeps": 2}],
    ids=str,
)
def test_a_tiny_rbm_nears_the_best_exact_likelihood(options, noisy_prototypes):
    X = noisy_prototypes
    shares = np.bincount((X @ 2 ** np.arange(5, -1, -1)).astype(int), minlength=64) / len(X)
    model = BernoulliRBM(4, learning_rate=0.05, batch_size=20, n_iter=60, random_state=0, **options)
    model.fit(X).set_params(learning_rate=0.002)  # Shorter steps then quieten the weights.
    for _ in range(20):
        model.partial_fit(X)
    best, independent = -special.entr(shares).sum(), -special.entr([X.mean(0), 1 - X.mean(0)]).sum()
    assert independent + 1 < best - 0.06 < shares @ log_probabilities(model) <= best


def test_gibbs_sweeps_reach_the_exact_distribution(noisy_prototypes):
    model = BernoulliRBM(3, n_iter=1, learning_rate=0.05, random_state=0).fit(noisy_prototypes)
    states = np.zeros((20_000, 6))
    for _ in range(60):
        states = model.gibbs(states)
    shares = np.bincount(states @ 2 ** np.arange(5, -1, -1), minlength=64) / 20_000
    assert np.abs(shares - np.exp(log_probabilities(model))).sum() / 2 < 0.03


def test_rbm_agrees_with_scikit_learn_on_any_threads_and_storage(digits):
    X = digits[0][:500] / 16
    ours = BernoulliRBM(300, batch_size=25, n_iter=3, random_state=0, n_jobs=1).fit(X)
    other = clone(ours).set_params(n_jobs=3).fit(sparse.csr_array(X))
    np.testing.assert_allclose(other.components_, ours.components_, atol=1e-9)
    peer = neural_network.BernoulliRBM(300, n_iter=1, random_state=0).fit(X)
    vars(peer).update({k: v for k, v in vars(ours).items() if k.endswith("_")})
    np.testing.assert_allclose(ours.transform(X), peer.transform(X))
    np.testing.assert_allclose(other.score_samples(sparse.csr_array(X)), peer.score_samples(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rbm_scales_input_outside_0_to_1(form):
    X = R(60, 4) * [1, 10, 255, 3] + [0, 5, 0, 2000]
    X[::2, 0] = 0
    scaled = minmax_scale(X).clip(0, 1)
    ours, plain = (BernoulliRBM(3, n_iter=2, random_state=0).fit(v) for v in (form(X), scaled))
    for method in ("transform", "score_samples"):
        np.testing.assert_allclose(getattr(ours, method)(form(X)), getattr(plain, method)(scaled))
    np.testing.assert_allclose(ours.gibbs(X), np.where(plain.gibbs(scaled), X.max(0), X.min(0)))


def test_rbm_warns_of_a_later_batch_outside_0_to_1(digits):
    with pytest.warns(UserWarning, match="runs from 0 to 16"):
        BernoulliRBM(2).partial_fit(digits[0] / 16).partial_fit(digits[0])


def test_a_gibbs_sweep_checks_the_names_of_its_columns():
    frame = pl.DataFrame((R(40, 3) > 0) * 1.0, ["a", "b", "c"])
    model = BernoulliRBM(2, random_state=0).fit(frame)
    assert model.gibbs(frame).shape == (40, 3)
    with pytest.raises(InputError, match="same order"):
        model.gibbs(frame[["c", "b", "a"]])
