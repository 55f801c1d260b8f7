"""A long table is taken by blocks and by distinct cells, and must get the plain answers."""

import re
from datetime import datetime, timedelta
from itertools import combinations_with_replacement

import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_limits

import manifit
from manifit._table.encode import filling
from manifit._table.read import leading_zeros
from tests.oracles import R

ROWS = 12_000
Z = R(ROWS, 30)
TOWNS = np.array(["Ely", "rye", "Rye ", "York"])[np.digitize(Z[:, 0], [-1, 0, 1])]
TIMES = [datetime(2020, 1, 1) + timedelta(hours=31 * (row % 900)) for row in range(ROWS)]


def with_cell(cells, row, cell):
    return [*cells[:row], cell, *cells[row + 1 :]]


def test_a_long_table_is_filled_scaled_and_marked():
    values = np.column_stack([np.where(Z > 2, np.nan, Z)[:, :5], Z[:, 5:-1], Z[:, -1].round()])
    frame = pl.DataFrame(values, nan_to_null=True).with_columns(
        pl.nth(-1).cast(pl.Int64), paid=Z[:, 1] > 0, town=pl.Series(TOWNS)
    )
    values = np.column_stack([values, Z[:, 1] > 0])
    means = np.nanmean(values, axis=0)
    filled = np.where(np.isnan(values), means, values)
    marks = np.char.strip(np.char.lower(TOWNS))[:, None] == ["rye", "ely", "york"]
    encoder = manifit.TableEncoder(scale="columns")
    found = encoder.fit_transform(frame)
    order = [
        ["town=rye", "town=ely", "town=york"].index(n) for n in encoder.get_feature_names_out()[-3:]
    ]
    expected = np.column_stack([(filled - means) / filled.std(axis=0), marks[:, order]])
    np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_allclose(encoder._fill_values, means, atol=1e-14)
    np.testing.assert_array_equal(found, encoder.transform(frame))
    np.testing.assert_array_equal(found[:50], encoder.transform(frame[:50]))
    assert any(note.startswith("1 spelling merged") for note in encoder.notes_)


@pytest.mark.parametrize("frame", [pl.DataFrame(R(ROWS, 45)), pl.DataFrame({"v": R(ROWS, 45)})])
def test_the_fill_values_have_the_same_bits_on_any_number_of_threads(frame):
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(manifit.TableEncoder().fit(frame)._fill_values)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("last", [0, None])
def test_numbers_of_any_two_types_keep_their_digits(last):
    largest = [np.iinfo(f"{sign}int{bits}").max for sign in ("", "u") for bits in (8, 16, 32, 64)]
    names = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
    columns = [
        pl.Series([n, last], dtype=getattr(pl, t)) for n, t in zip(largest, names, strict=True)
    ]
    columns += [pl.Series([0.1, last], dtype=dtype) for dtype in (pl.Float32, pl.Float64)]
    for pair in combinations_with_replacement(columns, 2):
        filling._copy_with_statistics(filling._frame_of(pair), matrix := np.empty((2, 2)))
        np.testing.assert_array_equal(matrix.T, np.array([own.to_list() for own in pair], float))


def test_the_first_infinite_column_is_named():
    values = Z.copy()
    values[[9000, 20, 5], [3, 7, 3]] = np.inf, -np.inf, np.nan
    with pytest.raises(manifit.InputError, match=r'"column_3", row 9,?000 .*infinite'):
        manifit.TableEncoder().fit_transform(pl.DataFrame(values))


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum(["unused", "yes", "no", "maybe"])])
@pytest.mark.parametrize(("cell", "level"), [("maybe", "a=maybe"), (None, None)])
def test_a_cell_that_no_sample_shows_still_counts(dtype, cell, level):
    frame = pl.DataFrame({"a": with_cell(["yes", "no"] * (ROWS // 2), 7001, cell)}, {"a": dtype})
    encoder = manifit.TableEncoder(scale="none")
    found = encoder.fit_transform(frame)
    if level:
        assert [*encoder.get_feature_names_out()] == ["a=yes", "a=no", level]
        assert found.sum(axis=0).tolist() == [ROWS // 2, ROWS // 2 - 1, 1]
        assert found[7001, 2] == 1
    else:
        assert encoder.kinds_ == {"a": "boolean"}
        assert found[7001, 0] == pytest.approx(ROWS / 2 / (ROWS - 1))


def test_repeated_dates_and_words_are_read_and_counted_by_row(tmp_path):
    days = with_cell([f"{time:%d/%m/%y}" for time in TIMES], 7001, "")
    towns = with_cell(with_cell(TOWNS.tolist(), 7001, "n/a"), 11_000, "n/a")
    pl.DataFrame({"day": days, "town": towns, "x": Z[:, 0]}).write_csv(tmp_path / "long.csv")
    table = manifit.read_table(tmp_path / "long.csv")
    assert table.frame["day"].to_list() == with_cell([time.date() for time in TIMES], 7001, None)
    assert table.frame["town"].is_null().arg_true().to_list() == [7001, 11_000]
    assert "the century was assumed for 11,999 dates" in table.notes[0]
    assert '"n/a" is taken as missing in 2 cells' in table.notes[1]


def test_repeated_dates_in_text_are_encoded_as_dates_are():
    text = with_cell([str(time) for time in TIMES], 5, None)
    found = manifit.TableEncoder().fit_transform({"at": text})
    expected = manifit.TableEncoder().fit_transform({"at": with_cell(TIMES, 5, None)})
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(manifit.InputError, match=r'row 7,?001 .*"soon" is not a date'):
        manifit.TableEncoder().fit({"at": with_cell(text, 7001, "soon")})


@pytest.mark.parametrize("kernel_bytes", [0, 1 << 25])
def test_leading_zeros_are_found_wherever_a_pattern_finds_them(kernel_bytes, monkeypatch):
    monkeypatch.setattr(leading_zeros, "_KERNEL_BYTES", kernel_bytes)
    rng = np.random.default_rng(0)
    for _ in range(300):
        text = "".join(rng.choice([*'0005;;\n" :.'], rng.integers(1, 12)))
        cells = re.split("[;\n]", text)
        expected = any(re.fullmatch(r'[" ]*0\d+[" ]*', cell) for cell in cells)
        assert leading_zeros.has_leading_zero(text.encode(), ";") == expected, text
    for shift in range(4):  # The cell lies across the end of a span.
        data = b"1" * ((1 << 22) - 1 - shift) + b";07;11\n"
        assert leading_zeros.has_leading_zero(data, ";")
