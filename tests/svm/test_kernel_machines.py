"""The five kernel machines, against LIBSVM and against their own optimality conditions."""

import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, svm
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels, rbf_kernel
from sklearn.model_selection import cross_val_score

import manifit
from manifit import SVC, SVR, InputError, NuSVC, OneClassSVM
from tests.oracles import R
from tests.svm.objectives import dual_objective, kkt_violation

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def problem(name, n, d=6, classes=2, seed=0):
    """Return rows and a noisy, curved target of the kind that the named estimator takes."""
    X = R(n, d, seed=seed)
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 3] + 0.3 * R(n, seed=seed + 1)
    if "SVC" in name:
        return X, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    return (X, y) if "SVR" in name else (X + 1, None)


def scores(model, X):
    """Return a regressor's predictions, or any other machine's decision function."""
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


@pytest.mark.parametrize("n", [150, 900], ids=["whole", "working sets"])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian"])
@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_libsvm(name, kernel, n):
    X, y = problem(name, n)
    weight, new = np.exp(R(n, seed=5) / 2), problem(name, 1000, seed=7)[0]
    options = {"gamma": 0.2, "coef0": 1.0} | ({"nu": 0.65} if name == "NuSVC" else {})
    ours = getattr(manifit, name)(kernel=kernel, **options).fit(X, y, weight)
    K, K_new = (pairwise_kernels(Z, X, kernel, filter_params=True, **options) for Z in (X, new))
    peer = getattr(svm, name)(kernel="precomputed", tol=1e-7, **options).fit(K, y, weight)
    assert ours.certificate_.converged
    assert dual_objective(ours, K, y, weight) == pytest.approx(
        dual_objective(peer, K, y, weight), rel=1e-4
    )
    np.testing.assert_allclose(scores(ours, new), scores(peer, K_new), atol=0.02, rtol=0.01)
    if not is_regressor(ours):
        assert np.mean(ours.predict(new) == peer.predict(K_new)) >= 0.998


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", NAMES)
def test_attributes_have_scikit_learns_layout(name, classes, as_sparse):
    X, y = problem(name, 100, classes=classes)
    X = sparse.csr_array(X) if as_sparse else X
    options = {"kernel": "linear", "tol": 1e-9} | ({"nu": 0.9} if name == "NuSVC" else {})
    ours, peer = (getattr(m, name)(**options).fit(X, y) for m in (manifit, svm))
    shared = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "coef_"]
    own = ["offset_"] if name == "OneClassSVM" else []
    for key in [*shared, "shape_fit_", "fit_status_", *own]:
        a, b = getattr(ours, key), getattr(peer, key)
        assert sparse.issparse(a) == sparse.issparse(b), key
        a, b = (m.toarray() if sparse.issparse(m) else m for m in (a, b))
        assert np.shape(a) == np.shape(b), key
        np.testing.assert_allclose(a, b, atol=2e-3, err_msg=key)
    assert np.shape(ours.n_iter_) == np.shape(peer.n_iter_)


@pytest.mark.parametrize(
    "options", [{}, {"decision_function_shape": "ovo"}, {"break_ties": True}, {"gamma": "auto"}]
)
def test_many_classes_are_scored_and_voted_as_in_scikit_learn(options):
    X, y = problem("SVC", 1600, classes=5)
    y, new = np.array(list("ebdca"))[y], 2 * R(1000, 6, seed=3)
    options |= {"tol": 1e-7, "class_weight": {"a": 3.0}}
    ours, peer = SVC(**options).fit(2 * X, y), svm.SVC(**options).fit(2 * X, y)
    np.testing.assert_allclose(ours.decision_function(new), peer.decision_function(new), atol=1e-4)
    assert np.array_equal(ours.predict(new), peer.predict(new))
    assert np.array_equal(ours.class_weight_, peer.class_weight_)


