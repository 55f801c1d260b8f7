"""Shapley values, against their definition."""

from itertools import product
from math import factorial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline

import manifit
from manifit._runtime.progress import Listener, listening
from manifit._workflow.compare import reasons
from manifit._workflow.explain.wording import reason_columns
from tests.oracles import R

Z = R(400, 4)
TABLE = pl.DataFrame(
    {
        "size": pl.Series(np.where(Z[:, 3] > 1.3, np.nan, Z[:, 0]), nan_to_null=True),
        "town": np.array([*"ABCDEFGHIJKL"])[(Z[:, 1] * 2.5 + 6).astype(int).clip(0, 11)],
        "paid": Z[:, 2] > 0,
        "day": pl.Series((18_000 + 300 * Z[:, 3]).astype(int)).cast(pl.Date),
    }
)
Y = Z[:, 0] * (1 + (Z[:, 2] > 0) * Z[:, 1]) + Z[:, 1] + Z[:, 3] ** 2 / 2 + R(400, seed=1) / 4
CLASSES = {1: Y, 2: np.where(Y > 0.5, "yes", "no"), 3: np.digitize(Y, [-0.3, 1])}
pytestmark = pytest.mark.filterwarnings("ignore:.*(has levels|still improving|rank deficient)")


def by_definition(function, X, background):
    """Return each row's Shapley values, from the worth of every set of columns."""
    width, sets = X.shape[1], [*product((0, 1), repeat=X.shape[1])]
    own, others = (
        np.arange(len(X)).repeat(len(background)),
        np.tile(np.arange(len(background)), len(X)),
    )
    worths = {}
    for chosen in sets:
        if isinstance(X, pl.DataFrame):
            mixed = pl.DataFrame(
                [a[own] if c else b[others] for a, b, c in zip(X, background, chosen, strict=True)]
            )
        else:
            mixed = np.where(chosen, X[own], background[others])
        worths[chosen] = function(mixed, own).reshape(len(X), -1).mean(axis=1)
    values = np.zeros(X.shape)
    for chosen, j in product(sets, range(width)):
        if not chosen[j]:
            weight = factorial(sum(chosen)) * factorial(width - sum(chosen) - 1) / factorial(width)
            values[:, j] += weight * (worths[(*chosen[:j], 1, *chosen[j + 1 :])] - worths[chosen])
    return values


def on_its_scale(model, found):
    """Return the function of some rows, and of the explained row that each stands for."""

    def function(rows, own):
        if found.label is None:
            return (np.log if found.scale.startswith("log") else np.asarray)(model.predict(rows))
        places = np.broadcast_to(np.searchsorted(model.classes_, found.label), len(found.values))
        method = model.predict_proba if found.scale == "probability" else model.decision_function
        outputs = method(rows)
        outputs = outputs[:, None] * [-1, 1] if outputs.ndim == 1 else outputs
        return outputs[np.arange(len(own)), places[own]]

    return function


def assert_right(model, X, found, background):
    function = on_its_scale(model, found)
    assert_allclose(
        found.base + found.values.sum(axis=1), function(X, np.arange(len(X))), atol=1e-4
    )
    expected = by_definition(function, X, background)
    assert (np.abs(found.values - expected) <= 4 * found.errors + 1e-4).all()
    assert found.errors.mean() < 0.2 * np.abs(expected).mean()


@pytest.mark.parametrize("classes", CLASSES)
@pytest.mark.parametrize("depth", [1, 4, 8])
def test_trees_are_exact(classes, depth):
    kind = manifit.BoostedTreesRegressor if classes == 1 else manifit.BoostedTreesClassifier
    model = kind(max_depth=depth, max_iter=40, n_bags=2, random_state=0).fit(
        TABLE, CLASSES[classes]
    )
    found = manifit.explain(model, TABLE[:12], background=TABLE[20:50])
    assert (found.exact, found.columns) == (True, TABLE.columns)
    assert found.scale == ["prediction", "log odds", "score"][classes - 1]
    assert_right(model, TABLE[:12], found, TABLE[20:50])


