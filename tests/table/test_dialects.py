"""Random tables, written in random dialects, read back as they were."""

import csv
import datetime as dt
import gzip
import io

import numpy as np
import polars as pl
import pytest

from manifit import InputError, read_table
from manifit._table.table import as_written

WORDS = ["Ely", "Zürich", "a, b", 'say "hi"', "x;y", "two\nlines", "café €"]
DATES = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%m/%d/%y",
    "%d %b %Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%A, %d %B %Y",
    "%Y-%m-%dT00:00:00Z",
]


def random_table(rng, rows):
    def gappy(values):
        return [None if at and rng.random() < 0.1 else value for at, value in enumerate(values)]

    columns = {
        "price": gappy([0.25, *(rng.normal(size=rows - 1) * 3000).round(2).tolist()]),
        "count": gappy(rng.integers(-50, 90_000, rows).tolist()),
        "town": gappy(rng.choice(WORDS, rows).tolist()),
        "day": gappy(
            [
                dt.date(2020, 1, 25) + dt.timedelta(int(d) * bool(at))
                for at, d in enumerate(rng.integers(0, 999, rows))
            ]
        ),
        "code": [f"{code:04}" for code in rng.integers(0, 999, rows)],
    }
    return pl.DataFrame(columns).select(rng.permutation([*columns]).tolist())


def written(frame, rng):
    separator, gap, date, pad = (
        rng.choice(options)
        for options in ([*",;\t|"], ["", "NA", "#N/A", "null"], DATES, ["", "", " "])
    )
    comma, grouped = rng.random(2) < 0.4

    def cell(value):
        if isinstance(value, int | float):
            text = format(value, "," if grouped else "")
            value = text.translate(str.maketrans(".,", ",.")) if comma else text
        return (
            pad
            + (gap if value is None else value if isinstance(value, str) else value.strftime(date))
            + pad
        )

    stream = io.StringIO()
    writer = csv.writer(
        stream,
        delimiter=separator,
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    writer.writerows([[], [["Sales report"], []], [["Sales", *[""] * 4]]][rng.integers(3)])
    writer.writerow(frame.columns)
    blanks = rng.choice([0, 0, 0.1])
    for row in frame.rows():
        writer.writerows(
            [map(cell, row), *[[""] * rng.choice([0, 5])] * int(rng.random() < blanks)]
        )
    encodings = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    # A few rows are too little to show a code page.
    data = stream.getvalue().encode(rng.choice(encodings if frame.height >= 30 else encodings[:3]))
    return gzip.compress(data) if rng.random() < 0.2 else data


@pytest.mark.parametrize("seed", range(120))
def test_reads_back(seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame = random_table(rng, 2100 if seed % 6 == 0 else int(rng.integers(3, 40)))
    (tmp_path / "t").write_bytes(written(frame, rng))
    table = read_table(tmp_path / "t")
    assert table.frame.rows() == frame.rows()
    assert table.frame.columns == as_written(table).columns == frame.columns
    assert as_written(table).height == frame.height


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("1.5,2.5,x", (1.5, 2.5, "x")),
        ("NA,2 ,x", (None, 2, "x")),
        ("NA,NA,NA", (None,) * 3),
        ("oops,2,x", ("oops", 2, "x")),
        ("1.5,2,", (1.5, 2, None)),
    ],
)
def test_a_late_surprise_in_a_long_file(line, row, tmp_path):
    (tmp_path / "t").write_text("a,b,c\n" + '0.5,1,"y,z"\n' * 3000 + f"{line}\n0.5,1,y\n")
    frame = read_table(tmp_path / "t").frame
    assert (frame.height, frame.row(3000)) == (3002, row)


