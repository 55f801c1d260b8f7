"""What a column says survives its way to the features."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import manifit
from manifit import InputError, TableEncoder
from manifit._table.encode.terms import plain_text
from manifit._table.frames import as_column, as_frame
from manifit._table.in_memory import table_of

PICKS = np.random.default_rng(0).integers(0, 60, 600)
LONG = [f"a very long label for the level number {pick}" for pick in PICKS]
TAILED = [f"common {pick % 5}" if pick < 20 else f"r{row}" for row, pick in enumerate(PICKS)]
TAILED_Y = np.where(PICKS < 20, PICKS % 5 + 1, 0)


@pytest.mark.parametrize(
    ("column", "y"),
    [
        (np.where(PICKS < 20, 1, np.nan), PICKS < 20),
        ([True if pick < 20 else None for pick in PICKS], PICKS < 20),
        (pd.Categorical(LONG), PICKS % 7),
        (LONG, PICKS % 7),
        (pd.Categorical(TAILED), TAILED_Y),
        (TAILED, TAILED_Y),
        (np.array(["aB", "Ab", "AB", "ab"])[PICKS % 4], PICKS % 4),
        (10**18 + PICKS % 20, PICKS % 20 % 3),
        ([str(10**25 + int(pick) % 20) for pick in PICKS], PICKS % 20 % 3),
    ],
)
def test_a_column_that_varies_is_used(column, y):
    X, y = pd.DataFrame({"x": column, "z": np.arange(600) % 11}), y.astype(float)
    features = TableEncoder(max_categories=100).fit_transform(X)
    assert manifit.Ridge(alpha=0.01).fit(features, y).score(features, y) > 0.99


def test_prose_with_a_few_stock_answers_is_text_if_it_is_alone():
    notes = [f"stock answer {p % 2}" if p < 15 else f"own words {r}" for r, p in enumerate(PICKS)]
    assert TableEncoder().fit({"note": notes}).kinds_ == {"note": "text"}
    prose = {"note": [f"{note} in a long full sentence" for note in notes], "x": PICKS}
    assert TableEncoder().fit(prose).kinds_["note"] == "identifier or free text"
    assert TableEncoder().fit({"note": LONG}).kinds_ == {"note": "category"}


def test_levels_that_differ_only_in_case_are_still_pooled_if_rare(tmp_path):
    pairs = [*["abcd", "ABCD"] * 40, "aBcD"]
    y = np.r_[[0, 9] * 40, 4] + np.random.default_rng(0).normal(size=81)
    model = manifit.compare({"pair": pairs}, y, models=["ridge"]).model
    assert model.schema_.categories[0].spellings == ["ABCD", "abcd", "(other)"]
    manifit.save(model, tmp_path / "m")
    found = manifit.load(tmp_path / "m").predict({"pair": ["abcd", "ABCD"]})
    np.testing.assert_allclose(found, [0, 9], atol=0.6)


KEYS = [10**18 + 1, None, 10**18 + 2]


@pytest.mark.parametrize(
    "given",
    [
        pd.Series(KEYS, dtype="Int64"),
        pd.array(KEYS, dtype="UInt64"),
        pd.Index(KEYS, dtype="Int64"),
        pd.Series(KEYS, dtype="int64[pyarrow]"),
        pa.chunked_array([KEYS]),
        pl.Series(KEYS, dtype=pl.Decimal(20, 0)),
        [KEYS[0], np.nan, KEYS[2]],
        [KEYS[0], pd.NA, KEYS[2]],
        np.ma.array([KEYS[0], 0, KEYS[2]], mask=[0, 1, 0]),
    ],
)
def test_whole_numbers_stay_exact(given):
    assert as_column(given, "key").to_list() == KEYS


def test_whole_numbers_stay_exact_in_records():
    assert table_of([{"key": key or np.nan} for key in KEYS]).frame["key"].to_list() == KEYS


@pytest.mark.parametrize("way", ["parquet", "feather", "polars", "arrow"])
def test_an_ordered_category_keeps_its_order(way, tmp_path):
    order, path = ["low", "mid", "high"], tmp_path / "doses"
    frame = pd.DataFrame({"dose": pd.Categorical.from_codes(2 - PICKS % 3, order, ordered=True)})
    frame["y"] = frame["dose"].cat.codes + np.sin(PICKS) / 100
    if way == "polars":
        as_frame(frame).write_parquet(path)
    elif way != "arrow":
        getattr(frame, f"to_{way}")(path)
    data = as_frame(pa.table(frame)) if way == "arrow" else manifit.read_table(path).frame
    assert data["dose"].dtype == pl.Enum(order)
    assert str(manifit.regress("y ~ dose", data)) == str(manifit.regress("y ~ dose", frame))


HOURS = pd.Series(pd.date_range("2024-02-20", periods=900, freq="h", tz="America/New_York"))


@pytest.mark.parametrize("zone", ["America/New_York", "UTC", "+09:00", "+05:30"])
def test_a_model_with_one_zone_converts_to_it(zone, tmp_path):
    times = HOURS.dt.tz_convert(zone)
    manifit.save(TableEncoder(scale="none").fit({"at": times}), tmp_path / "m")
    encoder = manifit.load(tmp_path / "m")
    angle = (times.dt.hour + times.dt.minute / 60) / 24 * 2 * np.pi
    days = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds() / 86400
    expected = np.column_stack([days, np.sin(angle), np.cos(angle), times.dt.day_of_week > 4])
    utc = times.dt.tz_convert("UTC")
    pd.DataFrame({"at": utc.dt.strftime("%Y-%m-%dT%H:%M:%SZ")}).to_csv(tmp_path / "z.csv")
    read = manifit.read_table(tmp_path / "z.csv")
    others = utc, times.dt.tz_convert("-03:30"), times.dt.tz_localize(None), read.frame["at"]
    for given in (times, *others, read.features()["at"]):
        np.testing.assert_allclose(encoder.transform({"at": given}), expected, atol=1e-7, rtol=0)


@pytest.mark.parametrize("offset", ["+09:00", "-05:00", "+05:30"])
def test_a_column_with_one_offset_keeps_it(offset, tmp_path):
    times = HOURS.dt.tz_convert(offset)
    times.to_frame("at").to_csv(tmp_path / "t.csv", index=False)
    found = manifit.read_table(tmp_path / "t.csv").frame["at"]
    assert found.dt.hour().to_list() == times.dt.hour.tolist()
    assert found.to_list() == times.tolist()


def test_a_masked_cell_is_missing():
    x = np.arange(200.0)
    hidden = np.ma.array(np.where(x % 10, x, 1e6), mask=x % 10 == 0)
    plain = hidden.filled(np.nan)
    encode = TableEncoder().fit_transform
    np.testing.assert_array_equal(encode({"x": hidden}), encode({"x": plain}))
    for model in (manifit.Ridge(), manifit.SVR(), manifit.PCA(), manifit.MLPRegressor()):
        with pytest.raises(InputError, match="NaN at row 0"):
            model.fit(hidden[:, None], x)
    with pytest.raises(InputError, match="y has NaN at row 0"):
        manifit.Ridge().fit(x[:, None], hidden.astype(int))
    words = np.ma.array(["a", "b"], mask=[0, 1])
    days = np.ma.array(np.array([1, 2], "M8[D]"), mask=[0, 1])
    assert as_frame({"a": words, "b": days}).null_count().row(0) == (1, 1)


def test_series_in_different_orders_are_refused():
    x = pd.Series(np.arange(9.0))
    for call in (TableEncoder().fit, lambda data: manifit.regress("y ~ x", data)):
        with pytest.raises(InputError, match='"x" and "y" have different indexes'):
            call({"x": x, "y": x[::-1]})


def test_types_take_a_frames_own_names_and_are_refused_for_a_matrix():
    frame, types = pd.DataFrame({0: PICKS % 3, 1: PICKS}), {0: "category"}
    y = np.sin(PICKS % 3) + np.cos(np.arange(600))
    assert TableEncoder(types=types).fit(frame).kinds_ == {"0": "category", "1": "number"}
    found = manifit.compare(frame, y, types=types, models=["ridge"])
    assert found.model.schema_.kinds["0"] == "category"
    for model in (TableEncoder(types=types), manifit.BoostedTreesRegressor(types=types)):
        with pytest.raises(InputError, match="X is a matrix"):
            model.fit(frame.to_numpy(), y)
    with pytest.raises(InputError, match="X is a matrix"):
        manifit.compare(frame.to_numpy(), y, types=types)


@pytest.mark.parametrize(
    "text",
    [
        "dose<limit patient died, age>60",
        "if a<b and c>d",
        "x<y z>1, List<String>, <ann@example.org>",
        "<!-- never closed",
        "the <script> tag",
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert plain_text(pl.Series([text]))[0] == text


def test_real_markup_goes():
    page = (
        '<!DOCTYPE html><!-- a <b>note</b> --><STYLE>p {}</style><P align=center title="a > b">one'
        '<br><o:p></o:p><my-box hidden id="x">two</my-box><img src=a.png /></p>'
    )
    assert plain_text(pl.Series([page]))[0].split() == ["one", "two"]


@pytest.mark.parametrize("opening", ["<!--", "<script ", "<style ", '<a b="', "<a b c "])
def test_many_unclosed_openings_are_passed_over(opening):
    """In quadratic time, this would take an hour."""
    assert plain_text(pl.Series([f"{opening}<b>" * 200_000]))[0].count("<b>") == 0


def test_signs_belong_to_their_words():
    encoder = TableEncoder(types={"t": "text"}).fit({"t": ["C++, C#, C, F#.", "HER2+ 1+2 #5"]})
    words = {name.removeprefix("t:") for name in encoder.get_feature_names_out()}
    assert words == {"c++", "c#", "c", "f#", "her2+", "1", "2", "5"}
