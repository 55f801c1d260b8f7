"""The short path for a few records. Its plain twin is the long path, which a ``Table`` takes."""

import gc
import pickle
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from copy import copy, deepcopy
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.preprocessing import FunctionTransformer

import manifit
from manifit import InputError, Ridge, TableEncoder, TableModel
from manifit._model.records import path
from manifit._model.records.cells import LevelReader, NoShortPathError, ValueReader
from manifit._runtime.warning import recording, silenced
from manifit._table.encode.base import EncoderSettings
from manifit._table.encode.by_column import ENCODERS
from manifit._table.in_memory import table_of
from manifit._table.read.options import Options
from manifit._table.read.sources import as_table
from manifit._table.text import levels
from tests.store.command_cases import new_rows_of

TYPES = {"zip": "code", "floor": "category"}
TOKYO = timezone(timedelta(hours=9))
ODD = {
    "number": [
        *("12", "-3.50", " 7 ", "1e2", "NA", "", "many", "1,5", "٣", "12:30", "inf", "1_0"),
        *(3, True, np.float32(0.1), np.int64(4), Decimal("2.5"), 1e9, -np.inf, 10**30, 10**400),
        *(-999, "-999", "-999.0", time(1, 2), timedelta(seconds=3), date(2020, 1, 1)),
    ],
    "boolean": ["YES", " no ", "t", "maybe", "n/a", "1.0", True, False, 0, 1, 2, 1.0, np.True_],
    "category": [
        *("ELY", " ely ", "Ely\t", "Ｅｌｙ", "Zürich", "Oslo", "new  town", "", " ", "NA", "-999"),
        *("(other)", "(empty)", "2134", "02134", "2134.0", "002", "2.50", "0", "x" * 2000),
        *(2, 2.0, 2.5, -0.0, 2134, 77, True, 1e20, np.int64(3), np.float32(2.5), np.str_("Rye")),
    ],
    "date": [
        *("2021-03-06", "2021-03-06 23:30", "2021-03-06T01:02:03.5", "2021-03-06T23:00:00Z"),
        *("2021-03-06T01:00:00+09:00", "2021-03-05T22:00-03:30", "2021-03-14 02:30", "20210306"),
        *("2021-11-07 01:30", "2021-02-30", "25/03/2021", "01/02/2021", "6 March 2021", "soon", ""),
        *(date(2021, 3, 6), datetime(2021, 3, 6, 5), datetime(2021, 3, 6, 5, tzinfo=UTC), 20210306),
        *(datetime(2021, 3, 6, 5, tzinfo=zone) for zone in (TOKYO, ZoneInfo("Asia/Tokyo"))),
        *(pd.Timestamp("2021-03-06 01:02:03.000004"), np.datetime64("2021-03-06"), pd.NaT),
        *("1066-10-14", "3/25/2021 10:30", "1.2.2021", "1-2-2021 9:05", "31/02/2021", "1/2/21"),
    ],
}
ODD["code"] = ODD["category"]
MISSING = [None, np.nan, pd.NA]


def shop(rows=240, seed=0):
    """Return a table with each kind of column and of category, and a target for each task."""
    rng = np.random.default_rng(seed)
    size, age = rng.lognormal(3, 0.5, rows), rng.integers(0, 60, rows)
    town = rng.choice(["Ely", "Rye", "New Town", "Zürich"], rows)
    branch, is_open = rng.integers(0, 12, rows), rng.random(rows) < 0.5
    sold = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 1e8, rows), "s")
    signal = np.log(size) - 3 + np.sin(age / 9) + (town == "Ely") + branch % 3 / 2 - is_open
    signal += 0.5 * (sold.day_of_week > 4) + 0.3 * rng.normal(size=rows)
    columns = {
        "size": np.where(rng.random(rows) < 0.1, np.nan, size),
        "age": age,
        "doors": rng.integers(1, 3, rows),
        "open": np.where(is_open, "yes", "no"),
        "town": town,
        "side": rng.choice(["left", "right"], rows),
        "branch": [f"b{own}" for own in branch],
        "agent": [None if own == 2 else f"a{own}" for own in rng.zipf(1.6, rows)],
        "zip": rng.choice(["02134", "10001", "7"], rows),
        "floor": rng.integers(1, 4, rows),
        "sold": sold,
        "years": rng.uniform(0.5, 2, rows),
    }
    targets = {
        "price": np.exp(signal / 2),
        "claims": rng.poisson(np.exp(signal / 2) * columns["years"]),
        "late": np.where(signal > 1.3, "late", "on time"),
        "grade": np.digitize(signal, [0, 1]),
    }
    targets["rare"] = np.where(np.arange(rows) < 3, 3, targets["grade"])
    return pd.DataFrame(columns), targets


