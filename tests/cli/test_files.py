"""Real files through the commands, and the tables that come out."""

import io
import os
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import manifit
from tests.commands import run
from tests.oracles import R


@pytest.fixture(autouse=True)
def sales(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(120) * 9, "D")
    frame = pd.DataFrame(
        {"code": [f"{i:03}" for i in range(120)], "day": days, "x": R(120).round(3)}
    )
    frame = frame.assign(shop=np.arange(120) % 3, note=["=1+1", "{=A1}", "-2.5", "http://x"] * 30)
    frame["y"] = (
        3 * frame.x
        + 4 * (frame.shop == 1)
        + 5 * np.sin(days.day_of_year / 58.1)
        + R(120, seed=1) / 9
    )
    frame.to_csv("s.csv", index=False, date_format="%d/%m/%Y")
    return frame


def test_types_and_dates_carry_over_to_new_rows(sales):
    said = run("fit s.csv --target Y --type shop=category --model linear --save m").stderr
    assert 'dates, as time and its cycles: "day"' in said
    assert manifit.load("m").score(sales, sales.y) > 0.99
    Path("new.csv").write_text("Shop,X,note,day\n1.0,0,=1+1,01/04/2021\n1,900,=1+1,01/04/2021\n")
    result = run("predict m new.csv")
    assert pd.read_csv(io.StringIO(result.stdout)).prediction[0] == pytest.approx(9, abs=0.3)
    assert 'far outside what was fitted, in 1 row and the columns "x"' in result.stderr


def test_each_output_format_keeps_text_as_text(sales):
    for name in ("o.xlsx", "o.parquet", "o.tsv.gz"):
        run(f"map s.csv --method pca --coords {name}")
    sheet = openpyxl.load_workbook("o.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["E"][1:5]] == [
        (v, "s") for v in sales.note[:4]
    ]
    assert [cell.value for cell in sheet[3][:3]] == ["001", sales.day[1], sales.x[1]]
    stored, text = pl.read_parquet("o.parquet"), pd.read_csv("o.tsv.gz", sep="\t", dtype=str)
    assert stored.row(1)[:5] == ("001", sales.day[1].date(), sales.x[1], 1, "{=A1}")
    assert (text.day[1], text.note[0], text.note[2]) == ("10/01/2020", "'=1+1", "-2.5")


def test_a_column_of_vectors(sales):
    frame = pl.DataFrame({"text": sales.code.tolist(), "v": R(120, 5).astype(np.float32)})
    frame = frame.with_columns(k=pl.Series(R(120, 5)[:, 0] > 0), tags=["a"])
    frame.write_parquet("v.parquet")
    run("fit v.parquet --target k --model logistic --save m")
    table = pd.read_csv(io.StringIO(run("predict m v.parquet").stdout))
    assert [*table][:4] == ["text", "k", "tags", "prediction"]
    assert (table.prediction == table.k).mean() > 0.9
    assert np.array_equal(
        manifit.load("m").predict(pd.DataFrame({"v": [*R(120, 5)]})), table.prediction
    )


@pytest.mark.parametrize("options", ["", "--distance cosine", "--method pca"])
def test_cells_are_mapped_sparse_and_placed_by_gene(options):
    rates = np.where(np.arange(100)[:, None] % 2 == np.arange(40) % 2, 2.0, 0.1)
    counts = sparse.csr_array(np.random.default_rng(0).poisson(rates))
    obs = pd.DataFrame({"kind": pd.Categorical(["T", "B"] * 50)}, [f"cell{i}" for i in range(100)])
    cells = anndata.AnnData(counts, obs, pd.DataFrame(index=[f"g{j}" for j in range(40)]))
    cells.write_h5ad("c.h5ad")
    cells[:5, ::-1].copy().write_h5ad("new.h5ad")
    run(f"map c.h5ad --normalize --color kind --coords xy.csv --save m {options}")
    assert "cell99" in Path("map.html").read_text()
    placed = pd.read_csv(io.StringIO(run("predict m new.h5ad").stdout))
    np.testing.assert_allclose(
        placed[["map_1", "map_2"]], pd.read_csv("xy.csv")[["map_1", "map_2"]][:5], atol=1e-4
    )


def test_a_leak_is_named(sales):
    sales.assign(tax=np.exp(sales.y / 5)).to_csv("t.csv", index=False)
    assert 'almost exactly from "tax";' in run("fit t.csv --target y --model ridge").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("map doubt.csv", '"01/02/2024" may have the day or the month first; pass --dates'),
        ("map stray.csv", 'column "a", line 4: "oops" is not a number'),
        ("map s.csv --type shop", "COL=KIND"),
        ("map s.csv --type shop=categry", 'did you mean "category"'),
        ("map s.csv --type note=number", 'line 2: "=1+1" is not a number'),
        ("fit s.csv --target y --type y=number", "a target has --task"),
        ("fit s.csv --target day", "holds dates"),
        ("map s.csv --features x,zz", 'no column "zz"'),
        ("map s.csv --sheet 2", "nothing for --sheet"),
        ("map s.csv --normalize", "matrix of counts"),
        ("map s.csv --coords o.json", ".parquet or .xlsx"),
        ("map s.csv --coords link.csv", "also an input"),
    ],
)
def test_bad_input(line, message):
    Path("doubt.csv").write_text("a,b\n01/02/2024,1\n03/04/2024,2\n")
    Path("stray.csv").write_text("a;b\n1,5;1\n2,5;2\noops;3\n3,5;1\n4,5;1\n")
    os.link("s.csv", "link.csv")
    assert message in run(line, status=2).stderr


def test_standard_input_is_not_replaced_and_a_killed_write_keeps_the_old_file():
    before = Path("s.csv").read_bytes()
    with Path("s.csv").open() as stream:
        command = [sys.executable, "-m", "manifit", "map", "-", "--coords", "s.csv"]
        assert subprocess.run(command, stdin=stream, capture_output=True).returncode == 2
    script = (
        "import os\nfrom manifit._runtime.files import atomic_write\n"
        "with atomic_write('s.csv') as f: f.write(b'half'); f.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert Path("s.csv").read_bytes() == before
