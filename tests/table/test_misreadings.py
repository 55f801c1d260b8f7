"""Cells that are easily misread, and the right reading of each."""

import datetime as dt
from decimal import Decimal

import anndata
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from manifit import InputError, TableEncoder, compare, read_table
from tests.commands import run
from tests.oracles import R

REGIONS = ["EU", "NA", "AS", None, "null", "NA"]


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, **options)

    return read


def names(encoder):
    return encoder.get_feature_names_out().tolist()


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc", "write_ndjson"])
def test_text_is_text_in_a_format_with_nulls(write, tmp_path):
    frame = pl.DataFrame({"region": REGIONS, "all": "NA", "n": range(6)})
    getattr(frame, write)(tmp_path / "t")
    assert read_table(tmp_path / "t").frame.equals(frame)


def test_text_is_text_in_a_frame_but_not_among_numbers():
    frame = {"region": REGIONS, "size": ["1", "NA", "3", "?", "5", "3"]}
    encoder = TableEncoder(scale="none")
    assert encoder.fit_transform(frame)[:, 0].tolist() == [1, 3, 3, 3, 5, 3]
    levels = {"region=na", "region=(empty)", "region=as", "region=eu", "region=null"}
    assert {*names(encoder)[1:]} == levels


def test_a_word_taken_for_a_gap_in_a_csv_is_named_and_can_be_kept(read):
    text = "region,n\nEU,1\nNA,NA\nAS,3\n,4\nNA,5\n"
    assert read(text).frame["region"].to_list() == ["EU", None, "AS", None, None]
    note = '"NA" is taken as missing in 2 cells of "region"; not_missing="NA" keeps it'
    assert read(text).notes == (note,)
    kept = read(text, not_missing="NA")
    assert kept.frame.rows() == [("EU", 1), ("NA", None), ("AS", 3), (None, 4), ("NA", 5)]
    assert kept.notes == ()


@pytest.mark.parametrize(
    "new", [["2134", "501"], [2134, 501], [2134.0, 501.0], ["0002134", "0501"]]
)
def test_codes_match_without_their_leading_zeros(new):
    encoder = TableEncoder().fit({"zip": ["02134", "00501"] * 5})
    assert np.array_equal(
        encoder.transform({"zip": new}), encoder.transform({"zip": ["02134", "00501"]})
    )


def test_codes_that_differ_only_in_zeros_are_not_guessed_at():
    encoder = TableEncoder().fit({"code": ["01", "001", "02"] * 5})
    with pytest.warns(UserWarning, match='did not see: "1"'):
        assert not encoder.transform({"code": ["1"]}).any()


def test_far_more_unseen_rows_than_in_training_draw_a_warning():
    towns = ["Ely", "Rye"] * 100 + [f"hamlet {letter}" for letter in "abcdefghij"]
    encoder = TableEncoder().fit({"town": towns})
    encoder.transform({"town": ["Ely", "Rye"] * 10 + ["new"]})
    with pytest.warns(UserWarning, match="in 10 of 20 rows, which is far more than in training"):
        encoder.transform({"town": ["Elly", "Rye"] * 10})


def test_merged_levels_are_counted_and_a_code_keeps_them_apart():
    frame = {"gene": ["Abc", "ABC", "x"] * 70 + ["p", "q"]}
    notes = "\n".join(TableEncoder().fit(frame).notes_)
    assert "1 spelling merged" in notes
    assert "rare levels pooled as (other)" in notes
    exact = TableEncoder(types={"gene": "code"}).fit(frame)
    assert names(exact) == ["gene=ABC", "gene=Abc", "gene=x", "gene=p", "gene=q"]


