"""Each way of fitting sets all the stored attributes, and a fit that fails leaves the last one."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

from manifit import (
    Autoencoder,
    BernoulliRBM,
    HopfieldNetwork,
    InputError,
    MLPClassifier,
    MLPRegressor,
    Perceptron,
    SemiSupervisedMLP,
)
from tests.oracles import R

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.* neurons can hold"
)
X, Y = (R(60, 5) > 0).astype(float), np.arange(60) % 3
SHORT = {"hidden_layer_sizes": 3, "max_iter": 2, "random_state": 0}
INCREMENTAL = [
    MLPClassifier(**SHORT),
    MLPClassifier(**SHORT, pretrain="rbm", pretrain_iter=1, n_init=2),
    MLPRegressor(**SHORT, solver="sgd", scale_target=True),
    *(Perceptron(variant=variant, max_iter=2) for variant in ("plain", "averaged", "pocket")),
    BernoulliRBM(2, n_iter=0, random_state=0),
    HopfieldNetwork(random_state=0),
]
OTHERS = [
    MLPClassifier(**SHORT, solver="lbfgs"),
    MLPRegressor(**SHORT, early_stopping=True),
    Autoencoder(**SHORT, pretrain="autoencoder", pretrain_iter=1),
    SemiSupervisedMLP(**SHORT),
]


def state(model):
    """Return the bytes of each stored attribute. One that is not set raises an error."""
    return {name: pickle.dumps(vars(model)[name]) for name in model._stored.values()}


def partial_fit(model):
    if isinstance(model, MLPClassifier | Perceptron):
        return model.partial_fit(X, Y, classes=[0, 1, 2])
    return model.partial_fit(X, Y)


@pytest.mark.parametrize("model", INCREMENTAL + OTHERS, ids=str)
def test_a_second_fit_starts_afresh_unless_it_is_warm(model):
    expected = state(clone(model).fit(X, Y))
    model = clone(model).fit(X[:40, :3], Y[:40] % 2)
    assert state(model.fit(X, Y)) == expected
    if "warm_start" in model.get_params():
        assert state(model.set_params(warm_start=True).fit(X, Y)) != expected


@pytest.mark.parametrize("model", INCREMENTAL, ids=str)
def test_a_partial_fit_that_fails_leaves_no_trace(model):
    expected, model = clone(model), clone(model)
    for _ in range(2):
        with pytest.raises(InputError, match="NaN"):
            model.partial_fit(np.full((60, 5), np.nan), Y)
        assert vars(model).keys() == vars(expected).keys()
        assert state(partial_fit(model)) == state(partial_fit(expected))


@pytest.mark.parametrize("variant", ["plain", "averaged", "pocket"])
def test_a_warm_perceptron_keeps_none_of_a_refused_start(variant):
    model = Perceptron(variant=variant, max_iter=2, warm_start=True).fit(X, Y)
    before = state(model)
    with pytest.raises(InputError, match="intercept_init must"):
        model.fit(X, Y, coef_init=np.full((3, 5), 99.0), intercept_init=[0])
    assert state(model) == before


@pytest.mark.filterwarnings("ignore:BernoulliRBM has taken its values")
def test_an_rbm_that_diverges_keeps_its_weights_and_chains():
    model = BernoulliRBM(2, n_iter=1, random_state=0).fit(X)
    before = state(model)
    with pytest.raises(InputError, match="diverged"):
        model.set_params(learning_rate=1e300).partial_fit(X * 1e300)
    # The failed epoch has used up one random draw, as a call of ``gibbs`` would use some.
    assert state(model) | {"random_state_": None} == before | {"random_state_": None}
