"""Results written into an .h5ad, as scanpy reads them, and new cells that lack some genes."""

import io
from pathlib import Path

import anndata
import h5py
import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

import manifit
from manifit._table import schema
from manifit._table.write import single_cell
from tests.commands import run
from tests.oracles import R

KINDS = np.array(["B", "CD4/CD8 T", "NK"])


def cells_of(count=150, genes=120, seed=0):
    kinds = np.arange(count) % 3
    rates = np.where(kinds[:, None] == np.arange(genes) % 3, 4.0, 0.5)
    counts = sparse.csr_matrix(np.random.default_rng(seed).poisson(rates).astype(np.int32))
    obs = pd.DataFrame({"kind": pd.Categorical(KINDS[kinds])}, [f"c{i}" for i in range(count)])
    return anndata.AnnData(counts, obs, pd.DataFrame(index=[f"g{j}" for j in range(genes)]))


@pytest.fixture(autouse=True)
def cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (cells := cells_of()).write_h5ad("in.h5ad")
    return cells


@pytest.fixture
def sc():
    matplotlib.use("Agg")
    yield pytest.importorskip("scanpy")
    matplotlib.pyplot.close("all")


def contents(path):
    found = {}

    def add(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item.dtype, np.asarray(item[()]).tolist()

    with h5py.File(path) as file:
        file.visititems(add)
    return found


def predicted(line):
    result = run(f"predict {line}")
    return pd.read_csv(io.StringIO(result.stdout)), result.stderr


@pytest.mark.filterwarnings("ignore")  # scanpy's own, about its dependencies
def test_scanpy_draws_the_maps_and_works_on_the_graph(sc):
    line = "map in.h5ad --normalize --method umap --method tsne --clusters --coords"
    run(f"{line} out.h5ad")
    run(f"{line} out.csv")
    out, table = sc.read_h5ad("out.h5ad"), pd.read_csv("out.csv")
    names = [f"{cluster}: high g" for cluster in range(3)]
    for plot, prefix in ((sc.pl.umap, "map"), (sc.pl.tsne, "tsne")):
        axes = plot(out, color="cluster_name", show=False)
        expected = table[[f"{prefix}_1", f"{prefix}_2"]]
        np.testing.assert_allclose(axes.collections[0].get_offsets(), expected, rtol=1e-5)
        assert [text.get_text()[:9] for text in axes.get_legend().texts] == names
    assert out.obs["cluster"].tolist() == table.cluster.astype(str).tolist()
    sc.tl.diffmap(out, 5)  # The three kinds are three pieces of the graph.
    assert np.sum(out.uns["diffmap_evals"] > 0.999) == 3


def test_the_graph_has_the_nearest_cells_and_umaps_weights():
    X = np.random.default_rng(0).normal(size=(80, 5))
    anndata.AnnData(X).write_h5ad("in.h5ad")
    run("map in.h5ad --scale none --method pca --coords out.h5ad")
    out, distances = anndata.read_h5ad("out.h5ad"), cdist(X, X)
    assert out.uns["neighbors"]["params"]["n_neighbors"] == 15
    distances[distances > np.sort(distances)[:, [14]]] = 0
    np.testing.assert_allclose(out.obsp["distances"].toarray(), distances, atol=1e-5)
    weights = np.zeros_like(distances)
    for own, row in zip(weights, distances, strict=True):
        excess = row[row > 0] - row[row > 0].min()
        width = brentq(lambda w, d: np.exp(-d / w).sum() - np.log2(15), 1e-6, 99, (excess,))
        own[row > 0] = np.exp(-excess / width)
    either = 1 - (1 - weights) * (1 - weights.T)
    np.testing.assert_allclose(out.obsp["connectivities"].toarray(), either, atol=1e-3)


def write_in_the_layout_of_anndata_0_6(path, X, graph):
    """Its frames are arrays of records, and its categories lie apart from their codes."""
    genes = np.array([(f"g{j}",) for j in range(X.shape[1])], [("index", "S8")])
    with h5py.File(path, "w") as file:
        file["X"], file["var"], file["raw.var"] = X, genes, genes
        cells = [(f"c{i}", i % 2, i / 4) for i in range(len(X))]
        file["obs"] = np.array(cells, [("index", "S8"), ("kind", "i1"), ("depth", "f8")])
        file["uns/kind_categories"] = np.array([b"B", b"T"])
        file["obsm"] = np.array([(row[:3],) for row in X], [("X_pca", "f4", 3)])
        for name, values in (("raw.X", 2 * X.clip(0)), ("uns/neighbors/distances", graph)):
            group, matrix = file.create_group(name), sparse.csr_array(values)
            group.attrs.update(h5sparse_format="csr", h5sparse_shape=matrix.shape)
            for part in ("data", "indices", "indptr"):
                group[part] = getattr(matrix, part)


@pytest.mark.filterwarnings("ignore")
def test_a_file_in_the_old_layout():
    X, graph = R(60, 8).astype(np.float32), np.eye(60, k=1)
    write_in_the_layout_of_anndata_0_6("old.h5ad", X, graph)
    table = manifit.read_table("old.h5ad", use="raw")
    assert table.column("kind").to_list() == ["B", "T"] * 30
    np.testing.assert_array_equal(table.matrix.toarray(), 2 * X.clip(0))
    run("map old.h5ad --method pca --color g3 --coords out.h5ad")
    out = anndata.read_h5ad("out.h5ad")
    assert out.obs.drop(columns="novelty").to_dict("index") == {
        f"c{i}": {"kind": "BT"[i % 2], "depth": i / 4} for i in range(60)
    }
    np.testing.assert_array_equal(out.obsp["distances"].toarray(), graph)
    np.testing.assert_array_equal(out.obsm["X_pca"], X[:, :3])
    assert out.obsm["X_pca_2"].shape == (60, 2)


def test_all_of_the_input_is_kept_when_names_clash(cells):
    cells.raw, cells.layers["counts"] = cells, cells.X * 2
    cells.obs["cluster"], cells.obsm["X_pca"] = np.arange(150), np.ones((150, 7))
    cells.obsp["distances"], cells.uns["notes"] = sparse.eye(150, format="csr"), {"by": "me"}
    cells.write_h5ad("in.h5ad")
    options = "--use counts --normalize --features g1* --method pca --clusters"
    said = run(f"map in.h5ad {options} --coords out.h5ad").stderr
    before, after, out = contents("in.h5ad"), contents("out.h5ad"), anndata.read_h5ad("out.h5ad")
    assert {name: after[name] for name in before} == before
    assert [*out.obs][:4] == ["kind", "cluster", "cluster_2", "cluster_name"]
    assert out.obsp[out.uns["neighbors_2"]["distances_key"]].nnz == 150 * 14
    for place in ('obsm["X_pca_2"]', 'obs["cluster_2"]', 'neighbors_key="neighbors_2"'):
        assert place in said


@pytest.mark.parametrize("form", [lambda kinds: kinds, lambda kinds: kinds.cat.codes * 5.0])
def test_filled_labels_are_a_new_column(cells, form):
    truth = form(cells.obs["kind"])
    cells.obs["kind"] = truth.where(np.arange(150) < 30)
    cells.write_h5ad("in.h5ad")
    run("label in.h5ad --normalize --target kind -o out.h5ad")
    obs = anndata.read_h5ad("out.h5ad").obs
    assert obs.kind.isna().sum() == obs.confidence.notna().sum() == 120
    assert obs.kind_filled.tolist() == [str(kind).removesuffix(".0") for kind in truth]
    assert [*obs.kind_filled.cat.categories] in ([*KINDS], ["0", "5", "10"])


def test_labels_from_a_second_file_are_written_too(cells):
    pd.DataFrame({"own": cells.obs["kind"]}).to_csv("labels.csv", index=False)
    run("label in.h5ad --labels labels.csv -o out.h5ad")
    assert anndata.read_h5ad("out.h5ad").obs.own.tolist() == cells.obs["kind"].tolist()


def test_predictions_of_a_model():
    run("fit in.h5ad --normalize --target kind --model logistic --save m")
    cells_of(30, seed=1)[:, 10:].copy().write_h5ad("new.h5ad")
    said = run("predict m new.h5ad --allow-missing -o out.h5ad").stderr
    assert "lacks 10 of the model's 120 columns" in said
    out = anndata.read_h5ad("out.h5ad")
    assert out.shape == (30, 110)
    assert out.obs.prediction.equals(out.obs.kind)
    assert out.obs["probability_CD4_CD8 T"][1::3].min() > 0.5


@pytest.mark.parametrize("method", ["umap", "tsne", "lle", "eigenmaps", "pca"])
def test_placed_cells_get_the_key_of_their_map(cells, method):
    run(f"map in.h5ad --method {method} --clusters --coords fitted.h5ad --save m")
    cells[:9].copy().write_h5ad("new.h5ad")
    run("predict m new.h5ad -o out.h5ad --page new.html")
    out, fitted = anndata.read_h5ad("out.h5ad"), anndata.read_h5ad("fitted.h5ad")[:9]
    key = f"X_{method}"
    assert [*out.obsm] == [key]
    if method == "pca":
        np.testing.assert_allclose(out.obsm[key], fitted.obsm[key], atol=1e-4)
    else:
        assert out.obs.cluster.tolist() == fitted.obs.cluster.tolist()
        assert "novelty" in out.obs


@pytest.mark.parametrize("line", ["map t.csv --coords", "label t.csv -o", "map - --coords"])
def test_other_input_is_refused_before_it_is_read(line):
    Path("t.csv").write_text("")
    assert "is not a plain .h5ad file" in run(f"{line} out.h5ad", status=2).stderr


def test_a_failure_leaves_the_old_output(monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    Path("out.h5ad").write_text("old")
    monkeypatch.setattr(single_cell, "_add_graph", fail)
    assert "No space left" in run("map in.h5ad --method pca --coords out.h5ad", status=2).stderr
    assert Path("out.h5ad").read_text() == "old"
    assert not [*Path().glob(".*")]


@pytest.mark.parametrize("is_sparse", [True, False])
@pytest.mark.parametrize("options", ["--method pca", "--distance cosine", "--scale columns"])
def test_a_missing_gene_takes_its_training_mean(cells, options, is_sparse, monkeypatch):
    monkeypatch.setattr(schema, "_BLOCK_VALUES", 100)
    form = sparse.csr_matrix if is_sparse else np.asarray
    cells.X = form(X := cells.X.toarray().astype(float))
    cells.write_h5ad("in.h5ad")
    run(f"map in.h5ad {options} --no-normalize --save m")
    new = cells_of(12, seed=1)
    values = new.X.toarray().astype(float)
    values[:, :20] = X[:, :20].mean(axis=0)
    new.X = form(values)
    new.write_h5ad("whole.h5ad")
    new[:, :19:-1].copy().write_h5ad("new.h5ad")
    assert "--allow-missing" in run("predict m new.h5ad", status=2).stderr
    placed, said = predicted("m new.h5ad --allow-missing")
    assert "lacks 20 of the model's 120 columns" in said
    pd.testing.assert_frame_equal(placed, predicted("m whole.h5ad")[0], atol=1e-2)


def test_genes_are_filled_in_after_normalising(cells):
    def normalised(counts):
        return np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))

    run("map in.h5ad --normalize --method pca --save m")
    (new := cells_of(30, seed=1)[:, :60].copy()).write_h5ad("new.h5ad")
    means = normalised(cells.X.toarray())[:, 60:].mean(axis=0)
    X = np.hstack([normalised(new.X.toarray()), np.tile(means, (30, 1))])
    placed = predicted("m new.h5ad --allow-missing")[0][["map_1", "map_2"]]
    np.testing.assert_allclose(placed, manifit.load("m").transform(X), atol=1e-3)


@pytest.mark.parametrize("shared", [0, 5])
def test_genes_that_hardly_match_are_refused(cells, shared):
    run("map in.h5ad --method pca --save m")
    cells.var_names = [*(f"ENSG{j}" for j in range(120 - shared)), *cells.var_names[:shared]]
    cells.write_h5ad("new.h5ad")
    said = run("predict m new.h5ad --allow-missing", status=2).stderr
    assert f"lacks {120 - shared} of the model's 120" in said
    assert '"ENSG0"' in said


def test_a_missing_column_of_a_table_counts_as_empty(cells):
    frame = cells[:, :4].to_df().assign(kind=cells.obs["kind"])
    frame.to_csv("t.csv", index=False)
    run("map t.csv --method pca --save m")
    frame.drop(columns=["g1", "kind"]).to_csv("new.csv", index=False)
    frame.assign(g1=frame.g1.mean(), kind=None).to_csv("whole.csv", index=False)
    placed, said = predicted("m new.csv --allow-missing")
    assert "lacks 2 of the model's 5 columns" in said
    assert [*placed] == ["g0", "g2", "g3", "map_1", "map_2"]
    np.testing.assert_allclose(placed.map_1, predicted("m whole.csv")[0].map_1, atol=1e-5)
