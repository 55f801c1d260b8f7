"""The encoder's flags of gaps, its pieces, and handing a table on as it is."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import manifit
from manifit import InputError, TableEncoder
from tests.oracles import R


def with_gaps(values, empty):
    return pl.Series(np.where(empty, np.nan, values), nan_to_null=True)


def test_each_pattern_of_gaps_gets_one_flag():
    often, seldom = np.arange(60) < 9, np.arange(60) == 30
    X = pl.DataFrame(
        {
            name: with_gaps(R(60, seed=seed), empty)
            for seed, (name, empty) in enumerate({"a": often, "b": often, "c": seldom}.items())
        }
    )
    encoder = TableEncoder(flag_gaps=True, keep_names=True).fit(X)
    found = encoder.transform(X)
    assert found.columns == ["a", "b", "c", "a:empty"]
    np.testing.assert_array_equal(found["a:empty"], often)
    np.testing.assert_array_equal(found[:, :3], TableEncoder().fit_transform(X))
    assert encoder.transform(X[40:])["a:empty"].sum() == 0


@pytest.mark.parametrize("name", ["linear", "ridge", "linear-svm", "svm", "trees", "mlp"])
def test_every_family_sees_where_the_gaps_were(name):
    empty = R(500, seed=1) > 0.7
    X = pl.DataFrame({"income": with_gaps(R(500), empty), "age": R(500, seed=2)})
    y = R(500) * ~empty + 4 * empty + R(500, seed=3) / 3
    assert manifit.compare(X, y, models=[name]).trials[0].score > 0.9


def test_pieces_span_the_broken_lines_through_the_quantiles():
    x = np.exp(R(201))
    knots = np.quantile(x, [0, 0.25, 0.5, 0.75, 1])
    X = pl.DataFrame({"x": x, "flag": np.arange(201) % 2})
    features = TableEncoder(pieces=4).fit_transform(X)
    assert features.shape == (201, 6)
    design, line = np.c_[np.ones(201), features[:, 2:]], np.interp(x, knots, [3, -1, 4, 1, 5])
    np.testing.assert_allclose(design @ np.linalg.lstsq(design, line)[0], line, atol=1e-9)
    with pytest.raises(InputError, match="pieces would fill in sparse data"):
        TableEncoder(pieces=4).fit(sparse.eye_array(9))


def test_float32_keeps_the_digits_of_a_large_offset():
    X = pl.DataFrame({"time": 1e12 + R(50)})
    found = TableEncoder(float32=True, pieces=4).fit_transform(X)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, TableEncoder(pieces=4).fit_transform(X), atol=1e-6)