NUMBER_MODELS = ["linear", "ridge", "lasso", "elastic-net", "huber", "quantile", "gamma"]
ANY_TASK = ["trees", "kernel", "mlp", "linear-svm", "svm"]
CASES = {
    **{name: ("price", [name], {}) for name in NUMBER_MODELS + ANY_TASK},
    **{f"{name}, two": ("late", [name], {}) for name in ["logistic", "perceptron", *ANY_TASK]},
    **{f"{name}, three": ("grade", [name], {}) for name in ["linear-svm", "mlp"]},
    "rare class": ("rare", ["kernel"], {"task": "classification"}),
    "products": ("price", ["ridge"], {"degree": 2}),
    "own missing": ("price", ["ridge"], {"missing": ["-999", "Oslo"]}),
    "exposure": ("claims", ["poisson"], {"exposure": "years"}),
    "quantile of trees": ("price", ["trees"], {"quantile": 0.8, "monotonic": {"age": 1}}),
    "blend of rates": ("claims", ["blend"], {"exposure": "years"}),
    "blend of logarithms": ("price", ["blend"], {"metric": "rmsle"}),
    "blend with costs": ("grade", ["blend"], {"costs": {0: 5, 1: 1, 2: 2}}),
}


@cache
def fitted(case):
    (target, models, options), (X, targets) = CASES[case], shop()
    with silenced():
        table = X.assign(**{target: targets[target]})
        found = manifit.compare(table, target, models=models, types=TYPES, **options)
    return found.model


