"""Model files that every release must open. Never rewrite one that a release has written.

``python -m tests.io.test_stored_models`` adds a file for each estimator that has none.
"""

import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

import manifit
from manifit._cli.app import app
from tests.oracles import R
from tests.test_estimators import CLASSES, output, seeded

FOLDER = Path(__file__).with_name("format1")
NAMES = [*(kind.__name__ for kind in CLASSES), "Pipeline"]
SMALL = {"hidden_layer_sizes": (3,), "alphas": [0.1, 1], "Cs": 2, "probability": True}


def table(X):
    return pl.DataFrame(
        {
            "size": pl.Series(np.where(X[:, 3] > 1, np.nan, X[:, 0])),
            "town": np.where(X[:, 1] > 0, "Ely", "Rye"),
            "paid": X[:, 2] > 0,
            "day": pl.Series((18_000 + 300 * X[:, 3]).astype(int)).cast(pl.Date),
            "vector": X[:, :2],
        }
    )


def answers(name, model, X):
    return output(model, table(X) if name in ("Pipeline", "TableEncoder") else X)


@pytest.mark.parametrize("name", NAMES)
def test_a_format_1_file_gives_the_answers_that_it_gave(name):
    path = FOLDER / f"{name}.manifit"
    with np.load(FOLDER / f"{name}.npz") as kept:
        found = answers(name, manifit.load(path), kept["X"])
        # Another CPU rounds differently, which t-SNE's descent enlarges.
        np.testing.assert_allclose(found, kept["answers"], atol=0.05 if name == "TSNE" else 1e-7)
    shown = CliRunner().invoke(app, ["show", str(path)], catch_exceptions=False)
    assert ("TableEncoder" if name == "Pipeline" else name) in shown.stdout


def add(name):
    X, new = R(40, 4), R(8, 4, seed=2)
    y = X @ [1, -1, 0.5, 0] + R(40, seed=1)
    if name == "Pipeline":
        model = make_pipeline(manifit.TableEncoder(degree=2, keep_names=True), manifit.Ridge())
    else:
        model = seeded(getattr(manifit, name))
        model.set_params(**{k: v for k, v in SMALL.items() if k in model.get_params()})
    rows = table(X) if name in ("Pipeline", "TableEncoder") else X
    with warnings.catch_warnings(action="ignore"):
        model.fit(rows, np.digitize(y, [-0.7, 0.7]) if is_classifier(model) else y)
    manifit.save(model, FOLDER / f"{name}.manifit")
    np.savez(FOLDER / f"{name}.npz", X=new, answers=answers(name, model, new))


if __name__ == "__main__":
    for name in NAMES:
        if not (FOLDER / f"{name}.manifit").exists():
            add(name)
