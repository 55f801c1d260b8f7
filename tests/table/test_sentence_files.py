"""A sentence model's own length, pooling, weights and commit, on a network that is one look-up."""

import json

import huggingface_hub
import numpy as np
import pytest

import manifit
from manifit import InputError, TableEncoder
from manifit._table.encode import sentence_files, sentence_model

WORDS = ["?", "a", "b", "c"]
VECTORS = np.random.default_rng(0).normal(size=(4, 3)).astype("<f4")
TEXT = {"t": ["b a " + "c " * 298]}
IDS = np.array([2, 1, *[3] * 298])


@pytest.fixture(autouse=True)
def nothing_loaded(monkeypatch):
    monkeypatch.setattr(sentence_model, "_loaded", {})


def message(*fields):
    """Return a Protocol Buffers message of numbered fields, which are all small."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += bytes([number << 3, value])
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += bytes([number << 3 | 2, len(data) & 127 | 128, len(data) >> 7]) + data
    return encoded


def write_model(folder, vectors=VECTORS, output="out", **settings):
    def port(name, kind):
        return message((1, name), (2, message((1, message((1, kind))))))

    place = message((1, "location"), (2, "model.onnx_data"))
    weights = message((1, 4), (1, 3), (2, 1), (8, "w"), (13, place), (14, 1))
    node = message((1, "w"), (1, "input_ids"), (2, output), (4, "Gather"))
    graph = message(
        (1, node), (2, "g"), (5, weights), (11, port("input_ids", 7)), (12, port(output, 1))
    )
    tokenizer = {
        "version": "1.0",
        "truncation": {
            "max_length": 128,
            "stride": 0,
            "strategy": "LongestFirst",
            "direction": "Right",
        },
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "vocab": {word: at for at, word in enumerate(WORDS)},
            "unk_token": "?",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    files = {f"{name}.json": json.dumps(own).encode() for name, own in settings.items()}
    files["tokenizer.json"] = json.dumps(tokenizer).encode()
    files["onnx/model.onnx"] = message((1, 8), (7, graph), (8, message((2, 13))))
    files["onnx/model.onnx_data"] = vectors.tobytes()
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return str(folder)


def fitted(source):
    return TableEncoder(types={"t": "text"}, text_model=source, scale="none").fit(TEXT)


def pooled_by(**modes):
    return {"1_Pooling/config": {f"pooling_mode_{name}": own for name, own in modes.items()}}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, VECTORS[IDS[:128]].mean(axis=0)),
        ({"tokenizer_config": {"model_max_length": 512}}, VECTORS[IDS].mean(axis=0)),
        ({"sentence_bert_config": {"max_seq_length": 3}}, VECTORS[1:].mean(axis=0)),
        (
            {
                "tokenizer_config": {"model_max_length": 1e30},
                "config": {"max_position_embeddings": 6},
            },
            VECTORS[IDS[:4]].mean(axis=0),
        ),
        (pooled_by(cls_token=True, mean_tokens=False), VECTORS[2]),
        (pooled_by(max_tokens=True), VECTORS[1:].max(axis=0)),
        (pooled_by(lasttoken=True), VECTORS[3]),
        (pooled_by(weightedmean_tokens=True), np.arange(1, 129) @ VECTORS[IDS[:128]]),
        ({"1_Pooling/config": {"pooling_mode": "cls"}}, VECTORS[2]),
    ],
)
def test_a_model_is_read_as_it_declares(settings, expected, tmp_path):
    found = fitted(write_model(tmp_path, **settings)).transform({"t": [*TEXT["t"], "a"]})
    wanted = np.array([expected, VECTORS[1]])
    np.testing.assert_allclose(found, wanted / np.linalg.norm(wanted, axis=1)[:, None], atol=1e-5)


def modules(*kinds):
    return [
        {"path": f"{at}_{kind}" if at else "", "type": f"sentence_transformers.models.{kind}"}
        for at, kind in enumerate(["Transformer", "Pooling", *kinds])
    ]


def test_a_layer_that_the_network_leaves_out_is_refused(tmp_path):
    fitted(write_model(tmp_path, modules=modules("Normalize")))
    with pytest.raises(InputError, match=r"needs .?2_Dense"):
        fitted(write_model(tmp_path, modules=modules("Dense", "Normalize")))
    fitted(write_model(tmp_path, output="sentence_embedding", modules=modules("Dense")))


def test_a_download_shows_no_bar(tmp_path, monkeypatch, capsys):
    def download(name, allow_patterns, tqdm_class, **_):
        assert "modules.json" in allow_patterns
        assert [*tqdm_class(range(2), desc="Fetching", disable=False)] == [0, 1]
        return write_model(tmp_path)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    fitted("quiet/model")
    assert capsys.readouterr() == ("", "")


def test_weights_beside_the_network_are_in_the_checksum(tmp_path):
    encoder = fitted(write_model(tmp_path / "first"))
    encoder.set_params(text_model=write_model(tmp_path / "other", -VECTORS))
    sentence_model._loaded.clear()
    with pytest.raises(InputError, match="not the one that was fitted with"):
        encoder.transform(TEXT)


def test_a_saved_model_keeps_its_commit_when_the_hub_moves_on(tmp_path, monkeypatch):
    commits, asked = {"1" * 40: VECTORS, "2" * 40: -VECTORS}, []
    snapshots, scan = tmp_path / "models--some--model/snapshots", huggingface_hub.scan_cache_dir

    def download(name, revision, allow_patterns, **_):
        asked.append(revision)
        commit = revision or [*commits][len(asked) > 1]
        assert "onnx/model.onnx*" in allow_patterns
        return write_model(snapshots / commit, commits[commit])

    def restart():
        sentence_model._loaded.clear()
        sentence_files._from_hub.cache_clear()

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "scan_cache_dir", lambda: scan(tmp_path))
    expected = (encoder := fitted("some/model")).transform(TEXT)
    restart()
    np.testing.assert_allclose(fitted("some/model").transform(TEXT), -expected)
    restart()
    manifit.save(encoder, tmp_path / "m")
    np.testing.assert_allclose(manifit.load(tmp_path / "m").transform(TEXT), expected)
    (snapshots / ("1" * 40) / "tokenizer.json").unlink()
    restart()
    encoder._encoders[0].load("some/model", download=True)
    assert asked == [None, None, "1" * 40]
    restart()
