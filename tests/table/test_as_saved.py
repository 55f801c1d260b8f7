"""Tables as people save them, in any language, read with no flags."""

import codecs
import datetime as dt
import io
import logging
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import manifit
from manifit import InputError, read_table
from manifit._table.table import as_written, place_of
from tests.commands import run

TOWNS = {
    "gbk": "城市 北京 上海 广州 深圳 成都",
    "big5": "城市 臺北 高雄 臺中 新竹 花蓮",
    "shift_jis": "都市 東京 大阪 名古屋 さっぽろ 福岡",
    "euc_kr": "도시 서울 부산 인천 대구 광주",
    "cp1250": "miasto Łódź Kraków Gdańsk Poznań Wrocław",
    "cp1251": "город Москва Казань Самара Омск Пермь",
    "cp1252": "ciudad Málaga León Coruña Madrid Cádiz Bogotá Zürich Köln Goiânia São-Paulo",
    "cp1253": "πόλη Αθήνα Πάτρα Βόλος Λάρισα Χανιά",
    "cp1254": "şehir İzmir Muğla Eskişehir Ankara Iğdır Aydın Balıkesir Çanakkale Ağrı Elazığ",
    "cp1255": "עיר חיפה ירושלים אילת נתניה אשדוד",
    "cp1256": "مدينة القاهرة دبي عمان بيروت الرياض",
    "cp874": "เมือง กรุงเทพ เชียงใหม่ ภูเก็ต ขอนแก่น พัทยา",
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "t", **options)

    return read


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in (cell for row in book.active for cell in row if str(cell.value).startswith("#")):
        cell.data_type = "e"
    book.save(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(("seed", "code_page"), [*enumerate(TOWNS)])
def test_no_encoding_or_format_changes_the_table(seed, code_page, read):
    rng, (name, *towns) = np.random.default_rng(seed), TOWNS[code_page].split()
    rows = 2100 if seed % 6 == 0 else int(rng.integers(30, 90))
    columns = {
        name: rng.choice(towns, rows).tolist(),
        "price": (rng.normal(size=rows) * 3000).round(2).tolist(),
        "count": rng.integers(-50, 90_000, rows).tolist(),
        "day": [dt.date(2020, 1, 1) + dt.timedelta(int(d)) for d in rng.integers(0, 999, rows)],
        "at": [dt.time(*hour_and_minute) for hour_and_minute in rng.integers(0, 24, (rows, 2))],
        "zip": [*map(str, rng.integers(10_000, 99_999, rows - 1)), "02134"],
        "region": rng.choice(["NA", "ZA", "BW"], rows).tolist(),
    }
    frame = pl.DataFrame(
        {key: [None, *columns[key][1:]] if rng.random() < 0.5 else columns[key] for key in columns}
    ).select(rng.permutation([*columns]).tolist())[:: rng.choice([1, -1])]
    text = frame.write_csv(separator=rng.choice([*",;\t"]), time_format="%H:%M")
    files = {own: text.encode(own) for own in (code_page, "utf-8", "utf-8-sig", "utf-16")}
    files["xlsx"] = workbook([frame.columns, *frame.rows()])
    for write in (frame.write_parquet, frame.write_ipc, frame.write_ndjson):
        write(stream := io.BytesIO())
        files[write.__name__] = stream.getvalue()
    for form, data in files.items():
        found = read(data).frame
        assert (found.schema, found.rows()) == (frame.schema, frame.rows()), form


@pytest.mark.parametrize("word", ["Zürich", "São Paulo", "España", "it’s", "Malmö", "Tromsø"])
def test_one_western_word_on_every_row(word, read):
    text = "name,n\n" + "".join(f"{word},{at}\n" for at in range(40))
    assert read(text.encode("cp1252")).frame["name"][0] == word


@pytest.mark.xfail(reason="chardet takes so few distinct words for another code page")
@pytest.mark.parametrize("words", ["£5", "Genève", "Málaga León Coruña Cádiz"])
def test_a_few_western_words_that_fit_other_code_pages(words, read):
    text = "name,n\n" + "".join(f"{word},{at}\n" for at in range(40) for word in words.split())
    assert read(text.encode("cp1252")).frame["name"][:4].unique().is_in(words.split()).all()


def test_ascii_is_text_whatever_it_holds(read):
    assert read("BMI,age\n1,2\n").frame.columns == ["BMI", "age"]
    rows = read("BMI,age\nx\x01y,2\n\x1b,3\n" + "normal,40\n" * 30).frame.rows()
    assert rows[:2] == [("x\x01y", 2), ("\x1b", 3)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding, read):
    text = "town,n\n" + "London,1\n" * 60_000 + "Genève,2\n"
    assert read(text.encode(encoding)).frame["town"][-1] == "Genève"


def test_a_model_remembers_the_encoding_and_writes_for_excel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{town},{y + at / 999}\n" for at in range(20) for town, y in (("Plzeň", 1), ("Děčín", 9))
    ]
    (tmp_path / "t.csv").write_bytes("".join(["město,y\n", *rows]).encode("cp1250"))
    run("fit t.csv --target y --model linear --save m --encoding cp1250")
    (tmp_path / "new.csv").write_bytes("město\nDěčín\n".encode("cp1250"))
    assert manifit.load("m").predict("new.csv") == pytest.approx([9], abs=0.1)
    run("predict m new.csv -o out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith("město,".encode("utf-8-sig"))
    manifit.write_table({"město": [1]}, "plain.csv")
    assert not (tmp_path / "plain.csv").read_bytes().startswith(codecs.BOM_UTF8)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("2024年1月5日", dt.date(2024, 1, 5)),
        ("２０２４年１２月", dt.date(2024, 12, 1)),
        ("2024年1月5日（金） 9時05分", dt.datetime(2024, 1, 5, 9, 5)),
        ("2024年01月05日 10:30:15", dt.datetime(2024, 1, 5, 10, 30, 15)),
        ("2024년 1월 5일", dt.date(2024, 1, 5)),
        ("２０２４／１／５", dt.date(2024, 1, 5)),
        ("１５０", 150),
        ("－１，２００．５", -1200.5),
        ("１２％", 0.12),
        ("￥100.5", 100.5),
        ("150元", 150),
        ("₩1,200", 1200),
        ("R$ 7", 7),
        ("10²", "10²"),
    ],
)
def test_spellings_beyond_ascii(cell, value, read):
    assert read(f'n,v\n1,"{cell}"\n2,\n').frame["v"].to_list() == [value, None]


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (";", "1.200 950 2.500", None),
        (";", "1.234 €2.345", None),
        ("\t", "1.200 950", None),
        (";", "1.200 0.950", [1.2, 0.95]),
        (";", "1.200 950,5", [1200, 950.5]),
        ("\t", "1.200 950.000", [1.2, 950]),
        (",", "1.200 950", [1.2, 950]),
    ],
)
def test_a_point_that_may_part_thousands(separator, cells, expected, read):
    text = "".join(f"{cell}{separator}x{at}\n" for at, cell in enumerate(["a", *cells.split()]))
    if expected:
        assert read(text).frame["a"].to_list() == expected
    else:
        with pytest.raises(InputError, match=r'column "a": the point in "1\.2.*decimal='):
            read(text)
        assert read(text, decimal=",").frame["a"][0] > 1000


