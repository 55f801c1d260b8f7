"""``manifit predict`` gives the same table in batches as it does whole."""

import gzip
import tracemalloc
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline

import manifit
from manifit._cli.terminal import Terminal
from manifit._runtime.progress import listening
from manifit._table.read import batches
from manifit._table.read.options import Options
from manifit._table.write import writers
from tests.commands import run
from tests.oracles import R

ROWS = 900
TABLE = pl.DataFrame(
    {
        "size": np.r_[np.arange(400), R(500).round(3)],
        "town": np.resize(["Ely", 'St "Ives"', "Köln,\nam Rhein", "=1+1"], ROWS),
        "code": [f"{row:03d}" for row in range(ROWS)],
    }
)
CSV = TABLE.write_csv().replace(".0,", ",")


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = make_pipeline(manifit.TableEncoder(), manifit.Ridge())
    manifit.save(steps.fit(TABLE.drop("code"), R(ROWS)), "table.manifit")
    manifit.save(manifit.Ridge().fit(R(50, 3), R(50, seed=1)), "matrix.manifit")


def predict(*line, batch=2000, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "BATCH_BYTES", batch)
        return run("predict", *line, status=None, **options)


def test_the_progress_bar_is_cleared_before_each_batch_goes_to_a_terminal(monkeypatch):
    terminal, bars = Terminal(as_json=False, began=None), []
    terminal._bars.disable = False
    screen = Mock(write=lambda text: bars.append(terminal._bars.live.is_started))
    monkeypatch.setattr(writers, "sys", Mock(stdout=Mock(buffer=screen)))

    def slow_batches():
        for rows in TABLE.iter_slices(300):
            terminal.progress("finding reasons")
            assert terminal._bars.live.is_started
            yield writers.with_results(manifit.Table(rows), {}, None)

    with listening(terminal):
        writers.write_batches(slow_batches(), None)
    assert bars == [False] * 3


def assert_streams(model, name, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "BATCH_BYTES", 2000)
        assert len([*batches.read_batches(tmp_path / name, Options())]) > 3
    for output, read in (
        ("csv", pl.read_csv),
        ("csv.gz", pl.read_csv),
        ("parquet", pl.read_parquet),
    ):
        for size in (2000, 1 << 30):
            result = predict(model, name, "-o", f"{size}.{output}", batch=size)
            assert result.exit_code == 0, result.stderr
        options = {} if output == "parquet" else {"infer_schema_length": None}
        found, whole = (read(f"{size}.{output}", **options) for size in (2000, 1 << 30))
        assert_frame_equal(found, whole)
        assert found.height == ROWS


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode(),
        b"\xef\xbb\xbfA title\r\n\r\n" + CSV.replace("\n", "\r\n").encode(),
        CSV.encode("cp1252").rstrip(),
        gzip.compress(CSV.encode(), mtime=0),
        TABLE.write_csv(separator=";", decimal_comma=True).encode(),
        TABLE.write_ndjson().encode(),
    ],
    ids=["plain", "windows", "cp1252", "gzip", "semicolons", "json"],
)
def test_text(content, tmp_path):
    (tmp_path / "new").write_bytes(content)
    assert_streams("table.manifit", "new", tmp_path)
    assert (
        predict("table.manifit", "-", input=content).stdout
        == predict("table.manifit", "new").stdout
    )


@pytest.mark.parametrize("batch", [700, 1000, 1013, 4000, 1 << 30])
@pytest.mark.parametrize("group", [7, 150, 600])
def test_rows_that_are_not_data(group, batch, tmp_path):
    lines = ["town,size", ",m²"]
    for start in range(0, 600, group):
        sizes = range(start, min(start + group, 600))
        lines += [f"Ely,{size}" for size in sizes] + [f"Subtotal,{sum(sizes)}"] * (group < 600)
    (tmp_path / "new.csv").write_text("\n".join([*lines, "Total,179700", "Average,299.5"]))
    result = predict("table.manifit", "new.csv", "-o", "out.csv", batch=batch)
    assert pl.read_csv("out.csv")["size"].to_list() == [*range(600)]
    assert "of totals" in result.output


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc"])
def test_typed_columns(write, tmp_path):
    getattr(TABLE, write)("new")
    assert_streams("table.manifit", "new", tmp_path)


def test_matrices(tmp_path):
    X = R(ROWS, 3)
    X[300:, 0] = 0  # Later batches of the LIBSVM file do not show that it counts from 0.
    np.save("new.npy", np.asfortranarray(X))
    dump_svmlight_file(X, np.zeros(ROWS), "new.svm")
    for name in ("new.npy", "new.svm"):
        assert_streams("matrix.manifit", name, tmp_path)


@pytest.mark.parametrize(
    ("bad", "message"),
    [("many,Ely,1\n", '"size", line {:,}'), ("1,Ely\n", "line {:,} has 2 cells")],
)
def test_a_late_fault_names_its_line_and_leaves_the_old_output(bad, message, tmp_path):
    (tmp_path / "new.csv").write_text(CSV + bad + "1,Ely,1\n")
    (tmp_path / "out.csv").write_text("old")
    result = predict("table.manifit", "new.csv", "-o", "out.csv")
    assert (result.exit_code, (tmp_path / "out.csv").read_text()) == (2, "old")
    assert message.format(CSV.count("\n") + 1) in result.stderr


def test_a_warning_is_not_repeated_for_each_batch(tmp_path):
    (tmp_path / "new.csv").write_text(CSV.replace("Ely", "Hull"))
    assert predict("table.manifit", "new.csv").stderr.count("hull") == 1


def test_memory_does_not_grow_with_the_rows(tmp_path):
    peaks = []
    for rows in (20_000, 20_000, 200_000):
        pl.DataFrame(R(rows, 3)).write_csv("new.csv")
        tracemalloc.start()
        assert predict("matrix.manifit", "new.csv", "-o", "out.csv", batch=300_000).exit_code == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize("output", ["parquet", "xlsx"])
def test_a_column_keeps_its_text_when_only_some_batches_parse(output):
    late = np.arange(ROWS) >= 800
    more = {
        "early": np.where(late, "1.50", "X1"),
        "late": np.where(late, "X1", "1.50"),
        "day": [f"2024-01-{row % 28 + 1:02}" if row >= 800 else None for row in range(ROWS)],
    }
    TABLE.with_columns(**{k: pl.Series(v) for k, v in more.items()}).write_csv("new")
    assert predict("table.manifit", "new", "-o", f"out.{output}").exit_code == 0
    found = (pl.read_parquet if output == "parquet" else pl.read_excel)(
        f"out.{output}", **({} if output == "parquet" else {"infer_schema_length": None})
    )
    assert found["early"].to_list() == more["early"].tolist()
    assert found["late"].to_list() == more["late"].tolist()
    assert found["day"].dtype == pl.Date
    assert found["day"].cast(str).to_list() == more["day"]


def test_a_step_that_does_nothing_is_passed_over(tmp_path):
    np.save("new.npy", R(20, 3))
    manifit.save(make_pipeline("passthrough", manifit.PCA(2)).fit(R(50, 3)), "steps.manifit")
    assert predict("steps.manifit", "new.npy").stdout.startswith("map_1,map_2")
