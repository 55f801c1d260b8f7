"""Multilayer networks, against finite differences and scikit-learn's optimisers."""

import copy
import warnings

import numpy as np
import pytest
from scipy import sparse, special
from sklearn import datasets, linear_model, metrics, neural_network
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import manifit
from manifit import InputError, MLPClassifier, MLPRegressor
from tests.neural.plain import differences, flat, objective
from tests.oracles import R

pytestmark = pytest.mark.filterwarnings("ignore:.* was still improving")
TARGETS = {
    "two": (MLPClassifier, {}, lambda s: (s[:, 0] > 0).astype(int)),
    "three": (MLPClassifier, {}, lambda s: s.argmax(axis=1)),
    "labels": (MLPClassifier, {}, lambda s: (s > 0).astype(int)),
    "numbers": (MLPRegressor, {}, lambda s: s),
    "counts": (MLPRegressor, {"loss": "poisson"}, lambda s: np.abs(s[:, 0]).round()),
}
XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]]), np.array([0, 1, 1, 0])


def one_step(model, X, y, weight=None):
    """Return the point that one step of plain SGD starts from, and the gradient that it used."""
    model.set_params(solver="sgd", momentum=0, learning_rate_init=0.01, max_iter=1, warm_start=True)
    before = flat(model.fit(X, y, weight))
    return before, (before - flat(model.fit(X, y, weight))) / 0.01


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize("hidden", [(), (7, 35, 4)], ids=str)
@pytest.mark.filterwarnings("ignore:the gradients")
def test_backpropagation_matches_finite_differences(target, activation, hidden):
    kind, options, make = TARGETS[target]
    X, y, weight = R(21, 5), make(R(21, 3, seed=1)), np.exp(R(21, seed=2))
    model = kind(hidden_layer_sizes=hidden, activation=activation, alpha=0.3, random_state=0)
    point, gradient = one_step(model.set_params(**options), X, y, weight)
    assert model.loss_ == pytest.approx(objective(model, point, X, y, weight), rel=1e-12)
    expected = differences(lambda p: objective(model, p, X, y, weight), point)
    np.testing.assert_allclose(gradient, expected, atol=1e-7)


def test_gradient_norms_are_those_of_each_layer():
    model = MLPRegressor(hidden_layer_sizes=(3,), alpha=0, random_state=0)
    gradient = one_step(model, R(20, 2), R(20, seed=1))[1]
    layers = gradient[[*range(6), 9, 10, 11]], gradient[[6, 7, 8, 12]]
    np.testing.assert_allclose(model.gradient_norms_[-1], [np.linalg.norm(g) for g in layers])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "sgd"},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate_init": 0.01},
    ],
    ids=str,
)
def test_follows_scikit_learns_optimisers_on_several_threads(options, dtype):
    X, y = R(333, 150).astype(dtype), R(333, 11, seed=1).argmax(axis=1)
    options = options | {"batch_size": 100, "shuffle": False, "alpha": 0.1, "random_state": 0}
    ours, peer = (m.MLPClassifier((70, 40), "tanh", **options) for m in (manifit, neural_network))
    peer.partial_fit(X, y, classes=range(11))
    ours.set_params(solver="sgd", momentum=0).partial_fit(X, y, classes=range(11))
    ours.coefs_, ours.intercepts_ = copy.deepcopy((peer.coefs_, peer.intercepts_))
    ours.set_params(solver=peer.solver, momentum=0.9, n_jobs=3)
    del peer._optimizer
    for _ in range(3):
        assert ours.partial_fit(X, y).loss_ == pytest.approx(peer.partial_fit(X, y).loss_, 1e-5)
    assert ours.coefs_[0].dtype == ours.transform(X).dtype == dtype
    np.testing.assert_allclose(flat(ours), flat(peer), atol=1e-9 if dtype is np.float64 else 1e-4)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("density", [0.02, 0.5])
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_sparse_rows_and_any_threads_give_the_dense_fit(density, solver):
    X = sparse.random_array((450, 300), density=density, rng=0, format="csr")
    y, dropout = R(450, 3).argmax(axis=1), 0.3 if solver == "adam" else 0
    model = MLPClassifier((50,), solver=solver, dropout=dropout, max_iter=5, random_state=0)
    expected = flat(clone(model).set_params(n_jobs=1).fit(X.toarray(), y))
    np.testing.assert_allclose(flat(model.set_params(n_jobs=4).fit(X, y)), expected, atol=1e-8)


def test_lbfgs_with_no_hidden_layer_is_logistic_regression():
    X, y = R(700, 4), np.digitize(R(700, 4)[:, 0] + R(700, seed=1), [-1, 1])
    ours = MLPClassifier((), solver="lbfgs", alpha=2, tol=1e-9).fit(X, y)
    peer = linear_model.LogisticRegression(C=0.5, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-3)


