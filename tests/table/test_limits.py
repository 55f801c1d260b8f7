"""Clipping the numbers that lie well beyond their column's tail."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import manifit
from manifit import TableEncoder
from tests.oracles import R

pytestmark = pytest.mark.filterwarnings("ignore:new data lies far")


@pytest.mark.parametrize("seed", range(5))
def test_a_typing_error_is_clipped_and_ordinary_tails_are_not(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(6, 1, 2000), rng.uniform(size=2000), rng.exponential(size=2000)]
    X = np.c_[X, np.arange(2000) < 3]  # A rare mark is no error.
    typed = np.r_[[[58.9, -40, 1, 0]], X]
    found = TableEncoder(scale="none", clip=True).fit_transform(typed)
    np.testing.assert_array_equal(found[1:], X)
    assert 9 < found[0, 0] < 12
    assert -0.4 < found[0, 1] < -0.2
    assert typed[0, 0] == 58.9


def test_later_dates_are_spared_and_a_model_file_keeps_the_limits(tmp_path):
    days = [date(2020, 1, 1) + timedelta(at) for at in range(600)]
    frame = pl.DataFrame({"x": np.arange(600.0), "day": days})
    manifit.save(TableEncoder(scale="none", clip=True).fit(frame[:200]), tmp_path / "encoder")
    last = manifit.load(tmp_path / "encoder").transform(frame[-1:])
    plain = TableEncoder(scale="none").fit(frame[:200]).transform(frame[-1:])
    assert 240 < last[0, 0] < 260
    np.testing.assert_array_equal(last[:, 1:], plain[:, 1:])


@pytest.mark.parametrize("name", ["kernel", "mlp"])
def test_a_wild_cell_gets_no_wild_answer(name):
    X = R(400, 2)
    model = manifit.compare(X, X.sum(axis=1) + R(400, seed=1) / 10, models=[name]).model
    assert abs(model.predict([[500, 0]])[0]) < 8
