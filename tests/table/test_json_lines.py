"""JSON Lines as an output. Python's own parser judges what is written."""

import gzip
import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import manifit
from manifit._table.read import batches


def objects(text):
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


@pytest.mark.parametrize("name", ["t.jsonl", "t.NDJSON", "t.jsonl.gz"])
def test_a_table_reads_back(name, tmp_path):
    frame = pl.DataFrame(
        {
            "count": [2**62, None],
            "size": [0.1, float("inf")],
            "^text$": ["=1+1", 'é "a"\nb'],
            "code": ["007", "010"],
            "day": [date(2020, 1, 2), None],
            "moment": [datetime(2020, 1, 2, 3, 4, 5), None],
            "clock": [time(3, 4), None],
            "wait": [timedelta(hours=1), None],
            "vector": [[1.0, 2.0], None],
            "open": [True, False],
        }
    )
    manifit.write_table(frame, path := tmp_path / name)
    with (gzip.open if name.endswith(".gz") else open)(path, "rb") as file:
        first = objects(file.read())[0]
    assert (first["^text$"], first["day"], first["count"]) == ("=1+1", "2020-01-02", 2**62)
    assert manifit.read_table(path).frame.to_dicts() == frame.to_dicts()


def test_values_that_json_lacks(tmp_path):
    row = {"a": float("nan"), "b": Decimal("1.10"), "c": b"ab", "d": {"e": [b"x"]}, "f": {"g": 1}}
    manifit.write_table(pl.DataFrame([row]), path := tmp_path / "t.jsonl")
    (found,) = objects(path.read_bytes())
    assert isinstance(found.pop("d"), str)
    assert found == {"a": None, "b": "1.10", "c": "6162", "f": {"g": 1}}


def test_predictions_in_batches(tmp_path, monkeypatch):
    lines = [
        f"{row:04},{row % 50 or ''},{'ab'[row % 2]},{row % 50 + row % 2}" for row in range(600)
    ]
    (rows := tmp_path / "rows.csv").write_text("\n".join(["id,size,town,y", *lines]))
    model = manifit.TableModel(manifit.Ridge(), features=["size", "town"]).fit(rows, "y")
    manifit.predict(model, rows, output=tmp_path / "whole.parquet")
    monkeypatch.setattr(batches, "BATCH_BYTES", 2000)
    manifit.predict(model, rows, output=tmp_path / "parts.jsonl")
    found = pl.DataFrame(objects((tmp_path / "parts.jsonl").read_bytes()))
    assert_frame_equal(found, pl.read_parquet(tmp_path / "whole.parquet"))
    assert found.row(50)[:3] == ("0050", None, "a")
