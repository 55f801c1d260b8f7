"""What people forward holds none of their rows: model files, and the columns of a report."""

import io
import json
import re
import zipfile

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import manifit
from manifit._model.parts import nested_steps
from manifit._trees.binning import edges_for
from tests.commands import run
from tests.model.tables import FEATURES, people

ROWS = people(300)
RARE = ("lone farm", "twin oaks", "three mills")


def contents(model, path):
    """Return all the text in a model's file, and its matrices and frames."""
    manifit.save(model, path)
    with zipfile.ZipFile(path) as archive:
        text = archive.read("model.json").decode()
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]]
    frames = [pl.read_parquet(own.tobytes()) for own in arrays if own.tobytes()[:4] == b"PAR1"]
    text += json.dumps([frame.rows() for frame in frames], default=str)
    return text.lower(), [own for own in arrays if own.ndim == 2]


@pytest.mark.parametrize("name", ["logistic", "kernel", "trees", "mlp", "blend"])
def test_no_row_and_no_rare_level_is_stored(name, tmp_path):
    model = manifit.compare(ROWS[["email", *FEATURES]], ROWS["status"], models=[name]).model
    text, matrices = contents(model, tmp_path / "model")
    assert "diss" in text
    assert not any(own in text for own in (*RARE, "example.org"))
    background = model.background_.rows
    for column in ("age", "salary"):
        assert not {*background[column].drop_nulls()} & {*ROWS[column]}
    stored = np.concatenate([own.ravel() for own in matrices] or [[]])
    assert not np.isin(ROWS[["age", "salary"]], stored).any()
    encoders = (own for own in nested_steps(model) if isinstance(own, manifit.TableEncoder))
    for features in (np.asarray(encoder.transform(ROWS)) for encoder in encoders):
        alike = (own for own in matrices if own.shape[1] == features.shape[1])
        assert all(cdist(own, features).min() > 1e-3 for own in alike)
    assert "share it" not in str(manifit.describe(model))


def test_no_centre_is_the_mean_of_one_persons_visits():
    visits = ROWS[["email", "age", "risk"]][:60].loc[lambda own: own.index.repeat(8)]
    visits = visits.assign(pulse=np.random.default_rng(0).normal(70, 0.1, 480))
    model = manifit.compare(visits, "risk", groups="email", models=["kernel"]).model
    ages = np.asarray(model[0].transform(visits))[:, :1]
    assert len(model[-1].centres_) > 50
    assert cdist(model[-1].centres_[:, :1], ages).min() > 1e-6


def test_the_edges_of_bins_are_not_the_middles_from_which_every_value_would_follow():
    values = np.sort(ROWS["age"][:100].to_numpy())
    edges = edges_for(values, 255)[0]
    assert ((values[:-1] < edges) & (edges < values[1:])).all()
    assert np.isclose(edges, (values[:-1] + values[1:]) / 2, rtol=0, atol=1e-6).sum() < 5


def test_no_rare_word_is_stored(tmp_path):
    rng = np.random.default_rng(0)
    words = ["late", "early", "parcel", "broken", "whole", "again", "today", "box", "van", "door"]
    notes = [" ".join(rng.choice(words, 7)) for _ in range(200)]
    y = ["late" in note for note in notes]
    notes[0] += " zanzibar" * 9  # often, but in one row
    notes[1:5] = [f"{note} quixote" for note in notes[1:5]]
    for name in ("logistic", "trees"):
        model = manifit.compare({"note": notes}, y, types={"note": "text"}, models=[name]).model
        text = contents(model, tmp_path / "model")[0]
        assert [word in text for word in ("parcel", "zanzibar", "quixote")] == [True, False, False]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_background_of_a_matrix_keeps_its_means_and_none_of_its_rows(form):
    X = np.random.default_rng(0).lognormal(size=(500, 6))
    model = manifit.compare(form(X), X @ np.arange(6), models=["ridge"]).model
    background = sparse.csr_array(manifit.explain(model, form(X[:1])).background).toarray()
    np.testing.assert_allclose(background.mean(axis=0), X.mean(axis=0))
    assert not np.isin(background, X).any()


def test_the_exact_machine_is_no_default_and_saving_it_or_a_map_says_what_it_holds(tmp_path):
    ROWS[[*FEATURES, "status"]].to_csv(file := tmp_path / "rows.csv", index=False)
    fit = ["fit", file, "--target", "status", "-o", tmp_path / "r.html", "--save", tmp_path / "m"]
    default = run(*fit, "--json")
    names = {own["name"] for own in json.loads(default.stdout)["models"]}
    assert ("kernel" in names, "svm" in names, "share it" in default.stderr) == (True, False, False)
    assert re.search(r"it holds \d+ training rows as support", run(*fit, "--model", "svm").stderr)
    for method in ("umap", "pca"):
        line = [
            "map",
            file,
            "--method",
            method,
            "-o",
            tmp_path / "m.html",
            "--save",
            tmp_path / "m",
        ]
        assert "share it as you would share the data" in run(*line).stderr


def test_a_report_shows_only_the_models_columns_and_those_that_were_asked_for(monkeypatch):
    from manifit._workflow.compare import diagnosis

    shown, draw = [], diagnosis.full_map_page

    def spy(points, data, **options):  # The page packs its columns, so they cannot be searched for.
        shown.append(data.columns)
        return draw(points, data=data, **options)

    monkeypatch.setattr(diagnosis, "full_map_page", spy)
    options = {"models": ["logistic"], "groups": "household"}
    for ignore, hover in ((["risk", "email"], ()), (["risk"], ()), (["risk", "email"], "email")):
        page = manifit.compare(ROWS, "status", ignore=ignore, hover=hover, **options).report()
        assert ("example.org" in page.html) == bool(hover)
        assert {name for name in shown[-1] if name in ROWS} == {*FEATURES, hover} - {()}