def test_a_fit_with_a_thousand_free_variables_agrees_with_libsvm():
    X, y = R(1600, 12), R(1600, seed=1) > 0
    ours, peer = SVC(C=1000).fit(X, y), svm.SVC(C=1000, tol=1e-6).fit(X, y)
    assert ours.certificate_.converged
    assert np.count_nonzero(abs(ours.dual_coef_) < 1000) > 1000
    np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("sizes", [[60] * 14, [500, 400, 300, 50, 40]], ids=["small", "mixed"])
def test_pairs_of_any_size_agree_with_libsvm_on_any_number_of_threads(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = R(len(y), 5) + R(len(sizes), 5, seed=1)[y]
    options = {"C": 10, "decision_function_shape": "ovo"}
    one, three = (SVC(n_jobs=n, **options).fit(X, y).decision_function(X) for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    peer = svm.SVC(tol=1e-6, **options).fit(X, y)
    np.testing.assert_allclose(one, peer.decision_function(X), atol=0.01)


def test_the_sigmoid_kernel_reaches_a_stationary_point():
    X, y = problem("SVC", 900)
    model = SVC(kernel="sigmoid", gamma=0.3, coef0=-0.5).fit(X, y)
    assert kkt_violation(model, np.tanh(0.3 * X @ X.T - 0.5), y) <= 1e-3


@pytest.mark.parametrize("seed", range(12))
def test_the_certificate_is_the_true_violation(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([60, 700, 1300]), rng.choice([4, 30, 150])
    X, y = problem("SVC", n, d, seed=seed)
    X = (X * 10.0 ** rng.uniform(-3, 3) + rng.choice([0, 1e3])).astype(rng.choice(["f4", "f8"]))
    model = SVC(C=10 ** rng.uniform(-1, 3), tol=10.0 ** -rng.integers(2, 8)).fit(X, y)
    K = rbf_kernel(X - X.mean(axis=0, dtype=float), gamma=model._gamma)
    assert model.certificate_.converged
    assert model.certificate_.value == pytest.approx(kkt_violation(model, K, y), abs=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "laplacian"])
@pytest.mark.parametrize("density", [0.02, 0.3])
def test_sparse_rows_give_the_dense_model(kernel, density):
    X = sparse.random_array((800, 300), density=density, rng=0, format="csr")
    y = X @ R(300) > 0
    a, b = (SVC(kernel=kernel, gamma=0.02, tol=1e-5).fit(Z, y) for Z in (X, X.toarray()))
    for model, Z in ((a, X), (a, X.toarray()), (b, X)):
        expected = b.decision_function(X.toarray())
        np.testing.assert_allclose(model.decision_function(Z), expected, atol=1e-3)


@pytest.mark.parametrize("n", [90, 1200])
def test_given_kernels_give_the_built_in_model(n):
    X, y = problem("SVC", n, classes=3)
    new, options = R(50, 6, seed=9), {"tol": 1e-8, "decision_function_shape": "ovo"}
    expected = SVC(kernel="laplacian", gamma=1 / 6, **options).fit(X, y).decision_function(new)
    called = SVC(kernel=laplacian_kernel, **options).fit(X, y)
    given = SVC(kernel="precomputed", **options).fit(laplacian_kernel(X), y)
    np.testing.assert_allclose(called.decision_function(new), expected, atol=1e-6)
    np.testing.assert_allclose(
        given.decision_function(laplacian_kernel(new, X)), expected, atol=1e-6
    )
    assert cross_val_score(given, laplacian_kernel(X), y).mean() > 0.5


def test_a_kernel_function_takes_anything():
    def shared_letters(a, b):
        return np.array([[len(set(s) & set(t)) for t in b] for s in a])

    model = SVC(kernel=shared_letters).fit(["cat", "act", "dog", "god"], [0, 0, 1, 1])
    assert list(model.predict(["tack", "good"])) == [0, 1]


@pytest.mark.parametrize("megabytes", [0.001, 1])
def test_a_small_cache_is_kept_to_and_changes_nothing(megabytes):
    X, y = problem("SVC", 4500, 140, classes=3)
    expected = SVC(decision_function_shape="ovo").fit(X, y).decision_function(X[:200])
    tracemalloc.start()
    model = SVC(decision_function_shape="ovo", cache_size=megabytes).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.nbytes < 4 * len(X) ** 2 / 3
    np.testing.assert_allclose(model.decision_function(X[:200]), expected, atol=5e-3)


def test_threads_do_not_change_the_answer():
    X, y = problem("SVC", 2500, 40, classes=3)
    one, three = (SVC(n_jobs=n).fit(X, y) for n in (1, 3))
    assert np.array_equal(one.dual_coef_, three.dual_coef_)


def test_float32_rows_are_kept_and_predicted_closely():
    X, y = problem("SVC", 1500, 40)
    model = SVC().fit(X.astype(np.float32), y)
    assert model.support_vectors_.dtype == np.float32
    single, double = (model.decision_function(X.astype(kind)) for kind in ("f4", "f8"))
    np.testing.assert_allclose(single, double, atol=1e-4)


def test_s1_a_huge_polynomial_kernel_ends():
    X = [[1, 99999], [2, 99999]]
    assert list(SVC(kernel="poly", gamma=1).fit(X, [0, 1]).predict(X)) == [0, 1]


@pytest.mark.parametrize("n", [100, 800])
def test_a_scale_that_stalls_the_solver_is_named(n):
    X, y = problem("SVC", n)
    with pytest.warns(ConvergenceWarning, match="scale the columns"):
        model = SVC(kernel="poly", gamma=1).fit(X * [1, 1, 1, 1, 1e3, 1e5], y)
    assert model.fit_status_ == 1
    assert np.isfinite(model.decision_function(X)).all()


def test_unscaled_columns_under_a_linear_kernel_are_solved():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    assert kkt_violation(SVC(kernel="linear", C=100).fit(X, y), X @ X.T, y) <= 1e-3


def test_max_iter_stops_it():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert SVR(max_iter=5).fit(*problem("SVR", 900)).n_iter_ == 5


def test_a_nu_that_leaves_no_margin_is_named():
    with pytest.warns(ConvergenceWarning, match="raise nu"):
        model = NuSVC(nu=0.05, kernel="linear").fit(R(200, 2), R(200, seed=1) > 0)
    assert np.isfinite(model.dual_coef_).all()


def test_a_target_in_tiny_units_is_fitted_as_well():
    X, y = problem("SVR", 200)
    small = SVR(C=1e-6, epsilon=1e-7).fit(X, y * 1e-6 + 5)
    np.testing.assert_allclose((small.predict(X) - 5) * 1e6, SVR().fit(X, y).predict(X), atol=5e-3)


def test_a_flat_target_has_no_support_vectors():
    model = SVR().fit(R(20, 2), np.full(20, 3.0))
    assert len(model.support_) == 0
    assert model.predict(R(2, 2)) == pytest.approx(3)


def test_an_infinite_c_is_a_hard_margin():
    model = SVC(kernel="linear", C=np.inf).fit([[0], [1], [1.1], [3]], [0, 0, 1, 1])
    assert model.coef_[0, 0] == pytest.approx(20, rel=1e-3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_s2_predict_is_the_most_probable_class(kind, seed):
    X, y = R(20, 3, seed=seed), np.arange(20) % (2 + seed % 2)
    model = kind(probability=True, random_state=0).fit(X, y)
    p = model.predict_proba(X)
    assert np.array_equal(model.predict(X), p.argmax(axis=1))
    np.testing.assert_allclose(p.sum(axis=1), 1)


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_calibrated_and_as_good_as_libsvms(classes):
    X, y = problem("SVC", 6000, classes=classes)
    p = SVC(C=10, probability=True, random_state=0).fit(X[:1500], y[:1500]).predict_proba(X[1500:])
    with warnings.catch_warnings(action="ignore"):
        peer = svm.SVC(C=10, probability=True, random_state=0).fit(X[:1500], y[:1500])
        assert log_loss(y[1500:], p) < log_loss(y[1500:], peer.predict_proba(X[1500:])) + 0.01
    assert p.max(axis=1).mean() == pytest.approx(np.mean(p.argmax(axis=1) == y[1500:]), abs=0.04)


def test_a_class_of_one_row_still_gets_probabilities():
    model = SVC(probability=True).fit(R(9, 2), [0, 0, 0, 0, 1, 1, 1, 1, 2])
    assert np.isfinite(model.predict_log_proba(R(5, 2))).all()


@pytest.mark.parametrize("name", NAMES)
def test_s3_rows_with_no_weight_are_left_out(name):
    X, y = problem(name, 90, classes=3)
    kept = np.flatnonzero(R(90, seed=4) > -0.5)
    weight, model = np.isin(np.arange(90), kept), getattr(manifit, name)()
    if is_classifier(model):
        model.set_params(class_weight="balanced", probability=True, random_state=0)
    X[~weight] *= 50
    without = clone(model).fit(X[kept], None if y is None else y[kept])
    model.fit(X, y, weight)
    assert np.array_equal(model.support_, kept[without.support_])
    assert np.array_equal(model.support_vectors_, X[model.support_])
    np.testing.assert_allclose(scores(model, X), scores(without, X), atol=1e-9)
    if is_classifier(model):
        np.testing.assert_allclose(model.predict_proba(X), without.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (SVC(), R(4, 2), [1] * 4, "only one class"),
        (NuSVC(nu=0.9), R(8, 2), [*"aabbbbbb"], r'infeasible.*"a", "b".*at most 0\.5'),
        (OneClassSVM(nu=0), R(4, 2), None, "nu must be"),
        (SVC(kernel="precomputed"), R(4, 2), [0, 1] * 2, "must be square.*4 × 2"),
        (SVC(kernel="poly", gamma=1, degree=90), R(4, 2) * 1e4, [0, 1] * 2, "overflow"),
        (SVR(kernel="linear"), R(4, 2) * 1e100, [0, 1] * 2, "overflow"),
        (SVC(kernel=lambda a, b: a), R(4, 2), [0, 1] * 2, "must return that shape"),
        (SVC(kernel=lambda a, b: a @ b.T * np.inf), R(4, 2), [0, 1] * 2, "overflow"),
        (SVC(kernel="rfb"), R(4, 2), [0, 1] * 2, 'did you mean "rbf"'),
        (SVC(C=0), R(4, 2), [0, 1] * 2, "C must be"),
    ],
)
def test_bad_input_is_named(model, X, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, y)


def test_bad_new_rows_are_named():
    with pytest.raises(InputError, match="each of the 4 training rows"):
        SVC(kernel="precomputed").fit(np.eye(4), [0, 1] * 2).predict(np.eye(3))
    with pytest.raises(InputError, match="overflow at row 1"):
        SVC(kernel="poly").fit(R(4, 2), [0, 1] * 2).predict([[0, 0], [1e200, 0]])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", NAMES)
def test_a_precomputed_kernel_may_be_asymmetric_or_negative_by_rounding(name, dtype):
    X, y = problem(name, 80)
    X[0] = 0
    exact, eps = X @ X.T, np.finfo(dtype).eps
    rounded = (exact * (1 + 4 * eps * R(80, 80, seed=2))).astype(dtype)
    rounded[0, 0] = -2 * eps
    model = getattr(manifit, name)(kernel="precomputed", tol=1e-6)
    if name == "NuSVC":
        model.set_params(nu=0.7)
    expected = scores(clone(model).fit(exact, y), exact)
    np.testing.assert_allclose(scores(model.fit(rounded, y), rounded), expected, atol=1e-3)
