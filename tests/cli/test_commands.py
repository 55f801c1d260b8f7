import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import (
    dump_svmlight_file,
    load_diabetes,
    load_iris,
    make_circles,
    make_s_curve,
)
from sklearn.linear_model import LinearRegression
from sklearn.manifold import trustworthiness
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import scale

import manifit
from tests.commands import run
from tests.oracles import R


@pytest.fixture(autouse=True)
def iris(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = load_iris()
    frame = pd.DataFrame(data.data, columns=["sl", "sw", "pl", "pw"])
    frame = frame.assign(
        species=data.target_names[data.target], tag=[f"{i:03}" for i in range(150)]
    )
    frame.to_csv("iris.csv", index=False)
    return frame


def test_demo(tmp_path):
    assert "logistic" in run("demo").stdout
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["map.html", "report.html"]


def test_map_keeps_the_rows_and_does_not_see_the_colour(iris):
    run("map iris.csv --color species --coords xy.csv --save m")
    table = pd.read_csv("xy.csv", dtype={"tag": str})
    pd.testing.assert_frame_equal(table.iloc[:, :6], iris)
    X = manifit.TableEncoder().fit_transform(iris.iloc[:, :4])
    expected = manifit.TSNE(random_state=0).fit_transform(X)
    np.testing.assert_allclose(table[["map_1", "map_2"]], expected)
    assert np.array_equal(manifit.load("m")[-1].embedding_, expected)


@pytest.mark.parametrize("method", ["tsne", "lle", "eigenmaps", "pca"])
def test_every_map_is_scored_and_places_new_rows(method):
    frame = pd.DataFrame(make_s_curve(400, random_state=0)[0], columns=[*"xyz"])
    frame.to_csv("s.csv", index=False)
    pd.concat([frame[:3], frame[:1] + 50]).to_csv("new.csv", index=False)
    result = run(f"map s.csv --method {method} --coords xy.csv --save m")
    mapped, placed = (
        pd.read_csv("xy.csv"),
        pd.read_csv(io.StringIO(run("predict m new.csv").stdout)),
    )
    expected = trustworthiness(scale(frame), mapped[["map_1", "map_2"]], n_neighbors=10)
    assert re.search(r"trustworthiness +(\S+)", result.stdout)[1] == f"{expected:.3f}"
    assert ("chose" in result.stderr) == (method == "lle")
    np.testing.assert_allclose(placed.iloc[:3, :5], mapped.iloc[:3, :5])
    if method != "pca":
        assert placed.novelty.gt(1).tolist() == [False, False, False, True]


def test_label_fills_gaps_and_finds_flipped_labels(digits):
    X, y = digits
    order = np.random.default_rng(0).permutation(len(y))
    flipped, hidden, given = order[:90], order[90:400], y.astype(object)
    given[flipped], given[hidden] = (y[flipped] + 1 + order[:90] % 9) % 10, None
    pd.DataFrame(X).add_prefix("p").assign(digit=given).to_csv("d.csv", index=False)
    assert "filled 310 empty cells" in run("label d.csv --target digit -o out.csv").stderr
    table = pd.read_csv("out.csv")
    assert (table.digit[hidden] == y[hidden]).mean() > 0.95
    assert table.digit.drop(hidden).tolist() == np.delete(given, hidden).tolist()
    assert {*table.confidence.dropna().index} == {*table.index[table.suspicion.isna()]} == {*hidden}
    assert len({*table.suspicion.nlargest(90).index} & {*flipped}) >= 80


def test_label_leaves_a_row_that_no_label_reaches_empty():
    X = np.vstack([R(60, 2), R(20, 2) + 100])
    pd.DataFrame(X, columns=["a", "b"]).assign(k=["u", "v"] + [None] * 78).to_csv(
        "t.csv", index=False
    )
    result = run("label t.csv --target k")
    assert "no label reaches 20 rows" in result.stderr
    assert pd.read_csv(io.StringIO(result.stdout)).k.isna().tolist() == [False] * 60 + [True] * 20


def test_fit_scores_are_those_of_cross_validation():
    frame = load_diabetes(as_frame=True, scaled=False).frame
    frame.to_csv("d.csv", index=False)
    printed = json.loads(run("fit d.csv --target target --model linear --json").stdout)
    folds = KFold(5, shuffle=True, random_state=0)
    expected = cross_val_score(LinearRegression(), frame.iloc[:, :-1], frame.target, cv=folds)
    (model,) = printed.pop("models")
    assert printed == {"task": "regression", "rows": 442, "metric": "r2", "best": "linear"}
    assert model.keys() == {"name", "score", "std", "seconds"}
    assert model["score"] == pytest.approx(expected.mean())


def test_a_saved_model_takes_raw_frames_and_files(iris):
    run("fit iris.csv --target species --save m")
    model = manifit.load("m")
    assert (model.predict(iris) == iris.species).mean() > 0.95
    iris.iloc[:, [5, 3, 2, 1, 0]].to_csv("new.csv", index=False, sep=";", decimal=",")
    table = pd.read_csv(io.StringIO(run("predict m new.csv").stdout), dtype={"tag": str})
    assert table.tag.equals(iris.tag)
    assert table.prediction.tolist() == model.predict(iris).tolist()
    np.testing.assert_allclose(table.filter(like="probability_"), model.predict_proba(iris))


def test_a_bare_matrix_with_labels(digits):
    np.save("X.npy", digits[0].astype(np.uint8).reshape(-1, 8, 8))
    np.save("y.npy", digits[1])
    assert (
        json.loads(run("fit X.npy --labels y.npy --model logistic --json --save m").stdout)[
            "models"
        ][0]["score"]
        > 0.95
    )
    run("predict m X.npy -o p.csv")
    assert (pd.read_csv("p.csv").prediction == digits[1]).mean() > 0.99
    run("map X.npy --labels y.npy --method pca --coords xy.csv")
    assert [*pd.read_csv("xy.csv")] == ["label", "map_1", "map_2", "novelty"]


def test_a_rare_class_changes_the_metric():
    x = R(400)
    pd.DataFrame({"x": x, "y": np.where(x > 1.3, "fraud", "ok")}).to_csv("r.csv", index=False)
    printed = json.loads(run("fit r.csv --target y --json").stdout)
    assert (printed["metric"], printed["models"][0]["score"]) == ("average_precision", 1)


def test_formulas_stay_text_and_negative_numbers_stay_numbers(iris):
    iris.assign(**{"=h": ["=1+1", "-2.5", "@x"] * 50}).to_csv("f.csv", index=False)
    run("map f.csv --method pca --coords xy.csv")
    assert pd.read_csv("xy.csv")["'=h"][:3].tolist() == ["'=1+1", "-2.5", "'@x"]


def test_gaps_are_reported(iris):
    iris.loc[3, "sl"] = iris.loc[[5, 6], "species"] = None
    iris.to_csv("g.csv", index=False)
    said = run("fit g.csv --target species --model logistic").stderr
    assert '1 empty cell given the mean, in "sl"' in said
    assert "2 rows with no target" in said


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "map iris.cvs",
            'cannot read iris.cvs: No such file or directory; did you mean "iris.csv"',
        ),
        ("map iris.csv --color Specie", 'no column "Specie"; did you mean "species"'),
        ("map iris.csv --ignore zzz", 'no column "zzz"; choose from "sl"'),
        ("map iris.csv --method isomap", 'no method "isomap"'),
        ("map iris.csv --perplexity -1", "perplexity must be"),
        ("map iris.csv --coords iris.csv", "it is also an input"),
        ("map iris.csv --coords iris.csv/x", "not a folder"),
        ("map word.csv", 'word.csv: column "sw", line 9: "n/a?" is not a number'),
        ("map inf.csv", 'inf.csv: column "sw", line 9: the value is infinite'),
        ("fit word.csv --target sw", 'column "sw", line 9'),
        ("map iris.csv --method lle --neighbors 150", "use 149 or fewer"),
        ("label one.csv --target species", "only one class"),
        ("fit iris.csv", "--target"),
        ("fit iris.csv --target tag", "with only one row"),
        ("fit iris.csv --target species --model linear", 'line 2: "setosa" is not a number'),
        ("fit iris.csv --target species --metric r2", 'no classification metric "r2"'),
        ("fit one.csv --target species", 'column "species" has only one class, "setosa"'),
        ("fit iris.csv --target species --labels one.csv", "150 rows but one.csv has 50"),
        ("predict iris.csv iris.csv", "not a manifit model file"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(iris, tmp_path, line, message):
    iris[:50].to_csv("one.csv", index=False)
    for name, cell in (("word", "n/a?"), ("inf", "inf")):
        iris.assign(sw=iris.sw.astype(str).mask(iris.index == 7, cell)).to_csv(
            f"{name}.csv", index=False
        )
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(line, status=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_polynomial_is_found_and_shown_in_the_tables_units():
    frame = pd.DataFrame({"x": 10 + R(200), "z": R(200, seed=1), "on": np.arange(200) % 2})
    frame.assign(y=frame.x**2 * 3 - frame.x * frame.z + R(200, seed=2) / 100).to_csv(
        "p.csv", index=False
    )
    scores = json.loads(run("fit p.csv --target y --degree 2 --json").stdout)["models"]
    assert {model["name"] for model in scores} >= {"linear", "ridge", "lasso", "elastic-net"}
    assert all(m["score"] > 0.9999 for m in scores if m["name"] in ("linear", "ridge", "lasso"))
    assert "Coefficients of linear" in Path("report.html").read_text()
    run("fit p.csv --target y --degree 2 --model linear --save m")
    shown = run("show m").stdout
    assert float(re.search(r"\nx\^2 +(\S+)", shown)[1]) == pytest.approx(3, abs=0.01)
    assert float(re.search(r"\nx\*z +(\S+)", shown)[1]) == pytest.approx(-1, abs=0.01)
    assert "x*on" in shown
    assert "on^2" not in shown


def test_a_degree_that_would_not_fit_is_refused_at_once():
    np.save("wide.npy", R(3000, 200))
    np.save("y.npy", R(3000))
    assert re.search(
        "70,058,750 features.*GB", run("fit wide.npy --labels y.npy --degree 4", status=2).stderr
    )


@pytest.mark.parametrize("model", ["ridge", "lasso", "elastic-net"])
def test_show_says_why_a_penalised_model_has_no_p_values(model):
    run(f"fit iris.csv --target pw --model {model} --save m")
    assert re.search(r"alpha .*species=setosa.*no p-values", run("show m").stdout, re.DOTALL)


def test_separation_is_named_by_column_and_firth_gives_p_values():
    assert re.search(
        'separation.*"pl", "pw"',
        run("fit iris.csv --target species --penalty none --model logistic").stderr,
    )
    run("fit iris.csv --target species --penalty firth --model logistic --save m")
    assert "virginica vs setosa" in run("show m").stdout


@pytest.mark.parametrize(("options", "shown"), [({}, True), ({"firth": True}, False)])
def test_show_gives_the_penalty_only_if_it_was_used(options, shown):
    manifit.save(manifit.LogisticRegression(**options).fit(R(40, 2), np.arange(40) % 2), "m")
    assert bool(re.search(r"\bC 1\b", run("show m").stdout)) == shown


def test_a_map_of_given_affinities_places_rows():
    affinity = np.exp(-((R(60, 1, 2) - R(60, 2)) ** 2).sum(axis=2))
    model = manifit.LaplacianEigenmaps(affinity="precomputed").fit(affinity)
    manifit.save(model, "m")
    np.save("new.npy", affinity[:5])
    placed = pd.read_csv(io.StringIO(run("predict m new.npy").stdout))
    np.testing.assert_allclose(placed, model.transform(affinity[:5]))


def test_show_describes_a_map():
    run("map iris.csv --color species --save m")
    assert "a map of 150 rows" in run("show m").stdout


def test_the_svm_scales_and_tunes_itself():
    X, y = make_circles(300, noise=0.08, factor=0.5, random_state=0)
    frame = pd.DataFrame(X * [1e-3, 1e5] + 7, columns=["a", "b"])
    frame.assign(ring=y).to_csv("c.csv", index=False)
    frame.assign(height=1e4 * np.sin(3 * X[:, 0]) * X[:, 1]).to_csv("r.csv", index=False)
    for line in ("c.csv --target ring", "r.csv --target height"):
        result = run(f"fit {line} --model svm --model linear-svm --json --save m")
        kernel, linear = json.loads(result.stdout)["models"]
        assert (kernel["name"], "warning" in result.stderr) == ("svm", False)
        assert kernel["score"] > 0.98 > 0.6 > linear["score"]
        assert re.search("C .*gamma", run("show m").stdout, re.DOTALL)


def test_the_network_takes_a_target_in_any_units():
    X = R(300, 2)
    pd.DataFrame(X, columns=["a", "b"]).assign(y=1e6 * X[:, 0] * X[:, 1] + 1e9).to_csv(
        "t.csv", index=False
    )
    result = run("fit t.csv --target y --model mlp --json --save m")
    assert json.loads(result.stdout)["models"][0]["score"] > 0.95
    assert "warning" not in result.stderr
    assert "layers of 32, 64, 64, 64, 1" in run("show m").stdout


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_libsvm_file_is_matched_to_its_model_by_index(zero_based):
    X = R(80, 6)
    dump_svmlight_file(X, np.sign(X[:, 1] + X[:, 2]), "train", zero_based=zero_based)
    run("fit train --model linear-svm --save m")
    X[:, [0, 5]] = 0  # The new file then shows neither where indices start nor where they end.
    dump_svmlight_file(X, np.ones(80), "new", zero_based=zero_based)
    predicted = pd.read_csv(io.StringIO(run("predict m new").stdout)).prediction
    assert predicted.tolist() == manifit.predict(manifit.load("m"), X)["prediction"].to_list()
    assert (predicted == np.sign(X[:, 1] + X[:, 2])).mean() > 0.9
