"""A caller's own estimators in a comparison, and the race that drops hopeless models."""

import numpy as np
import pandas as pd
import pytest
from sklearn import compose, ensemble, linear_model, model_selection, pipeline, preprocessing

import manifit
from manifit import InputError, compare
from tests.oracles import R

X = pd.DataFrame({"a": R(200), "town": np.resize([*"xyz"], 200)}, index=np.arange(200)[::-1])
y = X.a**2 + (X.town == "x") + R(200, seed=1) / 5


def test_an_external_estimator_gets_the_callers_frame_and_the_same_folds_but_is_never_the_model(
    tmp_path,
):
    encode = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["town"]), remainder="passthrough"
    )
    forest = pipeline.make_pipeline(encode, ensemble.RandomForestRegressor(20, random_state=0))
    found = compare(X, y, models=["ridge", "linear", "blend", ("my forest", forest)])
    folds = model_selection.KFold(5, shuffle=True, random_state=0)
    assert found.trials[0].name == "my forest"
    np.testing.assert_allclose(
        found.trials[0].scores, model_selection.cross_val_score(forest, X, y, cv=folds)
    )
    assert found.best != "my forest"
    assert f"my forest scores higher than {found.best}." in str(found)
    assert "my forest" in found.report().html
    manifit.save(found.model, tmp_path / "model")  # A file could not hold the forest.


def test_an_estimator_that_refuses_text_gets_encoded_features_and_one_that_fails_is_named():
    broken = linear_model.Ridge(alpha=-1)
    found = compare(
        X, y, models=["ridge", ("ols", linear_model.LinearRegression()), ("bad", broken)]
    )
    scores = {trial.name: trial.score for trial in found.trials}
    assert scores["ols"] == pytest.approx(scores["ridge"], abs=0.05)
    assert found.notes[-1].startswith("ols was given encoded features")
    assert "alpha" in found.skipped["bad"]


def test_an_external_estimator_alone_meets_all_the_usual_models():
    found = compare(X, y > 1, models=[("mine", linear_model.RidgeClassifier())], metric="roc_auc")
    assert {"mine", "trees", "blend"} <= {trial.name for trial in found.trials}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (("ridge", linear_model.Ridge()), "is taken"),
        (linear_model.Ridge(), "or a pair"),
        (("mine", linear_model.Ridge), "or a pair"),
    ],
)
def test_a_malformed_external_estimator_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        compare(X, y, models=[model])


def test_an_external_estimator_that_cannot_be_cloned_is_copied():
    class LikeCatBoost(linear_model.Ridge):
        def __init__(self, alpha=(1,)):
            super().__init__([*alpha])

    found = compare(X[["a"]], y, models=["ridge", ("odd", LikeCatBoost())])
    assert not found.skipped
