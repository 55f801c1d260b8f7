"""Weights, exposures, quantiles, costs, constraints and metrics, from the folds to the file."""

import json
import re
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import metrics
from sklearn.base import clone
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import manifit
from manifit import InputError, compare
from tests.commands import run

BLEND = ["ridge", "trees", "blend"]


def people(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    age, income = rng.normal(size=(2, rows))
    town, years = rng.choice(["Ely", "Rye", "Wells"], rows), rng.uniform(0.1, 3, rows)
    rate = np.exp(age / 2 + 0.5 * (town == "Rye"))
    risk = 1 / (1 + np.exp(1.3 + income + np.sin(3 * income) - age / 2))
    return pd.DataFrame(
        {
            "age": age,
            "income": income,
            "town": town,
            "years": years,
            "weight": np.where(age > 0, 6.0, 1.0),
            "rate": rate,
            "claims": rng.poisson(rate * years),
            "price": 100 * rate * np.exp(rng.normal(0, 0.5, rows)),
            "status": np.where(rng.random(rows) < risk, "bad", "good"),
            "band": np.array(["low", "mid", "top"])[
                np.digitize(age + rng.normal(size=rows), [0, 2])
            ],
        }
    )


TRAIN, NEW = people(), people(20_000, seed=1)
FEATURES = ["age", "income", "town"]


def fit(target, rows=TRAIN, models=BLEND, **aims):
    named = [
        own for own in (aims.get("sample_weight"), aims.get("exposure")) if isinstance(own, str)
    ]
    return compare(rows[[*FEATURES, target, *named]], target, models=models, **aims)


AIMS = {
    "weights": ("price", {"sample_weight": "weight"}),
    "exposure": ("claims", {"exposure": "years"}),
    "quantile": ("price", {"quantile": 0.9}),
    "mape": ("price", {"metric": "mape"}),
    "rmsle": ("claims", {"metric": "rmsle"}),
    "costs": (
        "status",
        {"costs": {"bad": 5}, "monotonic": {"income": -1}, "sample_weight": "weight"},
    ),
    "many costs": ("band", {"costs": {"top": 10, "mid": 2}}),
}


@pytest.fixture(scope="module")
def fits():
    return {
        name: fit(target, models=["logistic", *BLEND[1:]] if "costs" in aims else BLEND, **aims)
        for name, (target, aims) in AIMS.items()
    }


@pytest.mark.parametrize("name", AIMS)
def test_a_file_a_clone_and_the_code_give_the_same_model(fits, name, tmp_path):
    found, (target, aims) = fits[name], AIMS[name]
    expected = found.model.predict(NEW[:200])
    manifit.save(found.model, tmp_path / "model")
    loaded = manifit.load(tmp_path / "model")
    scope = {"X": TRAIN[[*FEATURES, target, *filter(TRAIN.__contains__, map(str, aims.values()))]]}
    exec(found.code, scope)
    for model in (loaded, scope["model"]):
        np.testing.assert_array_equal(model.predict(NEW[:200]), expected)
    np.testing.assert_array_equal(manifit.predict(loaded, NEW[:200])["prediction"], expected)
    again = clone(loaded).fit(TRAIN).predict(NEW[:200])
    if "costs" in aims:
        np.testing.assert_array_equal(again, expected)
    else:  # A clone's folds have more bags, which moves a correction a little.
        np.testing.assert_allclose(again, expected, rtol=0.03)


@pytest.mark.parametrize("name", ["weights", "exposure", "quantile", "mape", "rmsle"])
def test_reasons_add_up_and_intervals_hold(fits, name):
    model, (target, aims) = fits[name].model, AIMS[name]
    reasons = manifit.explain(model, NEW[:5])
    total = reasons.base + reasons.values.sum(axis=1)
    expected = model.predict(NEW[:5], exposure=1 if "exposure" in aims else None)
    np.testing.assert_allclose(np.exp(total) if "log" in reasons.scale else total, expected, 1e-4)
    assert reasons.scale.endswith("rate" if "exposure" in aims else "prediction")
    bounds = manifit.predict(model, NEW, interval=0.9)
    held = NEW[target].between(bounds["lower"], bounds["upper"])
    weight = NEW["weight"] if name == "weights" else None
    assert np.average(held, weights=weight) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("model", ["trees", "ridge", "kernel"])
@pytest.mark.parametrize("aims", [{"metric": "mape"}, {"quantile": 0.2}, {"metric": "rmsle"}])
def test_one_models_reasons_add_up_on_their_stated_scale(model, aims):
    fitted = fit("price", TRAIN[:300], [model], **aims).model
    reasons = manifit.explain(fitted, NEW[:5])
    total = reasons.base + reasons.values.sum(axis=1)
    found = np.exp(total) if reasons.scale == "log of the prediction" else total
    np.testing.assert_allclose(found, fitted.predict(NEW[:5]), rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("weights", lambda y, p: metrics.r2_score(y, p, sample_weight=NEW["weight"])),
        ("exposure", lambda y, p: -metrics.mean_poisson_deviance(y, p)),
        ("quantile", lambda y, p: -metrics.mean_pinball_loss(y, p, alpha=0.9)),
        ("mape", lambda y, p: -metrics.mean_absolute_percentage_error(y, p)),
        ("rmsle", lambda y, p: -metrics.root_mean_squared_log_error(y, p)),
        ("many costs", lambda y, p: -np.mean((y != p) * y.map({"top": 10, "mid": 2, "low": 1}))),
    ],
)
def test_the_scores_are_scikit_learns(fits, name, expected):
    target, aims = AIMS[name]
    found = fit(target, models=["trees"], test=NEW, **aims)
    assert found.test_score == pytest.approx(expected(NEW[target], found.model.predict(NEW)))
    stated = fits[name].trials[0].score
    assert stated == pytest.approx(expected(NEW[target], fits[name].model.predict(NEW)), rel=0.15)


