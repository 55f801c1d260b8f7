"""The shape of ``intercept_`` with ``fit_intercept=False``, which released programs rely on."""

import inspect

import numpy as np
import pytest
from sklearn import linear_model, svm

import manifit
from tests.oracles import R

X = R(30, 3)
TARGETS = {
    "vector": X @ [1, 2, 3] + R(30, seed=1) / 10,
    "column": X @ R(3, 1, seed=1),
    "two targets": X @ R(3, 2, seed=1),
    "two classes": X[:, 0] > 0,
    "three classes": X.argmax(axis=1),
}
MANY_TARGETS = {"vector": (), "column": (1,), "two targets": (2,)}
ONE_TARGET = {"vector": (), "column": ()}
CLASSES = {"two classes": (1,), "three classes": (3,)}
SHAPES = {
    "ElasticNet": MANY_TARGETS,
    "ElasticNetCV": ONE_TARGET,
    "GammaRegressor": ONE_TARGET,
    "HuberRegressor": ONE_TARGET,
    "Lasso": MANY_TARGETS,
    "LassoCV": ONE_TARGET,
    "LinearRegression": MANY_TARGETS,
    "LinearSVC": CLASSES,
    "LinearSVR": {"vector": (1,), "column": (1,)},
    "LogisticRegression": CLASSES,
    "LogisticRegressionCV": CLASSES,
    "Perceptron": CLASSES,
    "PoissonRegressor": ONE_TARGET,
    "QuantileRegressor": ONE_TARGET,
    "Ridge": MANY_TARGETS,
    "RidgeCV": MANY_TARGETS,
    "TotalLeastSquares": ONE_TARGET,
    "TweedieRegressor": ONE_TARGET,
}
# scikit-learn gives these an array. It gives all the others the number 0.0, whatever the target.
ARRAYS_IN_SCIKIT_LEARN = {"LogisticRegression", "LogisticRegressionCV", "Perceptron"}


def test_every_estimator_with_the_parameter_is_listed():
    public = {name: getattr(manifit, name) for name in manifit.__all__}
    estimators = {name: kind for name, kind in public.items() if hasattr(kind, "fit")}
    found = {n for n, k in estimators.items() if "fit_intercept" in inspect.signature(k).parameters}
    assert found == SHAPES.keys()


@pytest.mark.filterwarnings("ignore")  # Only the shapes matter here.
@pytest.mark.parametrize(("name", "target"), [(n, t) for n in SHAPES for t in SHAPES[n]])
def test_the_intercept_is_zero_in_the_shape_that_a_fitted_one_has(name, target):
    kind, y, shape = getattr(manifit, name), TARGETS[target], SHAPES[name][target]
    y = np.exp(y) if name in ("GammaRegressor", "PoissonRegressor") else y
    intercept = kind(fit_intercept=False).fit(X, y).intercept_
    np.testing.assert_array_equal(intercept, np.zeros(shape), strict=True)
    assert np.shape(kind().fit(X, y).intercept_) == shape
    if peer := getattr(linear_model, name, None) or getattr(svm, name, None):
        theirs = peer(fit_intercept=False).fit(X, y).intercept_
        assert np.shape(theirs) == (shape if name in ARRAYS_IN_SCIKIT_LEARN else ())
