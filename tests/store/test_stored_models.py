"""Model files that every release must open. Never rewrite one that a release has written.

``python -m tests.store.test_stored_models`` adds a file for each estimator that has none.
"""

import re
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import is_classifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import manifit
from manifit._store.migrations import FORMAT
from tests.commands import run
from tests.oracles import R
from tests.store.command_cases import CASES, folder_of
from tests.test_estimators import CLASSES, output, seeded

FOLDER = Path(__file__).with_name("format1")
NEWEST = FOLDER.with_name(f"format{FORMAT}")
STORED = sorted(FOLDER.parent.glob("format*/*.manifit"))
COMMANDS = folder_of(1)
PLACED_BY_DESCENT = ("tsne", "clusters")
NAMES = [*(kind.__name__ for kind in CLASSES), "Pipeline"]
TAKE_TABLES = ("Pipeline", "TableEncoder", "BoostedTreesClassifier", "BlendRegressor")
SMALL = {"hidden_layer_sizes": (3,), "alphas": [0.1, 1], "Cs": 2, "probability": True}
FEW_TREES = {"max_iter": 5, "n_bags": 2}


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
    return output(model, table(X) if name in TAKE_TABLES else X)


@pytest.mark.parametrize("name", NAMES)
def test_every_estimator_has_a_stored_file(name):
    assert name in {path.stem for path in STORED}


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_file_gives_the_answers_that_it_gave(path):
    name = path.stem
    with np.load(path.with_suffix(".npz")) as kept:
        found = answers(name, manifit.load(path), kept["X"])
        # Another CPU rounds differently, which the descent that places new rows enlarges.
        atol = 0.05 if name in ("TSNE", "UMAP") else 1e-7
        np.testing.assert_allclose(found, kept["answers"], atol=atol)
    shown = run("show", path)
    assert ("TableEncoder" if name == "Pipeline" else name) in shown.stdout


def assert_kept_reasons_of_classes(found, expected):
    """Earlier releases wrote the largest reasons. Those for the decision are still the first ones.

    Return the names of the columns that have been checked, which for a number are none.
    """
    if not any(name.startswith("probability_") for name in expected.columns):
        return []
    names = [name for name in expected.columns if name.startswith("reason_")]

    def for_the_decision(row):
        texts = filter(None, (row[name] for name in names))
        return [t for t in texts if (": +" in t) == t.endswith(f" of {row['prediction']}")]

    for new, old in zip(found.to_dicts(), expected.to_dicts(), strict=True):
        written, kept = [new[name] for name in names if new[name]], for_the_decision(old)
        assert written == for_the_decision(new)
        assert written[: len(kept)] == kept
    return names


@pytest.mark.parametrize(("version", "name"), [(v, name) for v in CASES for name in CASES[v]])
def test_a_model_that_a_command_saved_reads_new_rows_as_it_did(version, name, tmp_path):
    """Also once it has been saved again, in today's format."""
    folder = folder_of(version)
    new_rows, *flags = CASES[version][name][1].split()
    manifit.save(manifit.load(stored := folder / f"{name}.manifit"), tmp_path / "again")
    expected = pl.read_csv(folder / f"{name}.csv")
    for path in (stored, tmp_path / "again"):
        found = pl.read_csv(run(["predict", path, folder / new_rows, *flags]).stdout.encode())
        assert found.columns == expected.columns
        chosen_anew = assert_kept_reasons_of_classes(found, expected)
        tolerance = 0.05 if name in PLACED_BY_DESCENT else 1e-5
        assert_frame_equal(found.drop(chosen_anew), expected.drop(chosen_anew), abs_tol=tolerance)
        figures = re.findall(r"\d[\d.]+", (folder / f"{name}.txt").read_text())
        assert {*figures} <= {*re.findall(r"\d[\d.]+", run("show", path).stdout)}


def test_a_stored_graph_and_stored_folds():
    graph = manifit.load(COMMANDS / "graph.manifit")
    np.testing.assert_array_equal(graph.indices, manifit.neighbor_graph(R(30, 3), 4).indices)
    manifit.LaplacianEigenmaps(n_neighbors=4).fit(R(30, 3), graph=graph)  # It knows its rows.
    folds = manifit.load(COMMANDS / "shuffled_folds.manifit")[-1].cv.split(R(9, 1), R(9))
    expected = KFold(5, shuffle=True, random_state=0).split(R(9))
    assert [test.tolist() for _, test in folds] == [test.tolist() for _, test in expected]


@pytest.mark.parametrize(("version", "count"), [(1, 34), (2, 43)])
def test_stored_models_that_were_never_fitted(version, count):
    models = [model for _, model in manifit.load(folder_of(version) / "unfitted.manifit").steps]
    assert len(models) == count
    for model in models:
        # A default that has changed since then is kept as it was.
        kept = {"n_neighbors": 5} if isinstance(model, manifit.LocallyLinearEmbedding) else {}
        assert vars(model) == vars(type(model)(**kept))


def add(name):
    X, new = R(40, 4), R(8, 4, seed=2)
    y = X @ [1, -1, 0.5, 0] + R(40, seed=1)
    y = np.exp(y / 3) if name in ("GammaRegressor", "PoissonRegressor") else y
    if name == "Pipeline":
        model = make_pipeline(manifit.TableEncoder(degree=2, keep_names=True), manifit.Ridge())
    else:
        model = seeded(getattr(manifit, name))
        model.set_params(**{k: v for k, v in SMALL.items() if k in model.get_params()})
    if name.startswith("BoostedTrees"):
        model.set_params(**FEW_TREES)
    rows = table(X) if name in TAKE_TABLES else X
    with warnings.catch_warnings(action="ignore"):
        model.fit(rows, np.digitize(y, [-0.7, 0.7]) if is_classifier(model) else y)
    NEWEST.mkdir(exist_ok=True)
    manifit.save(model, NEWEST / f"{name}.manifit")
    np.savez(NEWEST / f"{name}.npz", X=new, answers=answers(name, model, new))


if __name__ == "__main__":
    for name in NAMES:
        if name not in {path.stem for path in STORED}:
            add(name)
