"""With no options, the stated score is that of new entities, later rows and rows with no copy."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import manifit
from manifit._selection.problem import problem_of
from manifit._table.in_memory import table_of
from tests.commands import run


def problem(rows, target="y", **options):
    return problem_of(table_of(rows), target, **options)


def visits(seed, names=str, sizes=6, entities=150):
    """Each entity's target is a coin toss, and its age is its own."""
    rng = np.random.default_rng(seed)
    who = np.arange(entities).repeat(sizes)
    rows = {
        "who": [names(1000 + 7 * own) for own in who],
        "age": rng.integers(18, 80, entities)[who],
        "spent": rng.gamma(2, 20, len(who)),
        "y": rng.choice(["yes", "no"], entities)[who],
    }
    return pd.DataFrame(rows).sample(frac=1, random_state=seed)


def months(seed, count=300):
    rng = np.random.default_rng(seed)
    walks = {name: rng.normal(size=count).cumsum() for name in ("a", "b", "y")}
    return pd.DataFrame({"when": pd.date_range("1990-01-01", periods=count, freq="MS"), **walks})


@pytest.mark.parametrize("names", ["c{}".format, int])
@pytest.mark.parametrize("sizes", [2, 6, np.random.default_rng(0).integers(1, 15, 150)])
def test_the_folds_keep_an_entity_together(names, sizes):
    found = problem(rows := visits(0, names, sizes, 400 if np.ndim(sizes) == 0 else 150))
    assert (found.groups, "who" in found.plan.kinds) == ("who", False)
    for train, test in found.plan.splits:
        assert not {*rows["who"].iloc[train]} & {*rows["who"].iloc[test]}


def test_the_output_gives_both_scores_and_shuffle_insists(tmp_path):
    visits(1, "c{}".format).to_csv(file := tmp_path / "visits.csv", index=False)
    line = ["fit", file, "--target", "y", "--model", "trees", "-o", tmp_path / "report.html"]
    printed = run(*line).stdout
    assert all(words in printed for words in ('each "who" together', "known ones", "--shuffle"))
    honest, shuffled = (
        json.loads(run(*line, "--json", *more).stdout) for more in ([], ["--shuffle"])
    )
    assert honest["models"][0]["score"] < 0.6 < 0.75 < shuffled["models"][0]["score"]
    assert ("folds" in honest, "folds" in shuffled) == (True, False)
    assert "and not both" in run(*line, "--shuffle", "--group", "who", status=2).stderr


def test_an_entity_that_is_no_feature_still_counts_and_a_clone_follows_it():
    rows = visits(2).assign(height=lambda own: own["who"].astype(int) * 7919 % 97)
    model = manifit.compare(rows, "y", ignore="who", models="trees").model
    assert (model.groups, model.intervals_.dependence) == ("who", "groups")
    np.testing.assert_array_equal(clone(model).fit(rows).predict(rows), model.predict(rows))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_sorted", [True, False])
def test_the_folds_go_forward_in_a_series(seed, is_sorted):
    rows = months(seed).sample(frac=1, random_state=0)
    found = problem(rows := rows.sort_index() if is_sorted else rows)
    assert (found.time, found.plan.kinds["when"]) == ("when", "date")
    assert all(
        rows["when"].iloc[a].max() < rows["when"].iloc[b].min() for a, b in found.plan.splits
    )


@pytest.mark.parametrize("time", [None, "when"])
def test_the_time_that_the_folds_follow_is_no_leak(time):
    walk = np.random.default_rng(0).normal(1, 1, 300).cumsum()
    rows = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=300), "y": walk})
    model = manifit.compare(rows, "y", time=time, models="linear").model  # A warning would fail.
    assert model.intervals_.dependence == "time"
    with pytest.warns(UserWarning, match='exactly from "tax";'):
        manifit.compare(rows.assign(tax=walk / 5), "y", time="when", models="ridge")
    with pytest.warns(UserWarning, match='exactly from "when";'):
        manifit.compare(rows, "y", shuffle=True, models="linear")