@pytest.mark.parametrize("source", ["csv", "parquet", "pandas", "text"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles", "Asia/Kolkata"])
def test_the_weekend_is_that_of_the_rows_own_clock(source, zone, read, tmp_path):
    start = "2024-01-01 23:00" if zone.startswith("America") else "2024-01-01"
    when = pd.Series(pd.date_range(start, periods=120, freq="D", tz=zone))
    frame = pd.DataFrame({"when": when})
    if source == "csv":
        frame = read(frame.to_csv(index=False)).features()
    elif source == "parquet":
        frame.to_parquet(tmp_path / "t")
        frame = read_table(tmp_path / "t").features()
    elif source == "text":
        frame = frame.map(pd.Timestamp.isoformat)
    encoder = TableEncoder(scale="none", keep_names=True)
    features = encoder.fit_transform(frame)
    assert features["when:weekend"].to_list() == (when.dt.day_of_week > 4).tolist()
    np.testing.assert_allclose(features["when"], when.map(pd.Timestamp.timestamp) / 86_400)


THIS_YEAR = dt.date.today().year


@pytest.mark.parametrize(
    "years",
    [
        range(THIS_YEAR - 86, THIS_YEAR - 26),
        range(THIS_YEAR - 105, THIS_YEAR - 25),
        range(THIS_YEAR - 40, THIS_YEAR),
        range(THIS_YEAR - 2, THIS_YEAR + 25),
    ],
    ids=["births", "older births", "sales", "maturities"],
)
def test_two_digit_years_stay_together_and_near_the_present(years, read):
    cells = [f"3/25/{year % 100:02}" for year in years]
    table = read("\n".join(["day", *cells]))
    assert table.frame["day"].dt.year().to_list() == [*years]
    encoder = TableEncoder(scale="none").fit({"day": cells})
    for notes in (table.notes, encoder.notes_):
        assert f"run from {years[0]} to {years[-1]}" in "\n".join(notes)
    days = table.frame["day"].cast(pl.Int64)
    assert encoder.transform({"day": cells[:1]})[0, 0] == days[0]  # One row shows no pattern.


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["06:11:00", "23:59:59.5"], [dt.time(6, 11), dt.time(23, 59, 59, 500_000)]),
        (["6:11 PM", "12:05 am"], [dt.time(18, 11), dt.time(0, 5)]),
        (
            ["0 days 06:11:00", "-1 days +23:00:00"],
            [dt.timedelta(0, 22_260), dt.timedelta(0, -3600)],
        ),
        (["31:00:00", "0:00:07"], [dt.timedelta(0, 111_600), dt.timedelta(0, 7)]),
        (["P1DT2H", "PT30.5S"], [dt.timedelta(1, 7200), dt.timedelta(0, 30.5)]),
    ],
)
def test_times_of_day_and_durations(cells, expected, read):
    assert (
        read("\n".join(["t,n", *(f"{cell},1" for cell in cells)])).frame["t"].to_list() == expected
    )
    from_text, typed = (
        TableEncoder(scale="none").fit_transform(pl.DataFrame({"t": t})) for t in (cells, expected)
    )
    np.testing.assert_allclose(from_text, typed)


def test_ratios_and_scores_are_not_times(read):
    assert read("a,b\n1:2,10:75\n3:1,12:80\n").frame.dtypes == [pl.String, pl.String]


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"])
def test_a_spreadsheets_error_is_a_gap(error, read):
    table = read(f"a,b\n1.5,1\n{error},2\n3,3\n")
    assert table.frame["a"].to_list() == [1.5, None, 3]
    assert table.notes[0].startswith("1 spreadsheet error")


@pytest.mark.parametrize("encoding", ["mac_roman", "cp1252", "utf-16", "cp1250", "shift_jis"])
def test_any_encoding_but_utf_8_is_announced_and_can_be_named(encoding, read):
    word = "東京" if encoding == "shift_jis" else "François"
    data = f"name,n\nAda,1\n{word},2\n".encode(encoding)
    assert "encoding=" in read(data).notes[0]
    assert read(data, encoding=encoding).frame["name"][1] == word
    assert read(data.decode(encoding)).notes == ()


@pytest.mark.parametrize(
    ("encoding", "message"), [("klingon", "no encoding"), ("utf-8", "not text")]
)
def test_a_wrong_encoding_is_named(encoding, message, read):
    with pytest.raises(InputError, match=message):
        read("a,b\nç,1\n".encode("cp1252"), encoding=encoding)


@pytest.mark.parametrize("line", [3, 5000])
def test_a_very_long_cell_is_read_on_any_line(line, read):
    rows = [f"{'x' * (140_000 if at == line else 1)},{at}" for at in range(5002)]
    assert len(read("\n".join(["a,b", *rows])).frame["a"][line]) == 140_000


@pytest.mark.parametrize("gap", ["\t", "  ", " \t"])
def test_libsvm_with_any_spaces(gap, read):
    table = read(f"1{gap}1:0.5{gap}3:2\n-1{gap}2:1\n", "t.txt")
    assert table.matrix.toarray().tolist() == [[0.5, 0, 2], [0, 1, 0]]


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ("a,b\n1,2\n,\n3,4\n", "line 3"),
        ('{"a": 1}\n\n{"a": 2}\n', "line 2"),
        ("a,b\n\n1,2\n3,4", "line 2"),
    ],
)
def test_a_skipped_line_is_named(content, place, read):
    assert f"skipped 1 blank line ({place})" in read(content).notes[0]


AWKWARD_TYPES = {
    "period": pa.Table.from_pandas(
        pd.DataFrame({"c": pd.period_range("2020-01", periods=9, freq="M")})
    )["c"],
    "interval": pa.Table.from_pandas(pd.DataFrame({"c": pd.interval_range(0, 9)}))["c"],
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(R(9, 2, seed=1)),
    "offset": pa.array(np.arange(9) * 86_400, pa.timestamp("s", "+05:30")),
    "unknown zone": pa.array(np.arange(9), pa.timestamp("s", "Mars/Olympus")),
    "half": pa.array(np.arange(9, dtype=np.float16)),
    "map": pa.array([[("k", 1)]] * 9, pa.map_(pa.string(), pa.int8())),
    "wide decimal": pa.array(map(Decimal, range(9)), pa.decimal256(50, 2)),
    "null": pa.nulls(9),
}
if hasattr(pa, "json_"):  # The oldest PyArrow that we allow cannot make these two.
    AWKWARD_TYPES["uuid"] = pa.array([bytes([k]) * 16 for k in range(9)], pa.uuid())
    AWKWARD_TYPES["json"] = pa.array(["{}"] * 9, pa.json_())


