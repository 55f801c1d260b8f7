"""``map_table``, ``label_table`` and ``write_table`` do in Python what the commands do."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from sklearn import base, metrics
from sklearn.datasets import make_blobs

import manifit
from manifit._graph.reference import Reference
from tests.commands import run

X, KINDS = make_blobs(150, 4, random_state=0)
ROWS = pd.DataFrame(X, columns=[*"abcd"], index=np.arange(150)[::-1]).assign(
    kind=pd.Categorical(np.array(["ash", "elm", "oak"])[KINDS]),
    owner=[f"owner{row}@example.org" for row in range(150)],
)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)


@pytest.fixture(scope="module")
def mapped():
    return manifit.map_table(ROWS, ["umap", "pca"], resolution=0.2, color="kind")


def test_the_map_is_that_of_the_command():
    flags = "--method umap --resolution 0.2 --color kind --coords xy.csv --traits traits.csv"
    printed = run(f"map rows.csv {flags}").stdout
    found, written = manifit.map_table("rows.csv", "umap", resolution=0.2, color="kind"), "xy.csv"
    assert_allclose(found.points, pl.read_csv(written)["map_1", "map_2"])
    assert_array_equal(found.clusters, pl.read_csv(written)["cluster"])
    assert_frame_equal(found.traits, pl.read_csv("traits.csv"))
    assert f"{found.quality.trustworthiness:.3f}" in printed
    assert found.page().html == open_page("map.html").replace("--type", "types=")
    assert metrics.adjusted_rand_score(KINDS, found.clusters) == 1


def open_page(path):
    return Path(path).read_bytes().decode()


@pytest.mark.parametrize("way", ["file", "pickle", "clone"])
def test_a_copy_has_the_same_map_and_none_of_the_tables_other_columns(mapped, way):
    manifit.save(mapped, "map")
    copies = {
        "file": lambda: manifit.load("map"),
        "pickle": lambda: pickle.loads(pickle.dumps(mapped)),
        "clone": lambda: base.clone(mapped).fit(ROWS),
    }
    copy = copies[way]()
    assert_array_equal(copy.points, mapped.points)
    assert_array_equal(copy.maps_["pca"], mapped.maps_["pca"])
    assert_frame_equal(copy.traits, mapped.traits)
    assert copy.quality.recall == mapped.quality.recall
    assert_array_equal(copy.transform(ROWS[[*"dcba"]]), mapped.points)
    assert_array_equal(manifit.predict(copy, ROWS)["cluster"], mapped.clusters)
    assert b"example.org" not in pickle.dumps(copy)
    assert "<canvas" in copy.page("page.html").html


def test_a_notebook_shows_the_page_and_a_figure_can_take_its_place(mapped, tmp_path):
    assert "<iframe" in mapped._repr_mimebundle_()["text/html"]
    assert "text/html" not in manifit.TableMap()._repr_mimebundle_()
    mapped.page("map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_a_dropped_column_reaches_no_output():
    run("map rows.csv --method pca --drop owner --coords xy.csv")
    assert "owner" not in open_page("map.html") + open_page("xy.csv")
    assert 'did you mean "owner"' in run("map rows.csv --drop ownr", status=2).stderr


def test_labels_are_filled_in_the_callers_frame_as_by_the_command():
    some = ROWS.assign(kind=ROWS["kind"].where(np.arange(150) % 10 == 0))
    found = manifit.label_table(some, "kind", output="filled.csv")
    pd.testing.assert_frame_equal(found[ROWS.columns], ROWS)
    assert some["kind"].isna().sum() == 135
    some.to_csv("some.csv", index=False)
    printed = pl.read_csv(io.StringIO(run("label some.csv --target kind").stdout))
    assert_frame_equal(printed, pl.read_csv("filled.csv").drop("index"))
    assert_frame_equal(printed, manifit.label_table("some.csv", "kind"))


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet", "xlsx"])
def test_a_written_table_reads_back_with_its_index(suffix):
    manifit.write_table(ROWS.rename_axis("number"), f"out.{suffix}")
    found = manifit.read_table(f"out.{suffix}").frame
    assert found.columns == ["number", *ROWS.columns]
    assert_array_equal(found["number"], ROWS.index)
    assert_allclose(found[[*"abcd"]], X)


def test_no_call_writes_over_its_input():
    for data in ("rows.csv", manifit.read_table("rows.csv")):
        with pytest.raises(manifit.InputError, match="also an input"):
            manifit.label_table(data, "kind", output="rows.csv")


@pytest.mark.parametrize("method", ["tsne", "densmap", "lle", "eigenmaps"])
def test_one_search_gives_new_rows_the_places_of_transform(method, monkeypatch):
    rows = np.random.default_rng(0).integers(4, size=(160, 5))  # Many distances tie.
    mapped, searches, locate = manifit.map_table(rows[:100], method), [], Reference.locate
    monkeypatch.setattr(Reference, "locate", lambda *own: searches.append(own) or locate(*own))
    found = manifit.predict(mapped, rows[90:])
    assert len(searches) == 1
    assert_array_equal(found["map_1", "map_2"], mapped.transform(rows[90:]))