@pytest.mark.parametrize(
    ("first", "late", "value"), [("1.25", "2.5", 1.234), ("1.250", "2,5", 1234)]
)
def test_a_long_file_is_not_taken_to_have_decimal_points_without_proof(
    first, late, value, tmp_path
):
    (tmp_path / "t").write_text(f"a;b\n{first};1\n" + "1.234;1\n" * 3000 + f"1.234;{late}\n")
    assert read_table(tmp_path / "t").frame["a"][-1] == value


@pytest.mark.parametrize("line", ["0.5,1", "0.5,1,y,z", '0.5,1,"y'])
def test_a_late_fault_in_a_long_file(line, tmp_path):
    (tmp_path / "t").write_text("a,b,c\n" + "0.5,1,y\n" * 3000 + f"{line}\n0.5,1,y\n0.5,1,y\n")
    with pytest.raises(InputError, match="line 3,002"):
        read_table(tmp_path / "t")


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("$1,200.50", 1200.5),
        ("-€3.5", -3.5),
        ("(4.25)", -4.25),
        ("4.25-", -4.25),
        ("−1 234.5", -1234.5),
        ("12.5%", 0.125),
        ("12345678901234567890123", "12345678901234567890123"),
        ("1.2.10", "1.2.10"),
        ("2024-02-30", "2024-02-30"),
        ("2024-03", dt.date(2024, 3, 1)),
        ("3rd Sept 1999", dt.date(1999, 9, 3)),
        ("1/13/2024 12:05 AM", dt.datetime(2024, 1, 13, 0, 5)),
        ("2024-01-01T01:00:00.5+05:30", dt.datetime(2023, 12, 31, 19, 30, 0, 500_000, dt.UTC)),
        ("01/02/2024", "01/02/2024"),
        ("[1, 2.5]", [1, 2.5]),
    ],
)
def test_spellings(cell, value, tmp_path):
    (tmp_path / "t").write_text(f'n,v\n1,"{cell}"\n2,\n', encoding="utf-8")
    assert read_table(tmp_path / "t").frame["v"].to_list() == [value, None]


@pytest.mark.parametrize(
    ("text", "options", "columns"),
    [
        ("a,b\n01/02/2024,1\n", {"dates": "month-first"}, {"a": [dt.date(2024, 1, 2)], "b": [1]}),
        (
            "a,b\n01/02/2024,13/02/2024\n",
            {},
            {"a": [dt.date(2024, 2, 1)], "b": [dt.date(2024, 2, 13)]},
        ),
        ("a,b\n-999.0,-\n1,2\n", {"missing": ["-999", "-"]}, {"a": [None, 1], "b": [None, 2]}),
        ("7,9\n1,2\n", {"header": True}, {"7": [1], "9": [2]}),
        ("x,y\nz,w\n", {"header": False}, {"column_1": ["x", "z"], "column_2": ["y", "w"]}),
        ("x,y\nx,w\nz,y\n", {}, {"column_1": [*"xxz"], "column_2": [*"ywy"]}),
        ("a:b\n1:2\n", {"separator": ":"}, {"a": [1], "b": [2]}),
        ("  1.5  2\n 3.0 -4\n 5 6\n", {}, {"column_1": [1.5, 3, 5], "column_2": [2, -4, 6]}),
        ('"a"\t"b"\n"r"\t1\t2\n"s"\t3\t4\n', {}, {"unnamed": ["r", "s"], "a": [1, 3], "b": [2, 4]}),
        ("label\nx\n\ny\n\n", {}, {"label": ["x", None, "y"]}),
        (
            "1,,\n2,3,4\n5,6,7\n",
            {},
            {"column_1": [1, 2, 5], "column_2": [None, 3, 6], "column_3": [None, 4, 7]},
        ),
        ('a,b\n5" disk,1\nx,2\n', {}, {"a": ['5" disk', "x"], "b": [1, 2]}),
    ],
)
def test_layouts(text, options, columns, tmp_path):
    (tmp_path / "t").write_text(text)
    assert read_table(tmp_path / "t", **options).frame.to_dict(as_series=False) == columns
