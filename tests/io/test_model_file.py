import json
import zipfile

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from manifit import TSNE, InputError, LogisticRegression, load, neighbor_graph, save
from tests.oracles import R

X = R(30, 2)


@pytest.fixture
def path(tmp_path):
    labels = np.array(["no", "yes"] * 15, dtype=object)
    save(LogisticRegression(C=np.inf, class_weight={"no": 2}).fit(X, labels), tmp_path / "m")
    return tmp_path / "m"


def test_the_file_is_json_and_plain_arrays(path):
    with zipfile.ZipFile(path) as archive:
        document = archive.read("model.json").decode()
        for name in set(archive.namelist()) - {"model.json"}:
            assert np.load(archive.open(name), allow_pickle=False).dtype != object
    assert json.loads(document)["model"]["object"]["name"] == "LogisticRegression"
    assert "_linear" not in document
    model = load(path)
    assert (model.C, model.class_weight, [*model.classes_]) == (np.inf, {"no": 2}, ["no", "yes"])


def test_a_graph_is_stored_whole(tmp_path):
    save(graph := neighbor_graph(X, 9), tmp_path / "g")
    assert np.array_equal(load(tmp_path / "g").indices, graph.indices)
    assert load(tmp_path / "g").fingerprint == graph.fingerprint


@pytest.mark.parametrize("model", [TSNE(metric=max), make_pipeline(FunctionTransformer())])
def test_code_is_refused_and_the_old_file_kept(model, path):
    before = path.read_bytes()
    with pytest.raises(InputError, match="cannot be stored"):
        save(model, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "upgrade manifit"),
        ('"LogisticRegression"', '"os.system"', 'holds a "os.system"'),
        ('"LogisticRegression"', '"save"', 'holds a "save"'),
        ('"coef_"', '"predict"', "has no predict"),
    ],
)
def test_only_known_names_are_built(path, old, new, message):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match=message):
        load(path)


def test_random_damage_is_refused_or_harmless(path):
    whole, expected = path.read_bytes(), load(path).predict_proba(X)
    rng, refused = np.random.default_rng(0), 0
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] ^= rng.integers(1, 256)
        path.write_bytes(damaged)
        try:
            assert np.array_equal(load(path).predict_proba(X), expected)
        except InputError:
            refused += 1
    assert refused > 150
