"""Intervals, the decision and reasons, in ``manifit.predict`` and on the command line."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import manifit
from tests.commands import run
from tests.oracles import R

X, NOISE = R(6000, 3), R(6000, seed=1)
SPREAD = np.exp(X[:, 1] / 1.5)
Y = 2 * X[:, 0] + SPREAD * NOISE
LOANS = pl.DataFrame(
    {
        "=debt": X[:, 0].round(5),
        "home": np.where(X[:, 1] > 0, "Owner", "Rent"),
        "status": np.where(X[:, 0] + NOISE > 1.2, "bad", "good"),
    }
)[:1500]
OLD = Path(__file__).parents[1] / "store" / "format1"


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    LOANS.write_csv(folder / "loans.csv")
    found = manifit.compare(LOANS.drop("status"), LOANS["status"], models=["logistic"])
    manifit.save(found.model, folder / "model")
    return found, folder / "model", folder / "loans.csv"


@pytest.mark.parametrize("form", [np.asarray, pl.DataFrame])
def test_bounds_cover_new_rows_and_widen_with_the_noise(form):
    model = manifit.compare(form(X[:2000]), Y[:2000], models=["ridge"]).model
    found = manifit.predict(model, form(X[2000:]), interval=0.9)
    lower, upper, y = found["lower"].to_numpy(), found["upper"].to_numpy(), Y[2000:]
    held = (lower <= y) & (y <= upper)
    assert 0.88 < held.mean() < 0.92
    assert np.corrcoef(upper - lower, SPREAD[2000:])[0, 1] > 0.8
    assert held[SPREAD[2000:] > 1.5].mean() > 0.83  # Constant widths hold 70% of these.


def test_a_count_gets_no_negative_bound():
    counts = np.random.default_rng(0).poisson(np.exp(X[:500, 0]))
    model = manifit.compare(X[:500], counts, models=["ridge"], task="regression").model
    with pytest.warns(UserWarning, match="some predictions are negative"):
        assert manifit.predict(model, X[:500], interval=0.9)["lower"].min() == 0


@pytest.mark.parametrize("name", ["logistic", "linear-svm"])
def test_sets_of_classes_hold_the_truth_and_the_decision(name):
    labels = np.array([*"abc"])[np.digitize(X[:, 0] + NOISE / 2, [-0.5, 0.5])]
    model = manifit.compare(X[:2000], labels[:2000], models=[name]).model
    found = manifit.predict(model, X[2000:], interval=0.9)
    assert 0.88 < found["classes"].str.contains(pl.Series(labels[2000:])).mean() < 0.93
    assert found["classes"].str.contains(found["prediction"]).all()


@pytest.mark.parametrize(
    ("level", "message"),
    [
        (0.99, "interval=0.99 needs 199 held-out rows, and this model has 40"),
        (90, "between 0 and 1.* not 90"),
        (1.0, "between 0 and 1"),
        (np.nan, "between 0 and 1"),
    ],
)
def test_an_interval_that_cannot_be_given_is_refused(level, message):
    model = manifit.compare(X[:40], Y[:40], models=["ridge"]).model
    with pytest.raises(manifit.InputError, match=message):
        manifit.predict(model, X[:3], interval=level)


def test_the_bounds_of_few_rows_are_their_most_extreme_errors():
    found = manifit.compare(X[:19], Y[:19], models=["linear"])
    errors, bounds = (
        Y[:19] - found.predictions.to_numpy(),
        manifit.predict(found.model, X[:1], interval=0.9),
    )
    assert bounds.row(0)[1:] == pytest.approx(bounds[0, 0] + np.array([errors.min(), errors.max()]))


def test_the_prediction_is_the_decision_and_the_output_says_so(loans):
    found, model, file = loans
    ran = run("predict", model, file)
    rows, cut = pl.read_csv(ran.stdout.encode()), found.threshold.value
    assert (rows["prediction"] == "bad").equals(rows["flagged_bad"])
    assert rows["flagged_bad"].equals(rows["probability_bad"] >= cut)
    line = (
        'the decision is the column `prediction`: it is "bad" where the probability of "bad" is '
        f"at least {cut:g}"
    )
    assert line in ran.stderr
    assert line in run("show", model).stdout


@pytest.mark.parametrize(
    ("text", "label", "cut"), [("0.05", "bad", 0.05), ("GOOD=0.9", "good", 0.9)]
)
def test_a_threshold_can_be_set_in_fit_and_in_predict(loans, text, label, cut, tmp_path):
    _, model, file = loans
    options = ["--model", "linear-svm", "--save", tmp_path / "own", "-o", tmp_path / "report.html"]
    run("fit", file, "--target", "status", "--threshold", text, *options)
    for words in ((tmp_path / "own", file), (model, file, "--threshold", text)):
        rows = pl.read_csv(run("predict", *words).stdout.encode())
        assert (rows["prediction"] == label).equals(rows[f"probability_{label}"] >= cut)


def test_show_gives_an_engineer_the_inputs_and_the_threshold(loans):
    found, model, _ = loans
    shown = json.loads(run("show", model, "--json").stdout)
    assert [(own["name"], own["kind"]) for own in shown["inputs"]] == [
        ("=debt", "number"),
        ("home", "category"),
    ]
    assert sorted(shown["inputs"][1]["levels"]) == ["Owner", "Rent"]
    assert (shown["threshold"], shown["decision"]["label"]) == (found.threshold.value, "bad")


def test_reasons_give_the_value_and_stay_text_in_a_spreadsheet(loans):
    found, model, file = loans
    rows = pl.read_csv(
        run("predict", model, file, "--explain", 3, "--interval", 0.9).stdout.encode()
    )
    assert rows.columns[-3:] == ["classes", "reason_1", "reason_2"]
    values = manifit.explain(found.model, LOANS).values
    row = int(values[:, 0].argmax())
    assert (
        rows["reason_1"][row]
        == f"'=debt = {LOANS[row, 0]}: +{values[row, 0]:.3g} to the log odds of bad"
    )


@pytest.mark.parametrize("words", [("--interval", 0.9), ("--explain", 2)])
def test_a_model_of_the_first_release_is_told_to_refit(words, tmp_path):
    np.save(tmp_path / "rows.npy", R(30, 4))
    ran = run("predict", OLD / "Ridge.manifit", tmp_path / "rows.npy", *words, status=2)
    assert "has kept nothing for" in ran.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--threshold", 2), "from 0 to 1"),
        (("--threshold", "bed=0.2"), 'did you mean "bad"'),
        (("--explain", -1), "--explain must be"),
        (("--interval", 0.9999), "--interval 0.9999 needs 9,999"),
    ],
)
def test_bad_options_are_named(loans, words, message):
    assert message in run("predict", *loans[1:], *words, status=2).stderr


def test_a_new_fit_has_the_intervals_of_its_own_rows():
    model = manifit.compare(X[:200], Y[:200], models=["ridge"]).model
    before = manifit.predict(model, X[:2], interval=0.9)
    after = manifit.predict(model.fit(X[:200], 10 * Y[:200]), X[:2], interval=0.9)
    widths = [(own["upper"] - own["lower"]).to_numpy() for own in (before, after)]
    np.testing.assert_allclose(widths[1], 10 * widths[0], rtol=0.1)


@pytest.mark.parametrize("name", ["linear-svm", "perceptron"])
@pytest.mark.parametrize("cuts", [[0.3], [-0.3, 1]])
def test_the_decision_and_its_reasons_follow_calibrated_probabilities(name, cuts):
    labels = np.digitize(X[:800, 0] + NOISE[:800], cuts)
    model = manifit.compare(X[:800], labels, models=[name]).model
    found = manifit.predict(model, X)
    likeliest = found.select("^probability_.*$").to_numpy().argmax(axis=1)
    assert (found["prediction"].to_numpy() == likeliest).all()
    if len(cuts) > 1:
        assert (manifit.explain(model, X).label == likeliest).all()


def test_notes_name_the_new_columns_of_a_table_that_has_their_names(loans, tmp_path):
    LOANS.with_columns(prediction=1, classes=2).write_csv(tmp_path / "again.csv")
    said = run("predict", loans[1], tmp_path / "again.csv", "--interval", 0.9).stderr
    assert "the decision is the column `prediction_2`" in said
    assert "`classes_2` holds the truth" in said


@pytest.mark.parametrize("seed", range(4))
def test_sets_of_classes_hold_although_the_columns_are_noise(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(4400, 5)), rng.choice(["a", "b", "c"], 4400)
    model = manifit.compare(X[:400], y[:400], models=["trees"]).model
    sets = manifit.predict(model, X[400:], interval=0.9)["classes"]
    assert np.mean([own in held for own, held in zip(y[400:], sets, strict=True)]) > 0.86


def test_a_description_names_every_column_that_new_rows_need():
    rows = pl.DataFrame(R(60, 13), [*"abcdefghijkly"])
    model = manifit.TableModel(manifit.Ridge(), target="y").fit(rows)
    assert '"j", "k", "l"\n' in str(manifit.describe(model))
