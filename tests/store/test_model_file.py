import json
import zipfile

import numpy as np
import pytest
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from manifit import TSNE, InputError, LassoCV, LogisticRegression, load, neighbor_graph, save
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


def test_a_parameter_that_is_a_path_is_stored_as_text(tmp_path):
    save(TSNE(checkpoint=tmp_path / "steps"), tmp_path / "m")
    assert load(tmp_path / "m").checkpoint == str(tmp_path / "steps")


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
        ('"format": 5', '"format": 6', "upgrade manifit"),
        ('"LogisticRegression"', '"os.system"', 'holds a "os.system"'),
        ('"LogisticRegression"', '"save"', 'holds a "save"'),
        ('"coef_"', '"predict"', "has no predict"),
    ],
)
def test_only_known_names_are_built(path, old, new, message):
    rewrite(path, lambda m: m.update({"model.json": m["model.json"].decode().replace(old, new)}))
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


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("member", "content", "message"),
    [
        ("model.json", lambda _: b" " * 260_000_000, "limit is 256"),
        (
            "model.json",
            lambda _: b'{"format": 1, "model": ' + b"[" * 200 + b"]" * 200 + b"}",
            "nest",
        ),
        ("model.json", lambda _: b"[" * 100_000, "damaged"),
        ("model.json", lambda old: old.replace(b'"array": 1', b'"array": 0'), "damaged"),
        (
            "0.npy",
            lambda old: old.replace(b"(1, 2), }" + b" " * 12, b"(1, 2000000000000), }"),
            "cut short",
        ),
    ],
)
def test_a_file_cannot_take_more_memory_than_it_shows(path, member, content, message):
    rewrite(path, lambda members: members.update({member: content(members[member])}))
    with pytest.raises(InputError, match=message):
        load(path)


def test_random_damage_under_a_sound_checksum_raises_only_input_errors(path):
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0

    def damage(members):
        name = rng.choice([*members])
        at = rng.integers(len(members[name]))
        members[name] = (
            members[name][:at] + bytes([rng.integers(32, 127)]) + members[name][at + 1 :]
        )

    for _ in range(300):
        path.write_bytes(whole)
        rewrite(path, damage)
        try:
            load(path)
        except InputError:
            refused += 1
    assert refused > 150


def test_splitters_and_generators_are_stored(tmp_path):
    model = LassoCV(
        cv=KFold(3, shuffle=True, random_state=1), random_state=np.random.default_rng(5)
    )
    save(model.fit(X, X[:, 0]), tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert repr(loaded.cv) == repr(model.cv)
    assert loaded.random_state.random() == model.random_state.random()