def test_the_day_of_the_year_is_no_entity():
    days, rng = pd.date_range("2000-01-01", periods=1500), np.random.default_rng(0)
    y = rng.normal(size=367)[days.day_of_year] + rng.normal(size=1500).cumsum() / 5
    found = problem(
        pd.DataFrame({"when": days, "day": days.day_of_year, "year": days.year, "y": y})
    )
    assert (found.groups, found.time) == (None, "when")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("levels", [5, 20, 50, 120])
def test_a_category_with_a_real_effect_or_a_date_of_birth_keeps_the_folds_shuffled(seed, levels):
    rng = np.random.default_rng(seed)
    shop, x, days = (
        rng.integers(0, levels, 2000),
        rng.normal(size=2000),
        rng.integers(0, 9999, 2000),
    )
    rows = {
        "shop": [f"s{own}" for own in shop],
        "born": pd.Timestamp("1960-01-01") + pd.to_timedelta(days, "D"),
        "x": x,
        "y": 2 * rng.normal(size=levels)[shop] + x + days / 3000 + rng.normal(size=2000),
    }
    assert problem(pd.DataFrame(rows)).folds_note == "5 folds of shuffled rows"


@pytest.mark.parametrize("form", ["frame", "numbered", "matrix", "few levels"])
def test_copies_share_a_fold(form):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (200, 3)) if form == "few levels" else rng.normal(size=(200, 4))
    copied = rng.permutation(np.arange(200).repeat(3))
    rows, y = pd.DataFrame(X[copied]), rng.normal(size=200)[copied]
    rows = rows.assign(order_no=np.arange(600) + 5000) if form == "numbered" else rows
    found = manifit.compare(
        X[copied] if form == "matrix" else rows, y, models="trees", shuffle=True
    )
    assert found.trials[0].score < 0.05
    for train, test in found._inputs.problem.plan.splits:
        assert not {*copied[train]} & {*copied[test]}
    assert "groups" not in found.model.intervals_.caveat()


def test_rows_that_are_equal_by_nature_are_shuffled_freely():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 4, (2, 800))
    rows = {"a": [*map("a{}".format, a)], "b": [*map("b{}".format, b)]}
    rows["y"] = rng.normal(size=(4, 4))[a, b] + rng.normal(size=800) / 10
    assert manifit.compare(rows, "y", models="trees").trials[0].score > 0.95


def test_a_time_is_a_feature_and_can_be_given_with_groups():
    rng, days = np.random.default_rng(0), np.arange(60).repeat(20)
    rows = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    rows = rows.assign(shop=np.tile(np.arange(20), 60), x=rng.normal(size=1200))
    rows["y"] = days / 5 + rows["x"] + rng.normal(size=1200) / 3
    assert (
        manifit.compare(rows[:1000], "y", time="day", test=rows[1000:], models="linear").test_score
        > 0.8
    )
    splits = problem(rows, time="day", groups="shop").plan.splits
    assert len(splits) == 5
    for train, test in splits:
        assert days[train].max() < days[test].min()
        assert not {*rows["shop"][train]} & {*rows["shop"][test]}


@pytest.mark.parametrize(
    ("values", "counts", "task"),
    [
        ([0, 1, 2, 3], [1725, 252, 18, 5], "regression"),
        ([0, 1, 2], [900, 90, 8], "regression"),
        (range(8), [135, 270, 271, 180, 90, 36, 12, 4], "regression"),
        (range(5, 80, 5), [40] * 15, "regression"),
        (range(2005, 2020), [40] * 15, "regression"),
        (range(10), [60] * 10, "classification"),
        ([0, 1, 2], [300, 200, 100], "classification"),
        ([1, 2, 3, 5, 6, 7], [70, 76, 17, 13, 9, 29], "classification"),
        ([0, 1], [990, 10], "classification"),
    ],
)
def test_counts_and_prices_are_numbers_and_codes_are_classes(values, counts, task):
    y = np.repeat([*values], counts)
    assert problem({"x": np.sin(np.arange(len(y))), "y": y}).target.task == task