@pytest.mark.parametrize(
    ("metric", "function"),
    [
        ("accuracy", metrics.accuracy_score),
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
        ("neg_log_loss", lambda y, p, **weights: -metrics.log_loss(y, p, **weights)),
    ],
)
def test_weighted_scores_of_classes(metric, function):
    found = fit("status", models=["logistic"], metric=metric, sample_weight="weight", test=NEW)
    is_bad, model = NEW["status"] == "bad", found.model
    own = model.predict(NEW) == "bad" if metric == "accuracy" else model.predict_proba(NEW)[:, 0]
    assert found.test_score == pytest.approx(function(is_bad, own, sample_weight=NEW["weight"]))


@pytest.mark.parametrize("model", ["ridge", "lasso", "kernel", "trees", "mlp", "linear"])
def test_weights_decide_between_rows_that_disagree(model):
    rng = np.random.default_rng(0)
    x, is_heavy = rng.normal(size=(1000, 1)), rng.random(1000) < 0.5
    y = np.where(is_heavy, 1, -1) * x[:, 0] + rng.normal(0, 0.1, 1000)
    found = compare(x, y, sample_weight=np.where(is_heavy, 9e6, 1e6), models=[model])
    assert np.diff(found.model.predict([[-1.0], [1.0]]))[0] / 2 == pytest.approx(0.8, abs=0.15)


def test_weighted_p_values_are_robust_and_rows_of_no_weight_are_left_out():
    rows = TRAIN[["age", "income", "price", "weight"]].copy()
    rows.loc[:49, ["weight", "price"]] = 0, -1e9
    found = compare(rows, "price", sample_weight="weight", models=["linear"])
    kept = rows[50:]
    peer = sm.WLS(kept["price"], sm.add_constant(kept[["age", "income"]]), kept["weight"])
    summary, expected = found.model[-1].summary(), peer.fit(cov_type="HC1")
    np.testing.assert_allclose(summary.coef, expected.params)
    np.testing.assert_allclose(summary.std_err, expected.bse)
    assert found.predictions.null_count() == 50
    assert [*found.model.schema_.columns] == ["age", "income"]