@pytest.mark.parametrize("line", ["02134,1,2", '1,"02134",2', "1,2, 02134"])
def test_a_late_leading_zero(line, read):
    frame = read("a,b,c\n" + "90210,10001,60601\n" * 3000 + line).frame
    assert "02134" in frame.row(-1)
    assert frame.dtypes.count(pl.Int64) == 2


SALES = [["Ely", 10, 1.25], ["Rye", 20, 2.5], ["Hay", 31, 4.0], ["Wye", 42, 0.5]]


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("foot", "kept"),
    [
        ([["Total", 103, 8.25]], 0),
        ([["Grand total:", 103, 2.06]], 0),
        ([["合计", 104, None]], 0),
        ([["Yhteensä", 103, 8.25]], 0),
        ([[None, 103, 8.25]], 0),
        ([["TOTAL", 103, 8.25], ["Average", 25.75, 2.06]], 0),
        ([["Total", 17, 3.5]], 1),
        ([["Bath", 103, 3.5]], 1),
    ],
)
def test_totals_are_left_out(foot, kept, form, read):
    rows = [["town", "n", "x"], *SALES, *foot]
    table = read(saved(rows, form))
    assert table.frame.rows() == [*map(tuple, SALES + foot[:kept])]
    assert any("totals" in note for note in table.notes) != kept


def saved(rows, form):
    text = pd.DataFrame(rows).to_csv(index=False, header=False)
    return text if form == "csv" else workbook(rows)


