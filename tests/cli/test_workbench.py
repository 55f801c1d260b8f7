"""Maps, folds and reports through the commands."""

import html
import io
import json
import re
import warnings
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest

import manifit
from tests.commands import run
from tests.oracles import R


@pytest.fixture(autouse=True)
def people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(R(150, 4), columns=[*"abcd"]).assign(ward=np.arange(150) % 15)
    frame["cost"] = frame.a * frame.b + frame.c + R(150, seed=1) / 3
    frame["ill"] = np.where(frame.a + R(150, seed=2) > 1.2, "yes", "no")
    frame.loc[3, "cost"], frame.loc[[4, 5], "ill"] = None, [None, "NO"]
    frame[:120].to_csv("p.csv", index=False, sep=";")
    frame[120:].to_csv("new.csv", index=False)
    return frame


@pytest.mark.parametrize(
    "options",
    [
        "--target cost --model linear --degree 2 --type ward=category",
        "--target cost --model ridge --features a,b,c",
        "--target cost --model lasso --time ward",
        "--target cost --model mlp --ignore d",
        "--target ill --model svm --group ward --separator ';'",
        "--target ill --model logistic --penalty none",
    ],
)
def test_the_reports_code_rebuilds_the_winner(options, people):
    run(f"fit p.csv {options} --save m")
    code = re.search(r'<code id="code">(.*?)</code>', Path("report.html").read_text(), re.DOTALL)
    with warnings.catch_warnings(action="ignore"):  # It repeats the command's warnings.
        exec(html.unescape(code[1]), names := {})
    method = "predict_proba" if "ill" in options else "predict"
    rebuilt, saved = (getattr(m, method)(people) for m in (names["model"], manifit.load("m")))
    np.testing.assert_allclose(rebuilt, saved, atol=1e-6)


def test_a_test_file_and_a_threshold():
    printed = json.loads(
        run(
            "fit p.csv --target ill --model logistic --metric accuracy "
            "--test new.csv --json --save m"
        ).stdout
    )
    table = pd.read_csv(io.StringIO(run("predict m new.csv").stdout))
    assert printed["test_score"] == pytest.approx((table.prediction == table.ill).mean())
    assert table.flagged_yes.equals(table.probability_yes >= printed["threshold"]["value"])
    assert "this is a model" in run("predict m new.csv --page p.html", status=2).stderr


def test_several_maps_figures_and_new_rows():
    line = "map p.csv --features a,b,c,d --method tsne --method pca --color ill"
    assert (
        "PCA:    recall" in run(f"{line} --image 2x2 --hover WARD --coords xy.csv --save m").stdout
    )
    assert [*pd.read_csv("xy.csv")][-5:] == ["map_1", "map_2", "pca_1", "pca_2", "novelty"]
    run(f"{line} -o f.png"), run(f"{line} -o f.svg")
    assert matplotlib.image.imread("f.png").shape[1] > 2000
    assert "<svg" in Path("f.svg").read_text()
    run("predict m new.csv --page new.html")
    assert "150 rows" in Path("new.html").read_text()
    assert (
        "needs 9 numeric features, and there are 4" in run(f"{line} --image 3x3", status=2).stderr
    )


def predicted(text):
    Path("rows.csv").write_text(text)
    result = run("predict m rows.csv")
    assert "warning" not in result.stderr
    return pd.read_csv(io.StringIO(result.stdout)).prediction.tolist()


def test_new_rows_fall_back_on_the_decimal_mark_of_the_training_file():
    rows = [f"{k}.{k % 7}00;{k % 3};{k},{k % 7}" for k in range(1, 41)]
    Path("de.csv").write_text("\n".join(["income;age;y", *rows]))
    Path("test.csv").write_text("income;age;y\n5.000;0;5\n8.000;1;8\n9.000;1;9\n")
    found = run("fit de.csv --target y --model linear --save m --test test.csv --json")
    assert json.loads(found.stdout)["test_score"] == pytest.approx(1)
    assert predicted("income;age\n5.000;0\n8.250;1\n") == pytest.approx([5, 8.25])
    assert predicted("income;age\n5.000;0.5\n8.250;1\n") == pytest.approx([0.005, 0.00825])


@pytest.mark.parametrize("others", [1, 8])
def test_a_level_is_matched_whatever_cells_surround_it(others):
    effects = [("10%", 10), ("20%", 20), *[("none", 0)] * others] * 10
    rows = [f"{level},{at},{y}" for at, (level, y) in enumerate(effects)]
    Path("off.csv").write_text("\n".join(["off,a,y", *rows]))
    run("fit off.csv --target y --model linear --save m")
    for count in (0, 1, 5):
        found = predicted("off,a\n10%,1\n20%,1\n" + "none,1\n" * count)
        assert found == pytest.approx([10, 20] + [0] * count, abs=1e-9)


@pytest.mark.parametrize(("flag", "message"), [("group", "share a value"), ("time", "earlier")])
def test_test_rows_that_mingle_with_the_training_rows_draw_a_warning(flag, message, people):
    line = f"fit p.csv --target cost --model ridge --{flag} ward --test new.csv"
    assert message in run(line).stderr
    people[120:].assign(ward=15).to_csv("new.csv", index=False)
    assert message not in run(line).stderr


def test_a_matrix_of_test_rows_takes_its_own_labels():
    X = R(90, 2)
    for name, rows in (("train", X[:60]), ("test", X[60:])):
        np.save(f"{name}.npy", rows)
        np.save(f"{name}_y.npy", rows @ [1, 2])
    line = "fit train.npy --labels train_y.npy --model linear --json --test test.npy"
    assert "--test-labels" in run(line, status=2).stderr
    found = run(f"{line} --test-labels test_y.npy")
    assert json.loads(found.stdout)["test_score"] == pytest.approx(1)


@pytest.mark.parametrize("line", ["map p.csv -o m.jpg", "fit p.csv --target cost -o r.png"])
def test_a_page_is_not_written_under_another_formats_name(line):
    assert "end its name in .html" in run(line, status=2).stderr