@pytest.mark.parametrize("codes", [[99999], [-999], [9998, 9999], [-9], [1e6], [-99, 999.9]])
def test_a_code_in_the_target_is_a_missing_value(codes):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=400)})
    clean = rows.assign(y=50 + 5 * rows["x"] + rng.normal(size=400))
    rows["y"] = np.where(np.arange(400) < 12, np.resize(codes, 400), clean["y"])
    with pytest.warns(UserWarning, match="6 rows with no target"):
        found = manifit.compare(rows[::2], "y", test=rows[1::2], models="linear")
    assert found.model.score(clean) > 0.95 < found.test_score == found.model.score(rows[1::2])
    assert f'not_missing="{codes[0]:.15g}"' in str(found)
    kept = manifit.compare(rows, "y", models="linear", not_missing=[f"{own:g}" for own in codes])
    assert kept.predictions.null_count() == 0


def test_a_long_tail_has_no_code():
    y = np.append(np.random.default_rng(0).lognormal(3, 1.5, 400).round(), [999, 40_000])
    assert not problem({"x": np.sin(np.arange(402)), "y": y}).target.codes


@pytest.mark.parametrize(
    ("classes", "share", "label"),
    [
        (["bad", "good"], 0.28, "bad"),
        (["bad", "good"], 0.35, None),
        (["Yes", "no"], 0.6, "Yes"),
        ([1, 0], 0.5, 1),
    ],
)
def test_a_threshold_is_for_a_rare_or_a_positive_class_and_otherwise_asks(classes, share, label):
    x = np.random.default_rng(0).normal(size=(200, 2))
    y = np.where(np.arange(200) < 200 * share, *classes)
    if label is not None:
        assert manifit.compare(x, y, models="logistic", threshold=0.2).threshold.label == label
        return
    with pytest.raises(manifit.InputError, match=r"threshold=\{'bad': 0.2\} or"):
        manifit.compare(x, y, models="logistic", threshold=0.2)
    model = manifit.compare(x, y, models="logistic").model
    with pytest.raises(manifit.InputError, match="either class"):
        manifit.predict(model, x, threshold=0.2)


def test_a_merge_of_classes_warns_and_every_display_has_the_notes():
    x = np.random.default_rng(0).normal(size=(90, 2))
    with pytest.warns(UserWarning, match='counts "Aaa" as "AAA"'):
        found = manifit.compare(x, ["AAA", "AAA", "Aaa", "B", "B", "B"] * 15, models="logistic")
    assert "5 folds of shuffled rows" in str(found)
    assert "5 folds of shuffled rows" in found._repr_html_()
    model = manifit.compare(x, y := ["aB", "Ab"] * 45, models="logistic").model
    assert model.classes_.tolist() == ["Ab", "aB"]
    assert model.score(x, y) == np.mean(model.predict(x) == y)


@pytest.mark.parametrize(
    ("labels", "count"),
    [
        (["hid", "hId", "had", "hAd", "hYd"], 5),
        ([*"abcdefghijABCDEFGHIJ"], 20),
        ([*"ynYN"], 2),
        (["low", "Low", "high", "HIGH", "mid", "Mid"], 3),
        (["PayPal", "Paypal", "YouTube", "youtube", "eBay", "ebay"], 3),
        (["PhD", "MSc"] * 9 + ["phd", "msc"], 2),
    ],
)
@pytest.mark.filterwarnings("ignore:.* differ only in case")
def test_case_tells_codes_apart_but_not_words(labels, count):
    rows = pd.DataFrame({"x": np.arange(10.0 * len(labels)), "y": labels * 10})
    assert len(problem(rows, shuffle=True).plan.classes) == count


@pytest.mark.parametrize("dtype", ["category", "boolean", "Int64"])
@pytest.mark.parametrize("kind", [bool, int])
@pytest.mark.filterwarnings("ignore:the target can be read")
def test_the_classes_keep_the_type_of_their_column(dtype, kind):
    x = np.random.default_rng(0).normal(size=100)
    rows = pd.DataFrame({"x": x, "y": pd.Series((x > 0).astype(kind)).astype(dtype).where(x < 1.5)})
    model = manifit.compare(rows, "y", models="logistic").model
    assert (model.predict(rows) == (x > 0)).mean() > 0.9 < model.score(rows)
