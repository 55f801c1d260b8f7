"""``manifit map --clusters``: its table, its files and its figure."""

from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from manifit._report.clusters import NamedClusters
from manifit._report.map_figure import map_figure
from manifit._table.traits import traits_of
from tests.commands import run
from tests.oracles import R

X, BLOB = make_blobs(300, centers=12 * np.eye(6)[:3], random_state=0)


@pytest.fixture(autouse=True)
def blobs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=[*"abcdef"]).to_csv("t.csv", index=False)


@pytest.mark.parametrize("method", ["umap", "tsne", "pca"])
def test_clusters_come_from_the_rows_whatever_the_picture(method):
    files = "--coords c.csv --traits traits.csv --save m.manifit"
    printed = run(f"map t.csv --method {method} --scale none --clusters {files}").stdout
    clusters, traits = pd.read_csv("c.csv")["cluster"], pd.read_csv("traits.csv")
    assert adjusted_rand_score(BLOB, clusters) == 1
    assert set(traits.groupby("cluster").first().trait) == {"high a", "high b", "high c"}
    assert traits.distinct.all()
    assert "high a" in printed
    assert "?" not in printed
    run("predict m.manifit t.csv -o new.csv")
    placed = pd.read_csv("new.csv")
    assert "cluster" not in placed if method == "pca" else placed["cluster"].equals(clusters)


def test_pieces_of_a_blob_are_flagged():
    assert "does not stand apart" in run("map t.csv --method pca --resolution 8").stdout


def test_one_giant_cluster_is_drawn():
    printed = run("map t.csv --method umap --features d,e,f --resolution 0 -o m.png").stdout
    assert "no clear trait" in printed


@pytest.mark.parametrize("count", [3, 60])
def test_the_names_in_a_figure_never_overlap(count):
    points = R(600, 2)
    labels = points[:, 0].argsort().argsort() * count // 600
    data = {"a rather long name, in $x$": points[:, 0]}
    clusters = NamedClusters(labels, traits_of(data, labels))
    figure = map_figure({"map": points}, [pl.Series("kind", ["a", "b"] * 300)], [clusters])
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) >= min(count, 15)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_the_clusters_of_a_wide_table_do_not_depend_on_the_method():
    np.save("wide.npy", R(200, 150) + np.arange(200)[:, None] % 3 / 2)
    for method in ("pca", "umap"):
        run(f"map wide.npy --method {method} --clusters --coords {method}.csv")
    assert pd.read_csv("pca.csv")["cluster"].equals(pd.read_csv("umap.csv")["cluster"])


def test_a_result_whose_name_is_taken_is_announced():
    pd.read_csv("t.csv").assign(cluster=BLOB).to_csv("t.csv", index=False)
    assert '"cluster_2"' in run("map t.csv --method pca --clusters --coords c.csv").stderr


def test_characters_that_no_font_has_draw_one_warning():
    pd.read_csv("t.csv").rename(columns={"a": "\U00013000\U00013001"}).to_csv("t.csv", index=False)
    printed = run("map t.csv --method pca --scale none --clusters -o m.png").stderr
    assert (printed.count("drawn as boxes"), printed.count("Glyph")) == (1, 0)