def test_weights_shape_the_baseline_the_threshold_and_the_background():
    rows = TRAIN.assign(weight=np.where(TRAIN["status"] == "bad", 0.1, 1))
    found = fit("status", rows, ["logistic"], sample_weight="weight", metric="accuracy")
    share = np.average(rows["status"] == "good", weights=rows["weight"])
    assert found.baseline.score == pytest.approx(share, abs=0.002)
    flagged, is_bad = found.predictions.to_numpy() == "bad", rows["status"] == "bad"
    precision = metrics.precision_score(is_bad, flagged, sample_weight=rows["weight"])
    assert found.threshold.precision == pytest.approx(precision)
    background = fit("price", people(4000), ["ridge"], sample_weight="weight").model.background_
    assert background.rows["age"].mean() == pytest.approx(0.8 * 5 / 7, abs=0.08)


def test_an_exposure_gives_the_rates_and_the_total(fits):
    model = fits["exposure"].model
    assert np.median(np.abs(model.predict(NEW, exposure=1) / NEW["rate"] - 1)) < 0.06
    assert model.predict(TRAIN).sum() == pytest.approx(TRAIN["claims"].sum())
    rows = NEW[:3].assign(years=[0, 1, 2.0], other=[0, 3, 6.0])
    columns = manifit.predict(model, rows, interval=0.9)
    np.testing.assert_allclose(columns["prediction"], columns["rate"] * [0, 1, 2])
    assert columns["upper"].iloc[0] == 0
    for given in ("other", [0, 3, 6]):
        np.testing.assert_allclose(model.predict(rows, given), 3 * columns["prediction"])
    with pytest.raises(InputError, match=r'lacks the exposure "years".*exposure=1 for rates'):
        model.predict(rows[FEATURES])
    with pytest.raises(InputError, match=r'"years", row 1 .* exposure is missing'):
        model.predict(rows.assign(years=[1, None, 2]))


def test_a_poisson_model_with_an_exposure_is_that_with_an_offset():
    rows = TRAIN[["age", "income", "claims", "years"]]
    summary = (
        compare(rows, "claims", exposure="years", models=["poisson"])
        .model[-1]
        .summary(robust=False)
    )
    X = sm.add_constant(rows[["age", "income"]])
    expected = sm.GLM(rows["claims"], X, sm.families.Poisson(), exposure=rows["years"]).fit()
    np.testing.assert_allclose(summary.coef, expected.params, atol=1e-5)
    np.testing.assert_allclose(summary.std_err, expected.bse, rtol=1e-4)


def test_claims_of_zero_or_one_are_counts_and_a_matrix_takes_its_exposures_apart():
    X, years = TRAIN[["age"]].to_numpy(), TRAIN["years"].to_numpy() * (np.arange(1500) > 9)
    found = compare(X, (TRAIN["claims"] * years > 0).astype(int), exposure=years, models=["ridge"])
    assert found.metric == "neg_mean_poisson_deviance"
    assert "leaves out 10 rows where it is 0" in " ".join(found.notes)
    np.testing.assert_allclose(found.model.predict(X, years), found.model.predict(X, 1) * years)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("model", ["trees", "quantile", "ridge"])
def test_a_quantile_covers_as_it_says(model, level):
    found = fit("price", models=[model], quantile=level)
    assert np.mean(NEW["price"] <= found.model.predict(NEW)) == pytest.approx(level, abs=0.03)


def test_a_quantile_follows_the_spread(fits):
    ratios = fits["quantile"].model.predict(NEW) / (100 * NEW["rate"] * np.exp(0.5 * 1.2816))
    assert np.median(np.abs(ratios - 1)) < 0.08
    assert re.match(r"In (89|90)\.\d% of the rows, price is at or below", fits["quantile"].answer)