def test_dropout_is_the_known_penalty_on_a_linear_network():
    X, y = R(20_000, 3), R(20_000, seed=1)
    model = MLPRegressor(hidden_layer_sizes=(4,), activation="identity", dropout=0.25, alpha=0)
    point, gradient = one_step(model.set_params(batch_size=20_000, random_state=0), X, y)

    def expected_loss(p):
        parts = (X @ p[:12].reshape(3, 4) + p[16:20]) * p[12:16]
        return np.mean((parts.sum(axis=1) + p[20] - y) ** 2 + (parts**2).sum(axis=1) / 3) / 2

    assert model.loss_ == pytest.approx(expected_loss(point), rel=0.02)
    np.testing.assert_allclose(gradient, differences(expected_loss, point), atol=0.03)


def test_early_stopping_watches_the_loss():
    X = R(2000, 5)
    y = X[:, 0] + X[:, 1] > 2.3
    assert MLPClassifier(early_stopping=True, random_state=0).fit(X, y).score(X, y) > 0.98


def test_early_stopping_restores_the_best_epoch():
    X, y = R(200, 20), R(200, 20)[:, 0] + R(200, seed=1) > 0
    model = MLPClassifier(early_stopping=True, learning_rate_init=0.01, random_state=0).fit(X, y)
    best = int(np.argmin(model.validation_loss_curve_))
    assert best + 1 < model.n_iter_ < 200
    assert model.best_validation_score_ == model.validation_scores_[best]
    assert np.array_equal(flat(model), flat(clone(model).set_params(max_iter=best + 1).fit(X, y)))


@pytest.mark.parametrize(
    "options",
    [{"dropout": 0.2}, {"solver": "sgd"}, {"solver": "sgd", "learning_rate": "invscaling"}],
    ids=str,
)
def test_a_warm_start_goes_on_exactly_even_from_a_file(options, tmp_path):
    X, y = R(300, 5), R(300, seed=1)
    whole = MLPRegressor(max_iter=10, batch_size=32, random_state=0, **options).fit(X, y)
    manifit.save(clone(whole).set_params(max_iter=5, warm_start=True).fit(X, y), tmp_path / "m")
    halves, steps = manifit.load(tmp_path / "m").fit(X, y), clone(whole)
    for _ in range(10):
        steps.partial_fit(X, y)
    for model in (halves, steps):
        assert np.array_equal(flat(model), flat(whole))
        assert model.loss_curve_ == whole.loss_curve_


def test_predict_follows_the_probabilities_and_rows_with_no_weight_are_left_out():
    X, y, kept = R(30, 3), np.arange(30) % 3, np.arange(30) >= 10
    model = MLPClassifier(batch_size=8, max_iter=20, random_state=0).fit(X, y, kept)
    assert np.array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    assert np.array_equal(flat(model), flat(clone(model).fit(X[kept], y[kept])))


@pytest.mark.filterwarnings("ignore:the gradients")
def test_restarts_escape_local_minima():
    def solved(n_init):
        nets = (
            MLPClassifier(2, "tanh", solver="lbfgs", n_init=n_init, random_state=s)
            for s in range(10)
        )
        return sum(net.fit(*XOR).score(*XOR) == 1 for net in nets)

    assert solved(1) < solved(12) == 10


def test_an_adaptive_rate_reaches_the_least_squares_fit():
    X, y = R(100, 3), R(100, seed=1)
    model = MLPRegressor(hidden_layer_sizes=(), solver="sgd", learning_rate_init=0.05, batch_size=5)
    model.set_params(random_state=0, learning_rate="adaptive", alpha=0).fit(X, y)
    np.testing.assert_allclose(
        model.predict(X), linear_model.LinearRegression().fit(X, y).predict(X), atol=0.01
    )


def test_a_scaled_target_gives_the_same_fit_in_any_units():
    X, y = R(200, 2), np.sin(R(200, 2)[:, 0])
    model = MLPRegressor(scale_target=True, max_iter=30, random_state=0)
    expected = clone(model).fit(X, y).predict(X) * 1e6 + 1e9
    np.testing.assert_allclose(model.fit(X, y * 1e6 + 1e9).predict(X), expected)


def test_transform_gives_any_hidden_layer():
    X = R(30, 4)
    model = MLPRegressor(hidden_layer_sizes=(6, 3), max_iter=2).fit(X, X[:, 0])
    first = np.maximum(X @ model.coefs_[0] + model.intercepts_[0], 0)
    np.testing.assert_allclose(model.transform(X, layer=0), first)
    assert model.transform(X).shape == (30, len(model.get_feature_names_out())) == (30, 3)


@pytest.mark.parametrize("pretrain", ["autoencoder", "rbm"])
def test_pretraining_rescues_a_network_whose_gradients_vanish(pretrain, digits):
    X, y = digits[0] / 16, digits[1]
    model = MLPClassifier((64,) * 5, "logistic", solver="sgd", learning_rate_init=0.1)
    model.set_params(batch_size=20, max_iter=60, random_state=0)
    with pytest.warns(ConvergenceWarning, match="gradients .* vanish"):
        assert model.fit(X[:300], y[:300]).score(X, y) < 0.3
    model.set_params(pretrain=pretrain).fit(X[:300], y[:300], X_unlabeled=sparse.csr_array(X[300:]))
    assert model.score(X, y) > 0.75