@pytest.mark.parametrize("kind", AWKWARD_TYPES)
@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_a_rare_arrow_type_is_read_or_set_aside_by_name(kind, form, tmp_path, capfd):
    columns = pa.table({"x": R(9), "odd": AWKWARD_TYPES[kind]})
    if form == "parquet":
        pq.write_table(columns, tmp_path / "t")
    else:
        with pa.ipc.new_file(tmp_path / "t", columns.schema) as stream:
            stream.write(columns)
    table = read_table(tmp_path / "t", features="*")
    assert table.frame["x"].to_list() == R(9).tolist()
    assert any(name.startswith("odd") for name in table.frame.columns) or '"odd"' in table.notes[0]
    assert np.isfinite(TableEncoder().fit_transform(table.features())).all()
    for output in ("csv", "parquet", "xlsx"):
        line = ["map", tmp_path / "t", "--method", "pca", "--features", "x", "-o", tmp_path / "m"]
        run([*line, "--coords", tmp_path / f"xy.{output}"])
    assert "panic" not in capfd.readouterr().err


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.lazy, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas]
)
def test_frames_of_any_library(convert):
    frame = pl.DataFrame({"x": R(30), "town": ["Ely", "Rye", None] * 10})
    expected = TableEncoder().fit_transform(frame)
    assert np.array_equal(TableEncoder().fit_transform(convert(frame)), expected)
    assert compare(convert(frame), R(30, seed=1), models=["ridge"]).best == "ridge"


@pytest.fixture
def h5ad(tmp_path):
    cells = anndata.AnnData(
        sparse.csr_matrix(R(5, 3)), pd.DataFrame({"kind": [*"aabbb"]}, [*"vwxyz"])
    )
    cells.write_h5ad(tmp_path / "t.h5ad")
    return tmp_path / "t.h5ad"


@pytest.mark.parametrize(("part", "value"), [("indices", 3), ("indices", -1), ("indptr", 99)])
def test_a_sparse_index_out_of_range(h5ad, part, value):
    with h5py.File(h5ad, "r+") as file:
        file["X"][part][2] = value
    with pytest.raises(InputError, match="damaged"):
        read_table(h5ad)


def test_only_the_needed_parts_of_an_h5ad_are_read(h5ad):
    with h5py.File(h5ad, "r+") as file:
        odd = file["uns"].create_group("odd")
        odd.attrs.update({"encoding-type": "from the future", "encoding-version": "9"})
    assert read_table(h5ad, features="*").matrix.shape == (5, 3)


def test_hdf5_that_is_not_anndata(tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_group("matrix")
    with pytest.raises(InputError, match="10x Genomics"):
        read_table(tmp_path / "t.h5")


def test_every_feature_leads_back_to_its_columns():
    frame = {"town": ["a", "b"] * 3, "v": [*R(6, 2)], "x": R(6), "on": [True, False] * 3}
    encoder = TableEncoder(degree=2).fit(frame)
    sources = dict(zip(names(encoder), encoder._feature_sources(), strict=True))
    assert sources["x"] == sources["x^2"] == ("x",)
    assert sources["v[1]"] == sources["v[0]*v[1]"] == ("v",)
    assert (sources["on*v[0]"], sources["town=b"]) == (("on", "v"), ("town",))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["9", "10", "11", "12"] * 20 + ["other"] * 2, "category"),
        ([*map(str, range(30))] * 3 + ["13A"], "category"),
        ([*map(str, range(90)), "c168"], "identifier or free text"),
    ],
)
def test_labels_that_are_mostly_numbers(cells, kind):
    assert TableEncoder().fit({"a": cells, "x": R(len(cells))}).kinds_["a"] == kind


@pytest.mark.parametrize("stray", ["12kg", "5k", "1O", "T"])
def test_a_stray_word_among_quantities_is_still_an_error(stray):
    with pytest.raises(InputError, match="is not a number"):
        TableEncoder().fit({"a": [*map(str, range(90)), stray, stray]})


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_numbers_that_are_not_aligned_in_memory_are_read(dtype):
    values = np.arange(9).astype(dtype)
    shifted = np.frombuffer(b"0" + values.tobytes(), dtype, offset=1)
    features = TableEncoder(scale="none").fit_transform(pd.DataFrame({"x": shifted}, copy=False))
    np.testing.assert_array_equal(features[:, 0], values)