def outcome(call, X):
    """Return the result or the error's message, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call(X())
        except InputError as error:
            result = str(error)
    return result, [str(warning.message) for warning in caught]


def assert_as_a_table(call, X):
    found, warned = outcome(call, lambda: X)
    expected, expected_warnings = outcome(call, lambda: table_of([X] if type(X) is dict else X))
    # A table cannot lack a key in only some of its rows.
    assert [own for own in warned if "some records lack" not in own] == expected_warnings, X
    if isinstance(expected, pl.DataFrame):
        assert_frame_equal(found, expected, abs_tol=1e-5)
    elif isinstance(expected, str) or isinstance(found, str):
        assert str(found) == str(expected), X
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        is_float = expected.dtype.kind == "f"
        assert np.allclose(found, expected, 1e-5, 1e-5) if is_float else all(found == expected), X


def is_short(model, X):
    with silenced():
        return path.short_answers(model, X) is not None


def disturbed(record, kinds, rng):
    """Return the record with an odd cell, a missing value, and sometimes other keys."""
    odd, empty = rng.choice([*kinds], 2)
    cells = ODD.get(kinds[odd], MISSING)
    record = record | {
        str(empty): MISSING[rng.integers(3)],
        str(odd): cells[rng.integers(len(cells))],
    }
    if (draw := rng.random()) < 0.05:
        record[odd.upper()] = record.pop(odd)
    elif draw < 0.1:
        del record[odd]
    return record | {"id": 7, "more": {"tags": ["a"]}} if draw > 0.8 else record


def assert_alike(model, records, rng, trials):
    methods = [model.predict, getattr(model, "predict_proba", model.predict)]
    methods.append(partial(manifit.predict, model))
    for trial in range(trials):
        first, second, third = (records[at] for at in rng.integers(len(records), size=3))
        odd = disturbed(first, model.schema_.columns, rng)
        assert_as_a_table(methods[trial % 3], odd if trial % 4 else [second, odd, third])


@pytest.mark.parametrize("case", CASES)
def test_answers_are_those_of_a_table(case):
    model, records = fitted(case), shop(40, seed=1)[0].to_dict("records")
    records = [own for own in records if own["size"] < 80 or np.isnan(own["size"])]
    unseen = dict.fromkeys(["town", "side", "branch", "agent"], "unheard of")
    records[0] |= unseen
    records[1] |= {"doors": None, "open": None, "sold": None, "age": None, "town": None}
    records[2] |= {"town": "ELY", "branch": "b99"}
    assert case.startswith("blend") == hasattr(model[-1], "estimators_")
    assert is_short(model, records)
    assert is_short(model, records[0] | {"sold": "2021-03-06T10:00:00Z", "age": "12"})
    for X in (records, records[0]):
        assert_as_a_table(partial(manifit.predict, model), X)
    assert_as_a_table(getattr(model, "predict_proba", model.predict), records)
    assert_alike(model, records, np.random.default_rng([*case.encode()]), trials=4)


def moments(zone=None):
    found = pd.Series(pd.Timestamp("2019-01-01") + pd.to_timedelta(np.arange(50) * 1_900_001, "s"))
    return found.dt.tz_localize("UTC").dt.tz_convert(zone).tolist()


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("number", [1.5, 2]),
        ("boolean", ["yes", "no"]),
        ("date", moments()),
        ("date", [f"{own:%d/%m/%Y %H:%M}" for own in moments()]),
        ("date", [f"{own:%m/%d/%Y}" for own in moments()]),
        ("date", moments("America/New_York")),
        ("category", ["Ely", "New Town", "Zürich", "02134", "2", "2.5", None, "true"] * 3),
        ("category", ["Ely", "Rye"] * 99 + ["Diss", "Looe"]),
        ("code", ["Ely", "02134", "2.0", "77", "77.0", "True", "0"]),
    ],
)
def test_each_cell_is_read_as_its_encoder_reads_it(kind, cells):
    def column_of(cells):
        return table_of([{"x": cell} for cell in cells]).frame["x"]

    encoder = ENCODERS[kind](column_of(cells), EncoderSettings(None, False, 50))
    is_level = kind in ("category", "code")
    reader = LevelReader(encoder) if is_level else ValueReader(encoder)

    def by_reader(cell):
        if not is_level:
            return reader.values(cell, is_alone=True)
        if (level := reader.level(cell)).is_unseen:
            reader.warn_of_unseen([level])
        return -1 if np.isnan(level.code) else level.code

    for cell in [*cells[:20], *ODD[kind], *MISSING]:
        with recording(passed_on=False) as warned:
            try:
                found = by_reader(cell)
            except (NoShortPathError, OverflowError):
                continue
        with recording(passed_on=False) as expected_warnings:
            expected = (encoder.codes if is_level else encoder.encode)(column_of([cell]))[0]
        # To the last bit, since a tree may split between two neighbouring floats.
        np.testing.assert_array_equal(found, expected, repr(cell))
        assert warned == expected_warnings


def test_text_of_any_script_is_folded_as_in_a_column():
    letters = [*" 0.10-aZ´ΣςİßẞÅ①½℃ﬁＥ０٣東ｶﾞ\u0301"]
    cells = ["".join(own) for own in np.random.default_rng(0).choice(letters, (3000, 4))]
    reader = LevelReader(ENCODERS["category"](pl.Series(["b"]), EncoderSettings(None, False, 50)))
    expected = levels(pl.Series(cells)).fill_null("(empty)").to_list()
    assert [reader.level(cell).name for cell in cells] == expected


def test_cells_that_bear_on_each_other():
    model, record = fitted("ridge"), shop(1)[0].to_dict("records")[0]
    for name, cells in [
        ("sold", ["01/02/2021", "25/02/2021"]),
        ("sold", [datetime(2021, 3, 6, 5, tzinfo=TOKYO), datetime(2021, 3, 6, 5)]),
        ("age", [True, "2"]),
        ("age", ["0:30", "2"]),
        ("zip", [8, 2.5]),
        ("town", [np.nan, "Oslo", "bath", "OSLO"]),
    ]:
        assert_as_a_table(model.predict, [record | {name: cell} for cell in cells])


def test_a_frame_of_one_row_and_a_dict_of_columns():
    model, X = fitted("blend with costs"), shop(1)[0].set_axis([17]).astype({"floor": str})
    in_polars = pl.DataFrame(X.to_dict("records"))
    for row in (X, X.astype({"town": "category", "size": "float32"}), in_polars):
        assert is_short(model, row)
        assert_as_a_table(model.predict_proba, row)
    assert manifit.predict(model, X).index.tolist() == [17]
    for row in (X.assign(floor=np.float32(0.1)), X.drop(columns="age"), X[[*X, "age"]]):
        assert_as_a_table(model.predict_proba, row)
    assert model.predict(X.to_dict("list")) == model.predict(X)


def test_what_predict_is_asked_for():
    record = shop(1)[0].to_dict("records")[0]
    for asked in ({"interval": 0.9}, {"threshold": 0.01}, {"explain": 1}, {"drop": "age"}):
        assert_as_a_table(partial(manifit.predict, fitted("logistic, two"), **asked), record)
    rates = fitted("exposure")
    assert_as_a_table(partial(manifit.predict, rates, interval=0.8), record)
    for exposure in (0, 2.5, -1, np.nan, "age", [3]):
        assert_as_a_table(partial(rates.predict, exposure=exposure), record)
    assert_as_a_table(partial(fitted("ridge").predict, exposure=2), record)


@pytest.mark.parametrize(
    "file",
    sorted(Path(__file__).parents[1].glob("store/*/commands/*.manifit")),
    ids=lambda file: f"{file.parts[-3]}-{file.stem}",
)
def test_models_from_older_files(file):
    with silenced():
        model = manifit.load(file)
    if isinstance(model, TableModel) and model.schema_.kinds and file.stem != "words":
        records = as_table(new_rows_of(file), model._following(Options())).frame.to_dicts()
        assert_as_a_table(partial(manifit.predict, model), records)
        assert_alike(model, records, np.random.default_rng(0), trials=2)


@pytest.mark.parametrize("column", ["branch", "age"])
@pytest.mark.parametrize("estimator", [None, Ridge()])
def test_a_table_of_one_column(column, estimator):
    X, targets = shop(100)
    model = TableModel(estimator).fit(X[[column]], targets["price"])
    records = [{column: X[column].tolist()[0]}, {column: None}]
    assert is_short(model, records)
    assert_as_a_table(model.predict, records)


def test_parts_with_no_short_path():
    class Doubled(Ridge):
        def predict(self, X):
            return 2 * super().predict(X)

    X, y = {"a": np.arange(40.0), "b": np.arange(40.0) % 7}, np.arange(40.0)
    words = {"a": [f"a {word} day out" for word in ["fine", "wet"] * 20]}
    own = FunctionTransformer(lambda frame: frame.to_numpy())
    for model, record in [
        (TableModel(Doubled()).fit(X, y), {"a": 3, "b": 2}),
        (TableModel(Ridge(), own).fit(X, y), {"a": 3, "b": 2}),
        (TableModel(Ridge(), types={"a": "text"}).fit(words, y), {"a": "a wet day"}),
        (
            TableModel(Ridge()).fit(X | {"v": [[v, 1 - v] for v in y]}, y),
            {"a": 3, "b": 2, "v": [3, -2]},
        ),
    ]:
        assert not is_short(model, record)
        assert np.isfinite(model.predict(record)).all()
        assert_as_a_table(model.predict, record)


def test_lookups_follow_the_parts():
    X, y = pd.DataFrame({"a": np.arange(40.0), "b": ["x", "y"] * 20}), np.arange(40.0)
    model, record = TableModel(Ridge()).fit(X, y), {"a": 3, "b": "x"}
    before, pickled = model.predict(record), pickle.dumps(model)
    other = TableModel(Ridge(), TableEncoder(scale="none")).fit(X, -y)
    twin = copy(model)
    twin.encoder_, twin.estimator_ = other.encoder_, other.estimator_
    assert twin.predict(record) == other.predict(record)
    assert model.predict(record) == before
    assert b"records" not in pickled

    def edit_in_place():
        model[-1].coef_ *= 2

    for change in (
        edit_in_place,
        lambda: model[0].fit(X.assign(a=X.a * 3)),
        lambda: model[-1].fit(model[0].transform(X), y**2),
        lambda: model.fit(X.assign(a=X.a - 9), y),
    ):
        change()
        assert is_short(model, record)
        assert before != (before := model.predict(record))
        assert_as_a_table(model.predict, record)
    gone, twin = weakref.ref(twin), None
    gc.collect()
    assert gone() is None


def test_a_blend_whose_members_change():
    model, record = deepcopy(fitted("blend of rates")), shop(1)[0].to_dict("records")[0]
    before, blend = model.predict(record), model[-1]
    blend.weights_[next(iter(blend.estimators_))] += 1
    reweighted = model.predict(record)
    assert before != reweighted
    blend.estimators_.popitem()
    assert reweighted != model.predict(record)
    assert_as_a_table(model.predict, record)


def test_many_threads_at_once():
    records = shop(200, seed=2)[0].to_dict("records")
    for at, record in enumerate(records[::5]):
        record |= {"town": f"Town\t{at % 7}", "agent": f"new {at}"}

    def answer(model, record):
        with silenced():
            return model.predict_proba(record)

    expected = [answer(fitted("blend with costs"), record) for record in records]
    with ThreadPoolExecutor(8) as pool:  # The copy has prepared nothing yet.
        found = pool.map(partial(answer, copy(fitted("blend with costs"))), records)
        np.testing.assert_array_equal([*found], expected)