EAST, WEST = SALES[:2], SALES[2:]


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "rows",
    [
        [*EAST, ["Subtotal", 30, 3.75], *WEST, ["Subtotal", 73, 4.5], ["Total", 103, 8.25]],
        [*EAST, ["East Total", 30, None], *WEST],
        [*EAST, ["小计", 30, 1.88], *WEST, ["小计", 73, 2.25], ["Average", 25.75, 2.06]],
        [
            *(SALES[0], ["Total A", 10, 1.25], SALES[1], ["Total B", 20, 2.5]),
            *(["Total East", 30, 3.75], *WEST, ["Total West", 73, 4.5], [None, 103, 8.25]),
        ],
    ],
)
def test_subtotals_are_left_out(rows, form, read):
    table = read(saved([["town", "n", "x"], *rows], form))
    assert table.frame.rows() == [*map(tuple, SALES)]
    assert as_written(table).height == 4
    assert place_of(table, 2).endswith(f" {rows.index(WEST[0]) + 2}")
    assert any("totals" in note for note in table.notes)


@pytest.mark.parametrize(
    "rows",
    [
        [*EAST, ["Total", 17, 3.5], *WEST],
        [*EAST, ["Bath", 30, 3.75], *WEST],
        [SALES[0], ["All", 10, 1.25], *WEST],
        [["All", 7, 1], ["All", 7, 2], *[["Ely", 7, 3], ["All", 7, 5]] * 2, SALES[0]],
        [SALES[0], ["Overall", 10, 1.25], SALES[1], ["Overall", 20, 2.5], *WEST],
        [*EAST, ["All", 30, 1], *WEST, ["All", 5, 2], *EAST, ["All", 7, 3]],
    ],
)
def test_what_only_looks_like_a_subtotal_stays(rows, read):
    assert read(saved([["town", "n", "x"], *rows], "csv")).frame.height == len(rows)


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("title", [[], [["Sales", None, None]]])
@pytest.mark.parametrize(
    "units",
    [
        [None, "kg", "cm"],
        [None, None, "(cm)"],
        ["-", "[°C]", "mg/dL"],
        ["Unit", "years", "metres"],
        [None, "%", "m s-1"],
        [None, "-", "-"],
    ],
)
def test_units_under_the_header_are_left_out(units, title, form, read):
    table = read(saved([*title, ["town", "n", "x"], units, *SALES], form))
    assert (table.frame.columns, table.frame.rows()) == (["town", "n", "x"], [*map(tuple, SALES)])
    assert any("units" in note for note in table.notes)


@pytest.mark.parametrize("first", ["Bath,(D),(D)", ",(4),(2.5)", "Bath,m,3", ",NA,", "M,,"])
def test_what_only_looks_like_units_stays(first, read):
    assert read(f"town,n,x\n{first}\nEly,1,2\nRye,5,3\nHay,2,9\n").frame.height == 4


@pytest.mark.parametrize("name", ["errors.xls", "errors.ods"])
def test_errors_in_other_workbooks(name):
    frame = read_table(Path(__file__).with_name(name)).frame
    assert [row[:2] for row in frame.rows()][:2] == [(1.5, "a"), (None, None)]


def test_the_label_of_totals_does_not_change_its_columns_type(read):
    text = "day,n\n2024-01-01,1\n2024-01-02,5\nTotal,6\n"
    assert read(text).frame.dtypes == [pl.Date, pl.Int64]
    assert read(text, drop="day").frame["n"].to_list() == [1, 5]


@pytest.mark.parametrize("copies", [1, 1100])
@pytest.mark.parametrize(
    ("lines", "word"),
    [
        ("ZA,1 NA,2 BW,3", "NA"),
        ("EMEA,1 NA,2 APAC,", "NA"),
        ("Cl,1 Na,2 K,3", "Na"),
        ('"ZA",1 "NA",NA "BW",3', "NA"),
        ('"ZA",1 NA,2 "BW",3', None),
        ("ZA,1 NA,2 BW,NA", None),
        ("male,1 NA,2 female,3", None),
        ("YES,1 NA,2 NO,3", None),
    ],
)
def test_na_among_words_like_it(lines, word, copies, read):
    assert read("\n".join(["a,n", *lines.split() * copies])).frame["a"][1] == word


@pytest.mark.parametrize(("number", "expected"), [("1", 9), ("NA", 5)])
def test_new_rows_read_na_as_the_training_rows_did(number, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    levels = {"ZA": 0, "NA": 9, "": 1}
    rows = [f"{code},{y + at / 999},{number}\n" for at in range(20) for code, y in levels.items()]
    (tmp_path / "t.csv").write_text("".join(["land,y,n\n", *rows]))
    run("fit t.csv --target y --model linear --save m --ignore n")
    for others in ("", "ZA,1\n", "ZA,NA\n"):
        (tmp_path / "new.csv").write_text(f"land,n\nNA,1\n{others}")
        assert manifit.load("m").predict("new.csv")[0] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n2024-01-01,1,2\n2024-01-02,3,4\n",
        "a\tb\n2024-01-01\t1\t2\n2024-01-02\t3\t4\n",
        "a\tb\n0.5\t1\t2\n1.5\t3\t4\n",
        "name,age\nAnn,31,Ely\nBob,45,Rye\n",
    ],
)
def test_a_header_that_is_one_name_short(text, read):
    with pytest.raises(InputError, match="line 1 has 2 names, but the rows have 3 cells"):
        read(text)