def test_the_percentage_error_is_least_below_the_median(fits):
    ratios = fits["mape"].model.predict(NEW) / (100 * NEW["rate"])
    assert np.median(ratios) == pytest.approx(np.exp(-0.25), abs=0.04)


@pytest.mark.parametrize("name", ["costs", "many costs"])
def test_the_decision_has_the_least_expected_cost(fits, name):
    found, (target, aims) = fits[name], AIMS[name]
    classes = found.model.classes_
    costs = np.array([aims["costs"].get(own, 1) for own in classes])
    expected = classes[(found.model.predict_proba(NEW) * costs).argmax(axis=1)]
    np.testing.assert_array_equal(found.model.predict(NEW), expected)
    weight = TRAIN["weight"] if name == "costs" else None
    paid = costs[np.searchsorted(classes, TRAIN[target])]
    constant = min(np.average(paid * (TRAIN[target] != own), weights=weight) for own in classes)
    stated = re.match(r"Its decisions cost (\S+) for each row, against (\S+) ", found.answer)
    own = np.average(paid * (TRAIN[target] != found.predictions.to_numpy()), weights=weight)
    assert [*map(float, stated.groups())] == pytest.approx([own, constant], abs=0.006)
    assert found.answer.partition('"')[0] in found.report().html


@pytest.mark.filterwarnings("ignore:the rows' trend")
@pytest.mark.parametrize(
    ("target", "models", "aims"),
    [
        ("price", [], {}),
        ("price", ["linear"], {}),
        ("price", ["lasso", "trees", "blend"], {"quantile": 0.8}),
        ("claims", ["poisson"], {"exposure": "years"}),
        ("status", [], {}),
        ("status", ["logistic"], {}),
    ],
)
def test_the_winner_keeps_the_constraints_even_against_the_rows(target, models, aims):
    found = fit(target, TRAIN[:600], models, monotonic={"age": -1, "income": 1}, **aims)
    assert not {"kernel", "mlp"} & {trial.name for trial in found.trials}
    grid, rows = np.linspace(-3, 3, 40), NEW.loc[np.arange(30).repeat(40)]
    for model in (found.model, clone(found.model).fit(TRAIN[:600])):
        for column, direction in (("age", -1), ("income", 1)):
            moved = rows.assign(**{column: np.tile(grid, 30)})
            own = model.predict_proba(moved)[:, 0] if target == "status" else model.predict(moved)
            assert (direction * np.diff(own.reshape(30, 40))).min() >= -1e-5 * own.max()
    assert 'can only rise with "income", and can only fall with "age"' in str(
        manifit.describe(found.model)
    )


def test_a_constraint_is_of_the_class_that_is_one_and_a_reversed_one_is_questioned():
    rows = TRAIN.assign(paid=(TRAIN["status"] == "good").astype(int))
    found = fit("paid", rows, ["logistic"], monotonic={"INCOME": 1})
    assert 'that paid is "1" can only rise with "INCOME"' in " ".join(found.findings)
    assert found.model[-1].coef_[0, 1] > 0.5
    with pytest.warns(UserWarning, match='trend in "income" goes against'):
        fit("status", models=["logistic"], monotonic={"income": 1})