@pytest.mark.parametrize(
    ("name", "classes", "scale", "exact"),
    [
        ("linear", 1, "prediction", True),
        ("poisson", 1, "log of the prediction", True),
        ("logistic", 2, "log odds", True),
        ("linear-svm", 3, "score", True),
        ("svm", 1, "prediction", False),
        ("mlp", 3, "probability", False),
        ("blend", 1, "prediction", False),
        ("blend", 2, "probability", False),
    ],
)
def test_a_saved_winner_explains_against_its_own_background(name, classes, scale, exact, tmp_path):
    y = np.exp(Y / 4).round() if name == "poisson" else CLASSES[classes]
    manifit.save(manifit.compare(TABLE, y, models=[name], shuffle=True).model, tmp_path / "model")
    model = manifit.load(tmp_path / "model")
    found = manifit.explain(model, TABLE[:6].reverse()[:, ::-1].reverse())
    assert (found.scale, found.exact, found.background.shape) == (
        scale,
        exact,
        (len(TABLE) // 5, 4),
    )
    assert_right(model, TABLE[:6], found, found.background)
    alone = manifit.explain(model, TABLE[3:4])
    assert_allclose(alone.values[0], found.values[3], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (make_pipeline(manifit.TableEncoder(degree=2), manifit.Ridge()), TABLE),
        (make_pipeline(manifit.PCA(3), manifit.SVR()), Z),
        (RandomForestRegressor(5, random_state=0), Z),
    ],
)
def test_any_other_model_is_sampled(model, X):
    found = manifit.explain(model.fit(X, Y), X[:5], background=X[100:200])
    assert not found.exact
    assert_right(model, X[:5], found, X[100:200])


def test_stated_errors_are_about_the_real_ones_when_few_walks_are_taken():
    """The model ignores the padding, so the definition needs only the first four columns."""
    wide = np.hstack([Z, np.zeros((400, 90))])
    model = manifit.SVR(C=10, gamma=0.2).fit(wide, Y)
    found = manifit.explain(model, wide[:40], background=wide[100:200])
    expected = by_definition(
        lambda rows, _: model.predict(np.pad(rows, ((0, 0), (0, 90)))), Z[:40], Z[100:200]
    )
    real, stated = (
        np.sqrt(np.mean(e**2)) for e in (found.values[:, :4] - expected, found.errors[:, :4])
    )
    assert 0.3 < real / stated < 1.5
    assert_allclose(found.values[:, 4:], 0, atol=1e-12)


def test_stated_errors_are_about_the_real_ones_when_the_walks_cover_the_background():
    model = manifit.SVR(C=10, gamma=0.2).fit(Z, Y)
    found = manifit.explain(model, Z[:40], background=Z[100:200])
    expected = by_definition(lambda rows, _: model.predict(rows), Z[:40], Z[100:200])
    real, stated = (np.sqrt(np.mean(e**2)) for e in (found.values - expected, found.errors))
    assert 0.5 < real / stated < 1.5
    quadratic = make_pipeline(manifit.TableEncoder(degree=2), manifit.Ridge()).fit(Z, Y)
    assert manifit.explain(quadratic, Z[:40], background=Z[100:130]).errors.max() < 1e-5


def test_an_unseen_level_in_one_row_leaves_the_others_as_they_were():
    trees = manifit.BoostedTreesClassifier(max_iter=20, random_state=0).fit(TABLE, CLASSES[2])
    rows = TABLE[:4].with_columns(town=pl.Series(["new", *TABLE["town"][1:4]]))
    found, others = (manifit.explain(trees, X, background=TABLE[20:50]) for X in (rows, rows[1:]))
    assert (found.scale, found.exact, others.exact) == ("log odds", False, True)
    assert_allclose(found.values[1:], others.values)
    assert not found.errors[1:].any()
    assert_right(trees, rows, found, TABLE[20:50])


