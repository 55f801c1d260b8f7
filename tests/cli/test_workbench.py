"""Maps, folds and reports through the commands."""

import html
import io
import json
import re
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest

import manifit
from tests.cli.test_commands import run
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
    assert "this is a model" in run("predict m new.csv --page p.html", 2).stderr


def test_several_maps_figures_and_new_rows():
    line = "map p.csv --features a,b,c,d --method tsne --method pca --color ill"
    assert (
        "PCA:   recall" in run(f"{line} --image 2x2 --hover WARD --coords xy.csv --save m").stdout
    )
    assert [*pd.read_csv("xy.csv")][-4:] == ["map_1", "map_2", "pca_1", "pca_2"]
    run(f"{line} -o f.png"), run(f"{line} -o f.svg")
    assert matplotlib.image.imread("f.png").shape[1] > 2000
    assert "<svg" in Path("f.svg").read_text()
    run("predict m new.csv --page new.html")
    assert "150 rows" in Path("new.html").read_text()
    assert "needs 9 numeric features, and there are 4" in run(f"{line} --image 3x3", 2).stderr
