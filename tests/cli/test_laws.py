"""What holds for any table that passes through the commands."""

import datetime as dt
import json
import xml.etree.ElementTree as ElementTree
from decimal import Decimal

import anndata
import numpy as np
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import manifit
from tests.commands import run
from tests.oracles import R

NAMES = [
    "^GSPC in $",
    "^.*$",
    "*",
    "a b",
    "a,b",
    'say "x"',
    "é😀",
    "[x]",
    "{}",
    "%s",
    "level",
    "count",
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mixed_table(seed, rows=40):
    """A column of each kind, with gaps in all but the last."""
    rng = np.random.default_rng(seed)
    columns = {
        "number": rng.normal(size=rows).round(5),
        "count": rng.integers(-9, 99, rows),
        "word": rng.choice(["Ely", "Rye", "São João", "a,b"], rows),
        "code": rng.choice(["007", "042", "100"], rows),
        "flag": rng.random(rows) < 0.5,
        "day": pl.Series(rng.integers(15_000, 20_000, rows)).cast(pl.Date),
        "moment": pl.Series(rng.integers(10**9, 2 * 10**9, rows) * 1000).cast(pl.Datetime("ms")),
    }
    gappy = {
        n: pl.Series(c).scatter(np.unique(rng.integers(1, rows, 3)), None)
        for n, c in columns.items()
    }
    return pl.DataFrame(gappy | {"y": rng.choice(["cat", "dog"], rows)})


def save(frame, name):
    suffix = name.rpartition(".")[2]
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in [frame.columns, *frame.rows()]:
            book.active.append(row)
        book.save(name)
    else:
        getattr(frame, f"write_{suffix}")(name)
    return name


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("suffix", ["csv", "parquet", "ipc", "ndjson", "xlsx"])
def test_a_table_gives_the_same_features_in_any_format(suffix, seed):
    frame = mixed_table(seed)
    found = manifit.read_table(save(frame, f"t.{suffix}")).features()
    expected, encoded = (
        manifit.TableEncoder(keep_names=True).fit_transform(f) for f in (frame, found)
    )
    assert_frame_equal(encoded, expected, abs_tol=1e-6)


@pytest.mark.parametrize("seed", range(len(NAMES) // 2))
def test_any_text_is_a_legal_column_name(seed):
    plain = mixed_table(seed)
    names = np.roll(NAMES, 2 * seed)[: plain.width].tolist()
    if seed % 2:  # Every kind of column gets a name that looks like a pattern.
        names = [f"^{name}$" for name in plain.columns]
    odd = pl.DataFrame(dict(zip(names, plain, strict=True)))
    suffix, output = [("csv", "csv"), ("csv", "parquet"), ("parquet", "xlsx")][seed // 2]
    results = []
    for frame in (plain, odd):
        file, (*_, group, _, _, day, target) = save(frame, f"t.{suffix}"), frame.columns
        line = ["fit", file, "--target", target, "--model", "logistic", "--json"]
        results.append(json.loads(run(*line, "--save", "m").stdout)["models"][0]["score"])
        run("predict", "m", file, "-o", f"out.{output}")
        assert manifit.read_table(f"out.{output}").frame.columns[: frame.width] == frame.columns
    assert results[0] == results[1]
    run("label", file, "--target", target, "--type", f"{group}=code")
    run("map", file, "--method", "pca", "--color", day, "--save", "map", "--coords", "xy.csv")
    run("predict", "map", file, "--page", "new.html")


@pytest.fixture
def model():
    manifit.save(manifit.Ridge().fit(pl.DataFrame({"x": R(9)}), R(9)), "model")
    return "model"


def test_a_typed_column_passes_through_unchanged(model):
    frame = pl.DataFrame(
        {
            "x": [1.0, 2.0],
            "id": pl.Series([Decimal(12345678901234567891), None], dtype=pl.Decimal(30, 0)),
            "price": [Decimal("0.10"), Decimal("1.25")],
            "raw": [b"\x00\xff", b""],
            "size": pl.Series(["s", "l"], dtype=pl.Enum(["s", "m", "l"])),
            "gap": [np.nan, -999.0],
            "text": [" NA ", ""],
            "big": pl.Series([2**64 - 1, 1], dtype=pl.UInt64),
            "tags": [["a"], []],
            "when": pl.Series([0, 1], dtype=pl.Datetime("ns", "Asia/Tokyo")),
        }
    )
    run("predict", model, save(frame, "t.parquet"), "-o", "out.parquet", "--missing", "-999")
    assert_frame_equal(pl.read_parquet("out.parquet").drop("prediction"), frame)
    assert "12345678901234567891,0.10," in run("predict", model, "t.parquet").stdout
    run("predict", model, "t.parquet", "-o", "out.xlsx")
    assert [c.value for c in openpyxl.load_workbook("out.xlsx").active[2][1:3]] == [
        "12345678901234567891",
        0.1,
    ]


@pytest.mark.parametrize("seed", range(4))
def test_written_cells_pass_through_and_rows_keep_their_places(seed, model):
    frame = mixed_table(seed).with_columns(x=R(40), zoned=pl.lit("2024-01-06T00:00:00+09:00"))
    frame.write_csv("t.csv")
    lines = run("predict", model, "t.csv").stdout.splitlines()
    assert [line.rpartition(",")[0] for line in lines] == frame.write_csv().splitlines()
    run("predict", model, "t.csv", "-o", "out.parquet")
    found = pl.read_parquet("out.parquet")
    np.testing.assert_allclose(found["prediction"], manifit.load(model).predict(frame[["x"]]))
    assert_frame_equal(found[["code", "day", "zoned"]], frame[["code", "day", "zoned"]])


def test_a_date_that_a_sheet_lacks_is_written_as_text(model):
    frame = pl.DataFrame({"x": [1, 2], "day": [dt.date(1850, 1, 1), dt.date(2000, 1, 1)]})
    run("predict", model, save(frame, "t.csv"), "-o", "out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active["B2"].value == "1850-01-01"
    assert manifit.read_table("out.xlsx").frame["day"].equals(frame["day"])


def test_predict_names_a_line_that_it_skips(model, tmp_path):
    (tmp_path / "t.csv").write_text("x,b\n1,2\n,\n3,4\n")
    assert "line 3" in run("predict", model, "t.csv").stderr


@pytest.mark.parametrize(("suffix", "flags"), [("parquet", []), ("csv", ["--not-missing", "NA"])])
def test_a_label_spelt_like_a_gap_is_kept_and_can_be_learnt_from(suffix, flags):
    regions = np.array(["EU", "NA", "AS"] * 20, object)
    x = np.arange(60) % 3 * 10 + R(60)
    frame = pl.DataFrame({"x": x, "region": pl.Series(regions.tolist()).scatter(range(9), None)})
    file = save(frame, f"t.{suffix}")
    labelled = pl.read_csv(run("label", file, "--target", "region", *flags).stdout.encode())
    assert labelled["region"].to_list() == regions.tolist()
    run("fit", file, "--target", "x", "--model", "ridge", "--save", "m", *flags)
    new = save(pl.DataFrame({"region": ["NA", "EU"], "n": [1, 2]}), "new.csv")
    predicted = pl.read_csv(run("predict", "m", new).stdout.encode())["prediction"]
    np.testing.assert_allclose(predicted, [10, 0], atol=1)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_genes_of_one_name_pair_off_in_order():
    def write(name, X, genes):
        cells = anndata.AnnData(X)
        cells.var_names, cells.obs["y"] = genes, X.sum(axis=1) + X[:, 0]
        cells.write_h5ad(name)

    write("fit.h5ad", X := R(30, 3), ["a", "b", "a"])
    run("fit", "fit.h5ad", "--target", "y", "--model", "linear", "--features", "*", "--save", "m")
    write("new.h5ad", X[:, [1, 0, 2]], ["b", "a", "a"])
    predicted = pl.read_csv(run("predict", "m", "new.h5ad").stdout.encode())["prediction"]
    np.testing.assert_allclose(predicted, X @ [2, 1, 1], atol=1e-9)
    for genes in (["b", "a", "c"], ["a", "a", "a", "b"]):
        write("new.h5ad", R(4, len(genes)), genes)
        assert '"a"' in run("predict", "m", "new.h5ad", status=2).stderr


def test_a_class_of_one_row_is_left_out_and_a_long_tailed_count_is_a_number():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"x": R(301), "kind": ["a", "b"] * 150 + ["c"], "n": rng.geometric(0.5, 301)}
    )
    line = ["fit", save(frame, "t.csv"), "--json", "--budget", "0.001", "--target"]
    done = run(*line, "kind")
    assert json.loads(done.stdout)["rows"] == 300
    assert 'only one row, too few to both fit and test: "c"' in done.stderr
    assert json.loads(run(*line, "n").stdout)["task"] == "regression"


@pytest.mark.parametrize("command", ["fit", "label"])
def test_too_many_classes_are_refused(command):
    frame = pl.DataFrame({"x": R(4000), "y": [f"c{at // 2}" for at in range(4000)]})
    assert "limit is 1,000" in run(command, save(frame, "t.csv"), "--target", "y", status=2).stderr


@pytest.mark.parametrize("flag", ["-o", "--coords", "--save", "--checkpoint", "--labels"])
def test_a_name_that_is_too_long(flag):
    run("map", save(mixed_table(0), "t.csv"), flag, "n" * 300 + ".html", status=2)
    run("map", "n" * 300, status=2)


def test_an_svg_with_control_characters_in_its_legend_is_valid():
    frame = pl.DataFrame({"x": R(20), "z": R(20, seed=1), "k\x02": ["a\x01", "b\ufffe"] * 10})
    file = save(frame, "t\x03.parquet")
    run("map", file, "--method", "pca", "--color", "k\x02", "-o", "m.svg")
    ElementTree.parse("m.svg")


def test_a_refit_keeps_the_threshold_unless_that_is_unset():
    X = pl.DataFrame({"x": R(100), "z": R(100, seed=1)})
    found = manifit.compare(
        X, np.where(R(100) + R(100, seed=2) > 1.2, "yes", "no"), models="logistic"
    )
    manifit.save(found.model, "m")
    assert "flagged_yes" in run("predict", "m", save(X, "t.csv")).stdout
    manifit.save(found.model.fit(X, ["yes", "no"] * 50), "m")
    assert "flagged_yes" in run("predict", "m", "t.csv").stdout
    manifit.save(found.model.set_params(threshold=None).fit(X, ["yes", "no"] * 50), "m")
    assert "flagged" not in run("predict", "m", "t.csv").stdout


def test_each_caller_hears_its_own_spelling(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n1,234;1\n2,345;2\n")
    assert '--decimal ","' in run("map", "t.csv", status=2).stderr
    with pytest.raises(manifit.InputError, match='decimal=","'):
        manifit.read_table("t.csv")


def test_the_widest_sparse_file_gives_the_answers_of_its_used_columns(tmp_path):
    X, found = R(30, 3), []
    for last in (3, 99_999_999):
        lines = (f"{int(a + c > 0)} 1:{a} 2:{b} {last}:{c}" for a, b, c in X)
        (tmp_path / "t.svm").write_text("\n".join(lines))
        run("fit", "t.svm", "--model", "logistic", "--save", "m")
        found.append(run("predict", "m", "t.svm").stdout)
    assert found[0] == found[1]
