"""A column's name or storage never changes a fit, nor do other new rows change a prediction."""

import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline

import manifit
from manifit import TableEncoder

pytestmark = pytest.mark.filterwarnings("ignore:.*(did not see|far outside|unseen or rare)")
ROWS, ZONE = 160, ZoneInfo("America/New_York")
TYPES = {"note": "text", "ward": "code"}
MODELS = {
    "ridge": lambda types: make_pipeline(
        TableEncoder(types=types, flag_gaps=True), manifit.Ridge()
    ),
    "trees": lambda types: manifit.BoostedTreesRegressor(
        types=types, max_iter=20, n_bags=1, random_state=0
    ),
}


def cells(seed):
    """Return columns of Python's own objects, each with missing values, and a target."""
    rng = np.random.default_rng(seed)
    start = datetime.datetime(2023, 1, 1, tzinfo=datetime.UTC)
    hours = rng.integers(0, 20_000, ROWS).tolist()
    columns = {
        "size": rng.normal(size=ROWS).round(3).tolist(),
        "count": rng.integers(0, 30, ROWS).tolist(),
        "key": (10**18 + rng.integers(0, 6, ROWS)).tolist(),
        "tick": [1] * ROWS,
        "paid": (rng.random(ROWS) < 0.3).tolist(),
        "town": rng.choice(["Ely", "Rye", "Wye"], ROWS).tolist(),
        "pair": rng.choice(["aB", "Ab", "AB"], ROWS).tolist(),
        "ward": rng.integers(1, 5, ROWS).tolist(),
        "seen": [(start + datetime.timedelta(hours=hour)).astimezone(ZONE) for hour in hours],
        "note": [" ".join(rng.choice(["C++", "C#", "late", "a<b"], 3)) for _ in range(ROWS)],
        "order_id": [*range(ROWS)],
    }
    gaps = {n: [None if rng.random() < 0.1 else v for v in own] for n, own in columns.items()}
    return gaps, rng.normal(size=ROWS)


def stored(columns, way, folder):
    frame = pl.DataFrame(columns)
    exact = pd.DataFrame({name: pd.Series(own, dtype=object) for name, own in columns.items()})
    if way in ("csv", "parquet"):
        written = frame.with_columns(pl.col("seen").dt.to_string("iso")) if way == "csv" else frame
        getattr(written, f"write_{way}")(folder / "table")
        return manifit.read_table(folder / "table").features()
    return {
        "polars": frame,
        "objects": exact,
        "nullable": pd.DataFrame({name: pd.array(own) for name, own in columns.items()}),
        "arrow": pa.table(columns),
        "backed by arrow": pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
        "categories": exact.astype(dict.fromkeys(["town", "pair", "key", "ward"], "category")),
        "enum": frame.cast({"town": pl.Enum(["Wye", "none", "Ely", "Rye"])}),
        "floats": frame.cast(dict.fromkeys(["count", "tick", "order_id"], pl.Float64)),
        "decimals": frame.cast(dict.fromkeys(["count", "key"], pl.Decimal(20, 0))),
        "text": frame.cast(pl.String),
    }[way]


WAYS = ["polars", "objects", "nullable", "arrow", "backed by arrow", "categories", "enum", "floats"]


@pytest.mark.parametrize("way", [*WAYS, "decimals", "text", "csv", "parquet"])
@pytest.mark.parametrize("model", MODELS)
def test_storage_never_changes_a_fit(model, way, tmp_path):
    (old, y), (new, _) = cells(seed := len(way)), cells(seed + 1)
    plain = MODELS[model](TYPES).fit(old, y)
    expected, other = plain.predict(new), MODELS[model](TYPES).fit(stored(old, way, tmp_path), y)
    np.testing.assert_allclose(other.predict(new), expected, atol=1e-6)
    np.testing.assert_allclose(plain.predict(stored(new, way, tmp_path)), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", MODELS)
def test_names_never_change_a_fit(model, seed):
    columns, y = cells(seed)
    del columns["order_id"]  # Such a name is what marks an identifier.
    odd = ["^a.*$", "*", "", " ", "fee (%)", "城市", "level", "count", "cell", 0, 7, "a=b", "row"]
    names = dict(
        zip(columns, np.random.default_rng(seed).permutation(np.array(odd, object)), strict=False)
    )
    renamed = {names[name]: own for name, own in columns.items()}
    found = MODELS[model]({names[name]: kind for name, kind in TYPES.items()}).fit(renamed, y)
    expected = MODELS[model](TYPES).fit(columns, y).predict(columns)
    np.testing.assert_allclose(found.predict(renamed), expected, atol=1e-6)


@pytest.mark.parametrize("form", [dict, pd.DataFrame])
@pytest.mark.parametrize("model", MODELS)
def test_a_prediction_never_depends_on_the_other_new_rows(model, form):
    (old, y), (new, _) = cells(0), cells(1)
    old["side"], new["side"] = ["left", "right"] * (ROWS // 2), ["left", "up", None, "right"] * 40
    new["town"][2], new["size"][3], new["key"] = "Looe", 1e4, [*map(str, new["key"])]
    new["seen"][4] = datetime.datetime(2024, 3, 10, 2, 30)  # The clocks skipped it.
    new["seen"][5] = datetime.datetime(2024, 3, 10, 2, 30, tzinfo=datetime.UTC)
    fitted = MODELS[model](TYPES).fit(old, y + (np.array(old["side"]) == "left"))
    together = fitted.predict(form(new))
    for rows in [*([row] for row in range(12)), np.random.default_rng(0).permutation(ROWS)[:9]]:
        some = form({name: [own[row] for row in rows] for name, own in new.items()})
        np.testing.assert_allclose(fitted.predict(some), together[rows], atol=1e-5)