@pytest.mark.parametrize("classes", CLASSES)
def test_reasons_push_a_row_toward_its_decision(classes):
    estimator = manifit.Ridge() if classes == 1 else manifit.LogisticRegression()
    model, rows, heard = manifit.TableModel(estimator).fit(TABLE, CLASSES[classes]), TABLE, []
    own = model.predict(rows)
    for decided in [None] if classes == 1 else [None, np.roll(own, 1)]:
        label = None if classes == 1 else own if decided is None else decided
        pushes = manifit.explain(model, rows, label=label).values
        pushes = np.abs(pushes) if classes == 1 else pushes
        with listening(waiting := Listener()):
            waiting.progress = lambda *step: heard.append(step)
            texts = reason_columns(model, model.schema_.align(rows), 3, decided)
        for row, found in zip(pushes, zip(*texts.values(), strict=True), strict=True):
            names = [TABLE.columns[at] if row[at] > 0 else None for at in np.argsort(-row)[:3]]
            assert [text and text.split(" = ")[0] for text in found] == names
    assert heard[:2] == [("finding reasons", 0, 400), ("finding reasons", 400, 400)]


def test_sparse_rows_and_a_column_of_text():
    X = sparse.random_array((400, 30), density=0.2, rng=0, format="csr")
    found = manifit.explain(model := manifit.Ridge().fit(X, Y), X)
    assert_allclose(found.values, (X.toarray() - found.background.mean(axis=0)) * model.coef_)
    table = TABLE.with_columns(note=pl.Series(np.where(Y > 0, "a good stay", "a poor night")))
    model = manifit.compare(table, Y, models=["ridge"], types={"note": "text"}).model
    found = manifit.explain(model, table[:4])
    assert_right(model, table[:4], found, found.background)


def test_a_class_can_be_chosen_and_is_named():
    model = manifit.LogisticRegression().fit(Z, CLASSES[2])
    yes, no = manifit.explain(model, Z), manifit.explain(model, Z, label="No")
    assert_allclose(no.values, -yes.values)
    assert "the log odds of no, for 400 rows (exact)" in str(no)
    assert no.to_frame().columns == ["x0", "x1", "x2", "x3"]
    each = manifit.explain(model, Z[:2], background=yes.background, label=["YES", "no"])
    assert_allclose(each.values, [yes.values[0], no.values[1]])
    for labels, message in ((["yes"] * 3, "each of the 2 rows"), (["yes", "nay"], "nay")):
        with pytest.raises(manifit.InputError, match=message):
            manifit.explain(model, Z[:2], label=labels)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (manifit.PCA().fit(Z), {}, "a model that predicts"),
        (manifit.Ridge().fit(Z, Y), {}, "pass training rows as background="),
        (manifit.Ridge().fit(Z, Z), {"background": Z}, "several targets"),
        (manifit.Ridge().fit(Z, Y), {"background": Z, "label": 1}, "predicts a number"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(manifit.InputError, match=message):
        manifit.explain(model, Z[:1], **options)


@pytest.mark.parametrize("form", [np.asarray, pl.DataFrame])
def test_the_responses_of_a_wide_table_repeat_only_the_rows_that_fit(form, monkeypatch):
    X = R(400, 20)
    found = manifit.compare(form(X), 3 * X[:, 7] + R(400, seed=1), models=["linear"])
    plan, sizes, outputs = found._inputs.problem.plan, [], reasons._outputs
    models, held_out = (
        [found.model] * len(found._inputs.fold_models),
        found._inputs.held_out.predictions,
    )
    tested = plan.X[plan.tested_rows()]
    account = reasons.reasons_for(found.model, models, plan.fold_numbers(), tested, held_out, None)

    def counted_outputs(model, rows, plan):
        sizes.append(rows.shape[0] * rows.shape[1])
        return outputs(model, rows, plan)

    monkeypatch.setattr(reasons, "_outputs", counted_outputs)
    monkeypatch.setattr(reasons, "_MOST_VALUES", 3000)
    main = reasons.responses_of(found.model, plan, account)[0]
    assert max(sizes) <= 3000
    assert_allclose(np.diff(main.curves[""]) / np.diff(main.values), 3, rtol=0.05)