def test_a_clone_keeps_the_class_of_a_constraint_although_that_class_becomes_rare():
    is_bad = TRAIN["status"] == "bad"
    common = pd.concat([TRAIN[is_bad], TRAIN[~is_bad][: is_bad.sum() * 3 // 2]])
    rare = pd.concat([TRAIN[is_bad][:150], TRAIN[~is_bad]])
    found = fit("status", common, ["logistic"], monotonic={"income": 1})
    assert 'status is "good" can only rise' in " ".join(found.findings)
    assert clone(found.model).fit(rare)[-1].coef_[0, 1] > 0.5


def test_no_prediction_is_negative_if_no_target_was_and_the_reasons_still_add_up():
    rows, new = (
        own.assign(spent=(own["age"] + own["income"]).clip(0) ** 1.2) for own in (TRAIN, NEW)
    )
    model = fit("spent", rows[:400], ["ridge", "kernel", "blend"], metric="mae").model
    floored = new[model.predict(new) <= 0][:5]
    assert len(floored) == 5
    np.testing.assert_array_equal(model.predict(floored), 0)
    reasons = manifit.explain(model, floored)
    np.testing.assert_allclose(reasons.base + reasons.values.sum(axis=1), 0, atol=1e-6)
    low = fit("claims", models=["trees"], quantile=0.1).model.predict(NEW)
    assert low.min() == 0
    assert np.mean(NEW["claims"] <= low) >= 0.1


def test_a_quantile_in_time_is_corrected_only_by_earlier_rows():
    t = np.arange(1200)
    rows = {"t": t, "y": t / 100 + np.random.default_rng(0).normal(size=1200)}
    found = compare(rows, "y", time="t", quantile=0.5, models=["trees"])
    rows["y"][-150:] += 50
    changed = compare(rows, "y", time="t", quantile=0.5, models=["trees"])
    np.testing.assert_array_equal(changed.trials[0].scores[:4], found.trials[0].scores[:4])


def test_a_quantile_with_an_exposure_holds_for_that_share_of_the_rows():
    rng = np.random.default_rng(0)
    rows, new = (own.assign(years=rng.choice([0.05, 3], len(own))) for own in (TRAIN, NEW))
    rows, new = (own.assign(y=rng.gamma(3 * own["rate"] * own["years"])) for own in (rows, new))
    model = fit("y", rows, ["trees"], exposure="years", quantile=0.5).model
    assert np.mean(new["y"] <= model.predict(new)) == pytest.approx(0.5, abs=0.04)


def test_intervals_widen_for_a_far_longer_exposure(fits):
    rows = NEW[:2000].assign(years=60)
    claims = np.random.default_rng(0).poisson(rows["rate"] * 60)
    bounds = manifit.predict(fits["exposure"].model, rows, interval=0.9)
    assert np.mean((bounds["lower"] <= claims) & (claims <= bounds["upper"])) > 0.88


def test_very_uneven_weights_are_told_of_and_score_reads_its_weights(fits):
    with pytest.warns(UserWarning, match="count as about 3"):
        fit("price", TRAIN[:200], ["ridge"], sample_weight=np.where(np.arange(200) < 3, 1e6, 1))
    model = fits["weights"].model
    expected = metrics.r2_score(NEW["price"], model.predict(NEW), sample_weight=NEW["weight"])
    assert model.score(NEW) == pytest.approx(expected)


def test_a_cost_of_1_is_for_true():
    found = fit("bad", TRAIN.assign(bad=TRAIN["status"] == "bad"), ["logistic"], costs={"1": 3})
    assert (found.threshold.label, found.threshold.value) == (True, 0.25)


@pytest.mark.parametrize(
    "metric", [metrics.mean_gamma_deviance, lambda y, p: np.mean((np.log(y) - np.log(p)) ** 2)]
)
def test_a_callable_that_refuses_a_models_predictions_fails_only_that_model(metric):
    rows = TRAIN.assign(price=TRAIN["price"] ** 2)
    found = fit("price", rows, ["linear", "trees", "blend"], metric=metric)
    assert "the metric" in found.skipped["linear"]
    assert "trees" in str(found)


@pytest.mark.parametrize(
    ("metric", "name", "model"),
    [
        (metrics.roc_auc_score, "roc_auc", "logistic"),
        (metrics.log_loss, "neg_log_loss", "logistic"),
        (metrics.get_scorer("roc_auc"), "roc_auc", "linear-svm"),
    ],
)
def test_a_callable_gets_the_probabilities_or_scores_that_it_asks_for(metric, name, model):
    given, named = (fit("status", models=[model], metric=own).trials[0] for own in (metric, name))
    np.testing.assert_allclose(given.scores, named.scores)


def test_the_blend_follows_a_callable():
    found = fit("price", models=["linear", "trees", "blend"], metric=shortfall)
    scores = {trial.name: trial.score for trial in found.trials}
    assert scores["blend"] > 1.02 * scores["trees"]


def test_a_constraint_on_a_column_of_a_matrix():
    X, y = TRAIN[["age", "income"]].to_numpy(), TRAIN["age"] + np.sin(4 * TRAIN["age"])
    model = compare(X, y, monotonic={0: 1}, models=BLEND).model
    assert np.diff(model.predict(np.c_[np.linspace(-2, 2, 200), np.zeros(200)])).min() >= -1e-6


def test_a_log_link_is_tried_unasked_and_kept_only_if_it_scores_better():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 6))
    product, total = np.exp(X.sum(axis=1) / 2), np.exp(X).sum(axis=1)
    for y, loss in ((product, "poisson"), (total, "squared_error"), (X[:, 0] + 9, "squared_error")):
        assert compare(X, y, models=["trees"]).model[-1].loss == loss


def shortfall(y, predicted, sample_weight=None):
    return np.average(np.maximum(4 * (y - predicted), predicted - y), weights=sample_weight)


@pytest.mark.parametrize(
    "metric", [shortfall, metrics.make_scorer(shortfall, greater_is_better=False)]
)
def test_a_callable_ranks_the_models_and_chooses_the_loss(metric, tmp_path):
    found = fit("price", metric=metric, sample_weight="weight", test=NEW, save=tmp_path / "model")
    predicted = found.model.predict(NEW)
    assert found.metric == "neg_shortfall"
    assert found.test_score == pytest.approx(-shortfall(NEW["price"], predicted, NEW["weight"]))
    ideal = 100 * NEW["rate"] * np.exp(0.5 * 0.8416)  # the 0.8 quantile
    assert -found.test_score < 1.06 * shortfall(NEW["price"], ideal, NEW["weight"])


def test_callables_for_classes():
    for metric in (metrics.matthews_corrcoef, metrics.get_scorer("neg_brier_score")):
        rows, new = (own.assign(bad=own["status"] == "bad") for own in (TRAIN, NEW))
        found = fit("bad", rows, ["logistic"], metric=metric, test=new)
        scorer = metrics.make_scorer(metric) if metric is metrics.matthews_corrcoef else metric
        assert found.test_score == pytest.approx(scorer(found.model, new, new["bad"]))


@pytest.mark.parametrize(
    "mine",
    [
        manifit.BoostedTreesRegressor(max_depth=2, random_state=0),
        make_pipeline(manifit.TableEncoder(degree=3), manifit.Ridge()),
        manifit.BlendRegressor(cv=2, random_state=0),
    ],
)
def test_your_own_estimator_can_win_and_then_has_everything(mine, tmp_path):
    rows, new = (own.assign(y=own["age"] ** 2 + own["years"]) for own in (TRAIN, NEW))
    found = fit("y", rows, ["ridge", ("mine", mine)], quantile=0.9, sample_weight="weight")
    assert found.best == "mine"
    assert "mine" in found.report().html
    manifit.save(found.model, tmp_path / "model")
    below = new["y"] <= manifit.load(tmp_path / "model").predict(new)
    assert np.average(below, weights=new["weight"]) == pytest.approx(0.9, abs=0.03)
    columns = manifit.predict(found.model, new[:2], interval=0.8, explain=1)
    assert columns["reason_1"].str.startswith("age").any()


def test_another_librarys_estimator_is_told_apart():
    found = fit("price", models=["ridge", ("near", KNeighborsRegressor())], sample_weight="weight")
    assert "it was fitted without weights" in found.notes[-1]


@pytest.mark.parametrize(
    ("target", "changes", "aims", "message"),
    [
        ("price", {"weight": -1}, {"sample_weight": "weight"}, '"weight", row 7 .* -1, and cannot'),
        ("price", {"weight": np.nan}, {"sample_weight": "weight"}, "row 7 .* weight is missing"),
        ("price", {"weight": np.inf}, {"sample_weight": "weight"}, "row 7 .* infinite"),
        ("price", {}, {"sample_weight": np.zeros(60)}, "gives no row any weight"),
        ("price", {}, {"sample_weight": np.ones(3)}, "sample_weight has 3"),
        ("claims", {"years": 0, "claims": 2}, {"exposure": "years"}, 'is 0, but "claims" is 2'),
        ("claims", {"claims": -1}, {"exposure": "years"}, "row 7 .* no negative target"),
        ("claims", {}, {"exposure": "years", "metric": "rmsle"}, "does not suit an exposure"),
        ("price", {"price": 0}, {"metric": "mape"}, "row 7 .* only targets above zero"),
        ("price", {}, {"quantile": 90}, "between 0 and 1"),
        ("price", {}, {"quantile": 0.9, "metric": "r2"}, "scored by the pinball loss"),
        ("price", {}, {"quantile": 0.9, "task": "classification"}, "quantile= is for regression"),
        ("price", {}, {"metric": lambda y, p: 1.0}, "cannot rank models"),
        ("price", {}, {"metric": lambda y, p: 1, "sample_weight": "weight"}, "take sample_weight"),
        ("status", {}, {"costs": {"bda": 5}}, 'costs: there is no class "bda"; did you mean "bad"'),
        ("status", {}, {"costs": {"bad": -5}}, "number of 0 or more"),
        ("status", {}, {"costs": {"bad": 5}, "threshold": 0.3}, "costs set the threshold"),
        ("status", {}, {"costs": [1, 5]}, "a cost for each class"),
        ("price", {}, {"costs": {"1": 5}}, "costs.* is for classes"),
        ("price", {}, {"monotonic": {"town": 1}}, '"town" is of the kind category'),
        ("price", {}, {"monotonic": {"aeg": 1}}, 'did you mean "age"'),
        ("price", {}, {"monotonic": {"age": 2}}, "must be 1, -1 or 0"),
        ("price", {}, {"monotonic": {"age": 1}, "models": ["mlp"]}, "cannot keep a monotone"),
        ("band", {}, {"monotonic": {"age": 1}}, "a number or two classes"),
    ],
)
def test_bad_input_names_its_cause(target, changes, aims, message):
    rows = TRAIN[:60].copy()
    for column, value in changes.items():
        rows.loc[7, column] = value
    with pytest.raises(InputError, match=message):
        fit(target, rows, **{"models": []} | aims)


@pytest.mark.parametrize("y", [["price", "claims"], TRAIN[["price", "claims"]], np.ones((1500, 2))])
def test_several_targets_are_refused(y):
    with pytest.raises(InputError, match="several targets"):
        compare(TRAIN, y)


def test_the_flags(tmp_path):
    with chdir(tmp_path):
        TRAIN[:400].to_csv("people.csv", index=False)
        start = "fit people.csv --features age,income,town --save model --model trees"
        run(f"{start} --target status --weight weight --cost bad=4 --falls income --rises age")
        shown = json.loads(run("show model --json").stdout)
        assert (shown["threshold"], shown["monotonic"]) == (0.2, {"age": 1, "income": -1})
        run(f"{start} --target claims --exposure years --quantile 0.9")
        assert "is a quantile" in run("predict model people.csv").stderr
        rates = run("predict model people.csv --exposure 1").stdout.splitlines()[1].split(",")
        assert rates[-1] == rates[-2]
        for flags, message in [
            ("--target status --cost bad", "not CLASS=COST"),
            ("--target price --rises age --falls age", "in --falls too"),
            ("--target price --target claims", "several targets"),
            ("--target price,claims", "several targets"),
            ("--target price --weight age", '"age", line 3: the weight is -0.13'),
        ]:
            assert message in run(f"{start} {flags}", status=2).stderr