BODY = "Ely,kg,1.5,7\nRye,kg,2.5,3\nHay,t,0.5,9\n"


@pytest.mark.parametrize(
    ("above", "names"),
    [
        ("Sales, by town, in 2024, final\n", "town,unit,x,n"),
        ("Report,2024,Q1,draft\n\n", "town,unit,x,n"),
        ("Report,Sales,Exported,Monday\n", "town,unit,price,count"),
        ("Exported,on,2024-01-05,UTC\n", "town,unit,x,n"),
        ("Sales\nBy town, 2024\n", "town,unit,x,n"),
        ("Sales, by town, and year, final\n", "town,unit,2005,2020"),
        ("", "model,unit,2005,2020"),
        ("", "model,unit,2020,1990"),
    ],
)
def test_the_real_header(above, names, read):
    frame = read(f"{above}{names}\n{BODY}").frame
    assert (frame.columns, frame.height) == (names.split(","), 3)


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("name,age\nAnn,unknown\nBob,3\nEve,5\nTom,7\n", ["name", "age"], 4),
        ("Ann,2005,2010\nBob,1990,1999\nEve,2001,2020\n", ["column_1", "column_2", "column_3"], 3),
        ("m,u,2005,2010,2020,2030\na,x,1,5,3,2\nb,y,7,4,8,6\n", ["m", "u", "2005"], 2),
        ("id,400,402.5,405,410,420,450,500\na,1,5,3,2,1,1,2\n", ["id", "400", "402.5"], 1),
    ],
)
def test_what_only_looks_like_a_header_or_like_data(text, columns, rows, read):
    frame = read(text).frame
    assert (frame.columns[:3], frame.height) == (columns, rows)


def test_a_workbook_is_read_as_its_csv(read, caplog):
    rows = [
        ["Shifts"],
        ["x", "start", "late", "word", "day", None],
        [1.5, dt.time(6, 11), dt.time(1, 2), "a", dt.date(2020, 1, 2)],
        ["#NAME?", dt.time(0, 0), "NA", "#SPILL!", "#REF!"],
        ["#SPILL!", dt.time(23, 5), dt.time(3, 4), "b", dt.date(2021, 3, 4)],
    ]
    with caplog.at_level(logging.WARNING):
        found = read(workbook(rows)).frame
    padded = pd.DataFrame([row + [None] * (6 - len(row)) for row in rows])
    expected = read(padded.to_csv(index=False, header=False)).frame
    assert (found.schema, found.rows()) == (expected.schema, expected.rows())
    assert not caplog.records


@pytest.mark.parametrize(
    "cells",
    [
        ["It was good", "Bad; very bad", "Fine"],
        ["Good, cheap", "Bad, dear", "Fine, but slow, and loud", "So so; meh"],
        ["Good, cheap", "Bad, dear"],
        ["It cost 1,200 dollars; wow", "Fine", "Fine, really"],
        ["好吃,便宜", "不好", "一般,还行,可以", "很好"],
        [*(f"Line {at}" for at in range(300)), "a;b|c,d"],
        ["One", "Two", "Three", "Four", "Five", "a|b", "Six"],
    ],
)
def test_one_column_of_sentences(cells, read):
    assert read("\n".join(["review", *cells])).frame.to_dict(as_series=False) == {"review": cells}


def test_one_column_of_decimal_commas_but_not_a_ragged_table(read):
    assert read("price\n1,5\n2,25\n").frame["price"].to_list() == [1.5, 2.25]
    assert read("Title\n\na, b\nx, y\nz, w\n").frame.columns == ["a", "b"]
    with pytest.raises(InputError, match="line 3 has 3 cells"):
        read("a, b\n1, 2\n3, 4, 5\n")


@pytest.mark.parametrize(
    "start",
    [
        "item,qty,price\nsoap,1,3.5\nmilk,1,4.6\nColgate Total,2,5.7\n",
        "item,qty,price\nA,(absent),\n",
    ],
)
def test_one_coincidence_loses_no_row(start, read):
    text = start + "".join(f"thing{at},{at % 7},{at}.25\n" for at in range(30))
    assert read(text).frame.height == text.count("\n") - 1
