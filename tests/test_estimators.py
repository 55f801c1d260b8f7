"""What every estimator promises."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from anndata import AnnData
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators
from sklearn.utils.estimator_checks import parametrize_with_checks

import manifit
from tests.oracles import R

CLASSES = [
    found
    for found in (getattr(manifit, name) for name in manifit.__all__)
    if inspect.isclass(found)
    and issubclass(found, BaseEstimator)
    and found not in (manifit.TableModel, manifit.TableMap)  # They take tables: see tests/model.
]
# Tiny, degenerate inputs rightly draw these.
EXPECTED = (
    "ignore:(.* was lowered from|X is rank deficient|all rows are equal|the graph falls"
    "|with . neighbours|every label is|no label reaches|.* was still improving|the gradients of"
    "|Perceptron did not|.* neurons can hold|new data lies"
    "|y is a quantity|Harmony ignores y)"
)
pytestmark = pytest.mark.filterwarnings(EXPECTED)
# The checks give real numbers to networks of binary units, and fit each network many times.
SETTINGS = {
    "Autoencoder": {"max_iter": 5},
    "BernoulliRBM": {"n_components": 8},
    "BlendClassifier": {"cv": 2},
    "BlendRegressor": {"cv": 2},
    "BoltzmannMachine": {"binarize": 0.5, "n_iter": 5},
    "CellularNetwork": {"binarize": 0.5, "image_shape": (1, -1)},
    "HopfieldNetwork": {"binarize": 0.5},
    "SemiSupervisedMLP": {"max_iter": 20},
    "ThresholdNetwork": {"binarize": 0.0},
    "UMAP": {"n_epochs": 50},
}
REPEATS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
LOOSE = dict.fromkeys(REPEATS, "it asks for 7 digits, so tests/svm runs it with a tighter tol")
UNEQUAL = "its classes are so unequal that nu=0.5 is infeasible"
TREES = [
    f"{kind}{task}" for kind in ("BoostedTrees", "Blend") for task in ("Classifier", "Regressor")
]
EXPECTED_FAILURES = {
    **dict.fromkeys(["SVC", "SVR", "NuSVR", "OneClassSVM"], LOOSE),
    **dict.fromkeys(TREES, dict.fromkeys(REPEATS, "rows are sampled, and held out, one by one")),
    "NuSVC": dict.fromkeys([*REPEATS, "check_class_weight_classifiers"], UNEQUAL),
    "Perceptron": dict.fromkeys(REPEATS, "one long step is not several short ones"),
    "BernoulliRBM": dict.fromkeys(
        ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
        "score_samples flips a random feature of each row, as scikit-learn's does",
    ),
    "SemiSupervisedMLP": {"check_classifiers_classes": "it uses -1, which means no label here"},
}

every_estimator = pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)


def seeded(kind):
    estimator = kind(**SETTINGS.get(kind.__name__, {}))
    return (
        estimator.set_params(random_state=0)
        if "random_state" in estimator.get_params()
        else estimator
    )


def problem(estimator):
    X = R(120, 4)
    score = X @ [1, -1, 0.5, 0] + R(120, seed=1)
    if type(estimator).__name__ in ("GammaRegressor", "PoissonRegressor"):
        return X, np.exp(score / 3)
    return X, np.digitize(score, [-1, 1]) if is_classifier(estimator) else score


def output(estimator, X):
    for method in ("predict_proba", "predict", "transform"):
        if hasattr(estimator, method):
            return getattr(estimator, method)(X)
    return estimator.embedding_


@parametrize_with_checks(
    [kind(**SETTINGS.get(kind.__name__, {})) for kind in CLASSES],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES.get(type(estimator).__name__, {}),
)
def test_scikit_learn_checks(estimator, check):
    if check.func.__name__.endswith("format_decision_function"):  # which would skip itself
        assert not hasattr(estimator, "decision_function")
    else:
        check(estimator)


@every_estimator
def test_takes_scikit_learns_parameters_in_its_order(kind):
    with warnings.catch_warnings(action="ignore"):
        peer = dict(all_estimators()).get(kind.__name__, kind)
    theirs, ours = (inspect.signature(k).parameters for k in (peer, kind))
    since_1_9 = {"LogisticRegression": {"alpha"}, "LogisticRegressionCV": {"alphas"}}
    assert theirs.keys() - ours.keys() <= since_1_9.get(kind.__name__, set()), sklearn.__version__
    positional = [[n for n, p in s.items() if p.kind != p.KEYWORD_ONLY] for s in (theirs, ours)]
    assert positional[0] == positional[1][: len(positional[0])]


@every_estimator
def test_survives_pickle_and_a_model_file_bit_for_bit(kind, tmp_path):
    X, y = problem(kind())
    model = seeded(kind).fit(X, y)
    manifit.save(model, tmp_path / "model")
    new = R(30, 4, seed=2)
    for copy in (pickle.loads(pickle.dumps(model)), manifit.load(tmp_path / "model")):
        assert np.array_equal(output(copy, new), output(model, new))
        assert repr(copy) == repr(model)
        assert {name for name in vars(model) if name.endswith("_")} <= vars(copy).keys()


@every_estimator
def test_works_in_a_pipeline_under_a_grid_search(kind):
    X, y = problem(kind())
    pipeline = make_pipeline(manifit.PCA(), seeded(kind))
    grid = {f"{pipeline.steps[0][0]}__n_components": [3, 4]}

    def most_components(fitted, held_out, y):
        answers = output(fitted, held_out)
        assert len(answers) == len(held_out)
        assert np.isfinite(answers).all()
        return fitted[0].n_components_

    search = GridSearchCV(pipeline, grid, scoring=most_components, cv=2, error_score="raise")
    direct = clone(pipeline).set_params(**dict.fromkeys(grid, 4)).fit(X, y)
    new = R(30, 4, seed=2)
    np.testing.assert_allclose(output(search.fit(X, y), new), output(direct, new))


@every_estimator
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_takes_frames(kind, frame):
    X, y = problem(kind())
    table = frame(dict(zip("abcd", X.T, strict=True)))
    model = seeded(kind).fit(table, y)
    assert list(model.feature_names_in_) == list("abcd")
    if kind is not manifit.TableEncoder:  # which scales a matrix and a table differently
        np.testing.assert_allclose(output(model, table), output(clone(model).fit(X, y), X))


@every_estimator
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_names_the_cell_that_is_not_finite(kind, value, word):
    X, y = problem(kind())
    X[17, 2] = value
    if word == "NaN" and kind.__name__.startswith("BoostedTrees"):
        assert np.isfinite(output(seeded(kind).fit(X, y), X)).all()  # Trees take gaps.
        return
    with pytest.raises(manifit.InputError, match=f"{word} at row 17, column 2"):
        kind().fit(X, y)


@every_estimator
def test_refuses_no_rows(kind):
    with pytest.raises(manifit.InputError, match="no rows"):
        kind().fit(np.empty((0, 3)), np.empty(0))


@every_estimator
def test_prints_nothing(kind, capsys):
    seeded(kind).fit(*problem(kind()))
    assert capsys.readouterr() == ("", "")


@every_estimator
def test_a_fit_that_fails_leaves_the_last_one_whole(kind):
    X, y = problem(kind())
    model = seeded(kind).fit(X, y)
    expected = output(model, X)
    with pytest.raises(manifit.InputError):
        model.fit(np.c_[X, np.full(len(X), np.inf)], y + 10)
    np.testing.assert_array_equal(output(model, X), expected)


@every_estimator
def test_a_new_fit_forgets_all_of_the_last(kind):
    X, y = problem(kind())
    model = seeded(kind).fit(pl.DataFrame(X[::-1, :3]), y)
    refitted, fresh = model.fit(X, y), seeded(kind).fit(X, y)
    assert vars(refitted).keys() == vars(fresh).keys()
    np.testing.assert_array_equal(output(refitted, X), output(fresh, X))


@every_estimator
def test_an_anndata_stands_for_its_matrix(kind):
    X, y = problem(kind())
    model = seeded(kind).fit(AnnData(X), y)
    np.testing.assert_array_equal(output(model, AnnData(X)), output(clone(model).fit(X, y), X))