@pytest.mark.parametrize("pretrain", ["autoencoder", "rbm"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_pretraining_takes_any_units_and_scale(pretrain, activation):
    X, y = datasets.load_wine(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = MLPClassifier(
        (20, 10), activation, pretrain=pretrain, pretrain_iter=3, batch_size=16, random_state=0
    )
    assert metrics.accuracy_score(y, model.fit(X, y).predict(X)) > 0.97


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1e2, 1e6, 1e30])
def test_a_diverging_fit_says_so_and_leaves_no_nan(dtype, scale):
    X, model = R(200, 3).astype(dtype), MLPRegressor(solver="sgd", max_iter=3, random_state=0)
    model.set_params(warm_start=True).fit(X, X[:, 0])
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises((InputError, ConvergenceWarning), match="learning_rate_init"),
    ):
        model.set_params(learning_rate_init=1.0, max_iter=50).fit(X * scale, X[:, 0] * scale)
    assert np.isfinite(flat(model)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden_layer_sizes": (5, 0)}, "hidden_layer_sizes must"),
        ({"hidden_layer_sizes": 2.5}, "hidden_layer_sizes must"),
        ({"hidden_layer_sizes": "10"}, "hidden_layer_sizes must"),
        ({"hidden_layer_sizes": (10**6, 10**6)}, "weights, and the limit"),
        ({"activation": "sigmoid"}, "no activation"),
        ({"dropout": 1}, "dropout must"),
        ({"dropout": 0.5, "solver": "lbfgs"}, "no noise or dropout"),
        ({"batch_size": 0}, "batch_size must"),
        ({"pretrain": "pca"}, "no pretrain"),
        ({"early_stopping": True}, "too few"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(InputError, match=message):
        MLPClassifier(**options).fit(*XOR)


def test_says_when_unscaled_columns_stall_it():
    with pytest.warns(ConvergenceWarning, match="blind guess; scale the columns"):
        MLPClassifier(random_state=0).fit(R(80, 3) * 1e6, R(80, seed=1) > 0)


def test_an_annealed_fit_warns_of_unscaled_columns_but_not_of_its_own_penalty():
    model = MLPClassifier((64, 64), anneal=True, max_iter=45, random_state=0)
    with pytest.warns(ConvergenceWarning, match="blind guess; scale the columns"):
        model.fit(R(80, 3) * 1e6, R(80, seed=1) > 0)
    assert model.set_params(alpha=30).fit(R(10, 3), R(10, seed=1) > 0).loss_ > 2 * np.log(2)


def test_bad_continuations():
    with pytest.raises(InputError, match="pass pretrain"):
        MLPClassifier().fit(*XOR, X_unlabeled=XOR[0])
    with pytest.raises(InputError, match="classes must be passed"):
        MLPClassifier().partial_fit(*XOR)
    model = MLPClassifier(warm_start=True).partial_fit(*XOR, classes=[0, 1])
    with pytest.raises(InputError, match="y has 2"):
        model.partial_fit(XOR[0], XOR[1] + 1)
    with pytest.raises(InputError, match="fitted layers"):
        model.set_params(hidden_layer_sizes=3).fit(*XOR)


def test_early_stopping_waits_for_a_small_target():
    X = R(2000, 4)
    y = 0.03 * (2 * X[:, 0] + X[:, 1])
    assert MLPRegressor(early_stopping=True, random_state=1).fit(X, y).score(X, y) > 0.97


def test_the_best_validation_score_is_that_of_the_last_fit():
    X = R(500, 2)
    model = MLPRegressor(warm_start=True, early_stopping=True, random_state=0).fit(X, X[:, 0])
    assert model.fit(X, R(500, seed=1)).best_validation_score_ < 0.3


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_softmax_of_many_classes_and_large_scores(dtype):
    X, y = (300 * R(74, 5)).astype(dtype), np.arange(74) % 37
    model = MLPClassifier((), solver="sgd", momentum=0, alpha=0, random_state=0)
    model.set_params(learning_rate_init=1e-3).partial_fit(X, y, classes=range(37))
    coef = model.coefs_[0].astype(float)
    logs = special.log_softmax(X @ coef + model.intercepts_[0], axis=1)
    assert model.partial_fit(X, y).loss_ == pytest.approx(-logs[range(74), y].mean(), rel=1e-5)
    gradient = X.T @ (np.exp(logs) - np.eye(37)[y]) / 74
    np.testing.assert_allclose(model.coefs_[0], coef - 1e-3 * gradient, atol=1e-5)


def test_any_threads_give_the_same_bits():
    X, y = R(430, 101).astype(np.float32), np.arange(430) % 3
    model = MLPClassifier((110, 53), max_iter=2, random_state=0)
    one, three = (flat(model.set_params(n_jobs=n_jobs).fit(X, y)) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one, three)
