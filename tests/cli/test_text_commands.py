"""Columns of text through the commands, by their words and with a sentence model."""

import io
import json
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import polars as pl
import pytest
from tokenizers import Tokenizer

import manifit
from manifit._table.encode import sentence_model
from manifit._table.encode.sentence_files import find_files
from tests.commands import run
from tests.texts import TOPICS, reviews

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXT = {"review": "text"}


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sentence_model, "_loaded", {})
    reviews().write_csv("old.csv")
    reviews(30, seed=1).write_csv("new.csv")


@pytest.fixture
def folder():
    """A folder that holds the real model, which the first test to ask downloads."""
    try:
        files = find_files(MODEL, download=True)
    except manifit.InputError as error:
        pytest.skip(str(error))
    Path("mini").mkdir()
    Path("mini/tokenizer.json").write_bytes(files.tokenizer.read_bytes())
    Path("mini/model.onnx").symlink_to(files.network)
    return Path("mini")


@pytest.fixture
def downloads(monkeypatch):
    """Stand in for a hub that cannot be reached, and list what it is asked to download."""
    asked = []

    def download(name, **_):
        asked.append(name)
        raise FileNotFoundError(name)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return asked


def table_from(line):
    return pl.read_csv(io.StringIO(run(line).stdout))


def accuracy(line):
    table = table_from(line)
    return (table["prediction"] == table["topic"]).mean()


def test_every_family_learns_from_text():
    printed = json.loads(run("fit old.csv --target topic --type review=text --json").stdout)
    scores = {model["name"]: model["score"] for model in printed["models"]}
    assert {*scores} == {"logistic", "perceptron", "linear-svm", "kernel", "trees", "mlp", "blend"}
    assert min(scores.values()) > 0.9


def test_a_saved_model_predicts_and_names_its_words():
    run("fit old.csv --target topic --type review=text --model logistic --save m")
    assert accuracy("predict m new.csv") == 1
    assert "review:kitten" in run("show m").stdout


def test_a_number_is_predicted_from_text():
    frame = reviews()
    y = (frame["topic"] == "pets").to_numpy() * 5 + frame["price"].to_numpy()
    models = ["linear", "ridge", "lasso", "linear-svm"]
    found = manifit.compare(frame.drop("topic"), y, types=TEXT, models=models)
    assert len(found.trials) == 4
    assert found.trials[-1].score > 0.8


def test_clusters_are_named_by_words_and_new_rows_are_placed():
    run("map old.csv --features review --clusters --resolution 0.3 --traits t.csv --save m")
    names = [{*name.split(", ")} for name in pl.read_csv("t.csv")["name"].unique()]
    assert sorted(t for name in names for t in TOPICS if name <= {*TOPICS[t]}) == sorted(TOPICS)
    assert table_from("predict m new.csv")["map_1"].is_finite().all()


def test_a_page_holds_odd_texts_as_text():
    odd = ["", "</script><img src=x onerror=alert(1)>", "这个很好", "كتاب جميل", "अच्छी किताब"]
    pl.DataFrame({"review": [*reviews()["review"], *odd * 3], "one": 1}).write_csv("odd.csv")
    run("map odd.csv --clusters")
    assert "<img src=x" not in Path("map.html").read_text("utf-8")


def test_labels_spread_through_text():
    frame = reviews()
    frame.with_columns(pl.when(pl.int_range(120) < 15).then("topic")).write_csv("few.csv")
    filled = table_from("label few.csv --target topic --type review=text")
    assert (filled["topic"] == frame["topic"]).mean() > 0.9


def test_embeddings_are_the_mean_of_each_texts_own_tokens(folder):
    texts = ["A kitten sleeps.", "", "The young cat is having a long nap today.", "Taxes rose."]
    encoder = manifit.TableEncoder(types=TEXT, text_model=MODEL, scale="none")
    found = encoder.fit_transform({"review": texts})
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for text, vector in zip(texts, found, strict=True):
        ids = np.array([tokenizer.encode(text, padding=None).ids])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        np.testing.assert_allclose(vector, mean / np.linalg.norm(mean), atol=1e-5)
    assert found[0] @ found[2] > found[0] @ found[3] + 0.3


@pytest.mark.parametrize("embedded", [False, True])
def test_a_blend_is_rebuilt_and_saved_and_embeds_each_text_once(embedded, request, monkeypatch):
    seen, usual = [], sentence_model.SentenceModel._run
    monkeypatch.setattr(
        sentence_model.SentenceModel,
        "_run",
        lambda s, texts, pooling: seen.extend(texts) or usual(s, texts, pooling),
    )
    source = str(request.getfixturevalue("folder")) if embedded else None
    frame = reviews(90)
    X, y = frame.drop("topic"), ((frame["topic"] == "pets") ^ (frame["price"] > 0.5)).to_numpy()
    models = ["logistic", "trees", "blend"]
    found = manifit.compare(X, y, types=TEXT, models=models, text_model=source)
    exec(found.code, names := {"X": X, "y": y})
    expected = found.model.predict_proba(X)
    np.testing.assert_allclose(names["model"].predict_proba(X), expected, atol=1e-6)
    blend = next(trial._models[-1] for trial in found.trials if trial.name == "blend")
    manifit.save(blend, "m")
    np.testing.assert_allclose(manifit.load("m").predict_proba(X), blend.predict_proba(X))
    assert len(seen) == len({*seen}) == (91 if embedded else 0)


def test_a_saved_model_needs_the_same_sentence_model_and_fetches_nothing(folder, downloads):
    run("fit old.csv --target topic --features review --model logistic --text-model mini --save m")
    folder.rename("moved")
    sentence_model._loaded.clear()
    assert "is not on this machine" in run("predict m new.csv", status=2).stderr
    assert not downloads
    assert accuracy("predict m new.csv --text-model moved") == 1
    sentence_model._loaded.clear()
    model = manifit.load("m")
    model.encoder_.set_params(text_model="moved")
    assert model.score(reviews(6, seed=2), [*TOPICS] * 2) == 1
    with Path("moved/tokenizer.json").open("a") as file:
        file.write("\n")
    assert "checksum" in run("predict m new.csv --text-model moved", status=2).stderr


def test_a_text_model_that_cannot_be_used_is_explained(downloads):
    line = "map old.csv --type review=text --text-model"
    assert "--text-model FOLDER" in run(f"{line} some/model", status=2).stderr
    assert downloads == ["some/model"]
    assert "needs tokenizer.json" in run(f"{line} .", status=2).stderr
    Path("tokenizer.json").write_text("{}")
    Path("model.onnx").write_text("")
    assert "cannot be run as a sentence model" in run(f"{line} .", status=2).stderr
    assert "--type COLUMN=text" in run("map old.csv --text-model .", status=2).stderr
    manifit.save(manifit.TableEncoder().fit(reviews()), "m")
    assert "without a text model" in run("predict m new.csv --text-model .", status=2).stderr
