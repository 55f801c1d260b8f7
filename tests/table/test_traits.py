"""What sets a cluster apart, against the definition of Cohen's d."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from manifit import InputError, cluster_traits
from manifit._report.clusters import NamedClusters
from manifit._table.traits import Trait, names_of
from manifit._table.traits.contrasts import add_sparse_rows
from manifit._table.traits.names import means_in_words
from manifit._table.traits.wording import term_matrix
from tests.oracles import R

SIDES = np.arange(200) % 2


def names(*args, **options):
    found = cluster_traits(*args, **options)
    return dict(zip(found["cluster"], found["name"], strict=True))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_effect_is_cohens_d_among_the_known_values(offset):
    size = np.where(np.arange(200) < 10, np.nan, R(200) + 2 * SIDES)
    inside, outside = size[SIDES == 1], size[SIDES == 0]
    spread = np.sqrt((np.nanvar(inside) + np.nanvar(outside)) / 2)
    effect = (np.nanmean(inside) - np.nanmean(outside)) / spread
    found = cluster_traits({"size": size + offset, "noise": R(200, seed=1)}, SIDES)
    assert found["trait"].to_list() == ["low size", "high size"]
    assert found["effect"].to_list() == pytest.approx([-effect, effect], rel=0.005)
    assert found["inside"][1] - offset == pytest.approx(np.nanmean(inside), abs=1e-5)
    assert "p" not in "".join(found.columns)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.where(SIDES, "ely", "rye"), "x=ely"),
        (SIDES == 1, "x"),
        (np.where(SIDES, np.nan, R(200)), "no x"),
        ([date(2020, 1, 1) + timedelta(int(i + 900 * (i % 2))) for i in range(200)], "late x"),
    ],
)
def test_each_kind_of_column_has_its_words(column, expected):
    assert names({"x": column}, SIDES)[1] == expected


def test_a_text_is_named_by_its_words():
    texts = [f"the {'tea' if side else 'coffee'} of lot {i}" for i, side in enumerate(SIDES)]
    assert names({"note": texts}, SIDES, types={"note": "text"}) == {0: "coffee", 1: "tea"}
    texts = np.where(SIDES, "", texts)
    assert names({"note": texts}, SIDES, types={"note": "text"})[1] == "no note"


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_only_a_gene_that_is_higher_is_a_marker(form):
    rates = np.full((200, 8), 0.1)
    rates[SIDES == 1, 3] = 5
    counts, labels = np.random.default_rng(0).poisson(rates), np.where(SIDES, "B", "T")
    found = names(form(counts), labels, feature_names=[f"g{j}" for j in range(8)])
    assert found == {"B": "g3", "T": "no clear trait"}


def test_one_cluster_has_no_trait_and_wrong_lengths_are_refused():
    assert names(R(30, 2), np.zeros(30, int)) == {0: "no clear trait"}
    with pytest.raises(InputError, match="labels"):
        cluster_traits(R(30, 2), [0, 1])
    with pytest.raises(InputError, match="2 columns, but there are 1 names"):
        cluster_traits(R(200, 2), SIDES, feature_names=["a"])


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("NO DAMAGE. Hit a gull", {"no damage", "hit", "gull"}),
        ("no damage or injury", {"no damage", "no injury"}),
        ("No damage/injury", {"no damage", "no injury"}),
        ("no damage, delay, or injury", {"no damage", "no delay", "no injury"}),
        ("neither damage nor injury", {"no damage", "no injury"}),
        ("no damage and no injury", {"no damage", "no injury"}),
        ("no damage, landed safely", {"no damage", "landed", "safely"}),
        ("no damage but blood", {"no damage", "blood"}),
        ("no dent in the wing or tail", {"no dent"}),
        ("no sign of damage", {"no sign", "no sign of damage"}),
        ("It doesn’t work", {"not work"}),
        ("never arrived", {"never arrived"}),
        ("landed without damage", {"landed", "without damage"}),
        ("Damage: none", {"no damage"}),
        ("damage was not found", {"no damage"}),
        ("sugar-free tea", {"no sugar", "tea"}),
        ("not only cheap", {"cheap"}),
        ("a notable knot", {"notable", "knot"}),
        ("kein Schaden", {"kein schaden"}),
        ("无损坏", {"无损", "无损坏"}),
        ("", set()),
    ],
)
def test_a_denied_word_counts_only_with_its_negation(text, terms):
    assert {*term_matrix(pl.Series([text, text, None]))[0]} == terms


def test_a_name_is_true_of_its_rows():
    texts = ["NO DAMAGE"] * 90 + ["some damage"] * 10 + ["no sign of rust"] * 100
    texts += ["gull"] * 30 + [f"item{i}" for i in range(30)] + ["wing"] * 40 + ["wing"] * 100
    found = names({"note": texts}, np.arange(400) // 100, types={"note": "text"})
    assert [found[0], found[1], found[3]] == ["no damage", "no sign of rust", "wing"]
    assert "gull (30%)" in found[2]


def test_a_gene_that_every_cell_has_is_no_marker():
    rates = np.full((200, 120), 0.05)
    rates[:, 0], rates[:, 1] = np.where(SIDES, 90, 40), np.where(SIDES, 1, 0.02)
    logs, genes = np.log1p(np.random.default_rng(0).poisson(rates)), [f"g{j}" for j in range(120)]
    assert names(logs, SIDES, feature_names=genes)[1].startswith("g1")
    assert names(dict(zip(genes, logs.T, strict=True)), SIDES)[1].startswith("g1")


def test_sparse_rows_are_summed_as_dense_ones_are():
    dense, codes, rows = R(50, 7) * (R(50, 7, seed=1) > 0), np.arange(50) % 3, np.arange(5, 40)
    X, sums = sparse.csr_array(dense), np.zeros((3, 7, 4))
    add_sparse_rows(X.indptr, X.indices, X.data, rows, codes, sums)
    for group in range(3):
        own = dense[rows[codes[rows] == group]]
        assert np.allclose(sums[group].T[1:], [own.sum(0), (own**2).sum(0), (own != 0).sum(0)])


def test_no_two_clusters_have_one_name():
    steps = np.arange(600) // 100
    found = names({"x": steps + R(600) / 100}, steps)
    assert len({*found.values()}) == 6
    assert found[5].startswith("high x (about 5")
    assert len({*names({"x": R(600)}, steps).values()}) == 6


def test_a_further_trait_tells_two_names_apart_and_older_traits_load():
    a, b, c = (
        Trait("number", name, d, 1.0, 0.0) for name, d in zip("abc", (3, 1, -1), strict=True)
    )
    assert names_of([[a, b], [a, c], [b]]) == ["high a, high b", "high a, low c", "high b"]


def test_a_name_that_is_cut_keeps_its_share():
    trait = Trait("share", "x" * 60, 1.0, 0.3, 0.0, 0.3)
    assert NamedClusters(SIDES, [[trait], []]).names()[0].endswith("x… (30%)")


@pytest.mark.parametrize(
    ("kind", "means", "expected"),
    [
        ("number", [-93.6412, -93.6189], ["-93.64", "-93.62"]),
        ("number", [-93.63, -93.646], ["-93.630", "-93.646"]),
        ("number", [1999.2, 1999.6], ["1999.2", "1999.6"]),
        ("number", [0.0, 25_000.4], ["0", "25,000"]),
        ("share", [1.0, 0.996], ["100.0%", "99.6%"]),
        ("share", [0.9, 0.1], ["90%", "10%"]),
        ("date", [0.25, 0.75], ["1970-01-01 06:00", "1970-01-01 18:00"]),
        ("date", [0.25, 31.75], ["1970-01-01", "1970-02-01"]),
    ],
)
def test_means_have_enough_digits_to_differ(kind, means, expected):
    assert means_in_words(kind, means) == expected


def test_a_batchs_shift_names_no_cluster():
    rows = np.arange(600)
    batch = rows // 300
    # The first two clusters each lean to one batch, and only the second batch has the third.
    labels = np.where(batch, np.minimum(rows % 6, 2), rows % 6 == 0)
    X = {"shift": rows // 6 % 5 + 1000 * batch, "a": R(600, seed=1) + 3 * (labels == 0)}
    X["c"] = R(600, seed=2) + 4 * (labels == 2)
    assert "shift" in names(X, labels)[2]
    found = cluster_traits(X | {"lab": batch}, labels, batch="lab")
    assert {trait.split()[1] for trait in found["trait"]} == {"a", "c"}
    assert names(X, labels, batch=batch)[2].startswith("high c")
    # The difference of the means is the coefficient of a regression with a term for each batch.
    design = np.column_stack([labels == 0, batch, 1 - batch]).astype(float)
    first = found.row(0, named=True)
    assert first["trait"] == "high a"
    assert first["inside"] - first["outside"] == pytest.approx(
        np.linalg.lstsq(design, X["a"])[0][0]
    )
    assert names(X, batch, batch=batch)[1] == "high shift"


def test_a_wrong_batch_is_refused():
    with pytest.raises(InputError, match="batch"):
        cluster_traits(R(200, 2), SIDES, batch=[0, 1])
    with pytest.raises(InputError, match='no column "lab"'):
        cluster_traits(R(200, 2), SIDES, batch="lab")
    with pytest.raises(InputError, match="lab"):
        cluster_traits({"x": R(200)}, SIDES, batch="lab")
