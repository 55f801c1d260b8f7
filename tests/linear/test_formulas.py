"""A formula means what it says, whatever its columns are called, at the fit and after."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from manifit import InputError, read_table, regress
from manifit._linear.regression.terms import Terms
from tests.linear.test_regress import panel, peer_fit

DATA = panel(300)
NAMES = [
    ("Sepal.Length", "pop.total", "pop.t"),
    ("0", "1", "2"),
    ("y y", "fee (%)", "fee ($)"),
    ("class", "yield", "lambda"),
    ("log", "scale", "np"),
    ("I", "C", "df"),
    ("it's", 'a "b', "a:b|c~d"),
    ("Intercept", "µ", "μ"),
    ("log(a)", "a", "a\\"),
]


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize(
    "formula",
    ["log({0}) ~ .", "scale({0}) ~ .", "{0} ~ scale({1}) * scale({2}) + I({1} / np.sqrt({2}))"],
)
def test_names_never_change_a_fit(names, formula):
    plain = DATA[["cost", "hours", "w"]]
    data, expected = plain.set_axis(names, axis=1), regress(formula.format(*plain), plain)
    found = regress(formula.format(*(f"`{name}`" for name in names)), data)
    assert_allclose(found.coef, expected.coef, atol=1e-12)
    assert_allclose(found.predict(data[:3]), expected.predict(plain[:3]))
    assert found.marginal_effects().names == [*names[1:]]
    assert "_x" not in str(found)


def test_names_need_no_backticks_for_dots_keywords_or_functions():
    names = {"cost": "Sepal.Length", "hours": "pop.total", "w": "pop.t", "x": "yield", "y": "df"}
    formula = (
        "log(Sepal.Length) ~ I(pop.total / pop.t) + bs(yield, df=3) + I(df.abs()) + Q('pop.t')"
    )
    found = regress(formula, DATA.rename(columns=names))
    expected = regress("log(cost) ~ I(hours / w) + bs(x, df=3) + abs(y) + w", DATA)
    assert_allclose(found.coef, expected.coef)
    assert found.names[1:3] == ["I(`pop.total` / `pop.t`)", "bs(`yield`, df=3)[1]"]


def test_a_dot_leaves_out_the_outcomes_columns_and_the_fixed_effects():
    assert regress("I(y / w) ~ . - hours | town", DATA[["y", "w", "x", "hours", "town"]]).names == [
        "x"
    ]


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("exp10(w)", 10**DATA.w),
        ("exp2(w)", 2**DATA.w),
        ("log(hours, 2)", np.log2(DATA.hours)),
        ("log(hours, w + 1)", np.log(DATA.hours) / np.log(DATA.w + 1)),
        ("I(1 * (x > 0) + (w > 1))", 1 * (DATA.x > 0) + (DATA.w > 1)),
    ],
)
def test_a_function_means_what_it_says(term, values):
    assert_allclose(regress(f"y ~ {term}", DATA).coef[::-1], np.polyfit(values, DATA.y, 1))


@pytest.mark.parametrize(
    "term",
    [
        "I(x > x.median())",
        "I(x >= x.quantile(0.98))",
        "C(x > x.mean())",
        "I(x / x.max())",
        "I(x.clip(upper=x.quantile(0.99)))",
        "I(x.rank()):town",
        "I(town == town.mode()[0])",
    ],
)
def test_a_term_of_other_rows_never_predicts(term):
    for seed in range(5):
        with pytest.raises(InputError, match="depends on the other rows"):
            regress(f"y ~ {term}", panel(100, seed)).predict(DATA)


def test_an_offset_does_not_depend_on_the_other_new_rows():
    found = regress("y ~ x", DATA, offset="center(w)")
    assert_allclose(found.predict(DATA[:2]), found.predict(DATA)[:2])
    with pytest.raises(InputError, match="depends on the other rows"):
        regress("y ~ x", DATA, offset="w / w.sum()").predict(DATA)


@pytest.mark.parametrize(
    "term", ["C(hours // 3)", "C(hours // 3, Sum):x", "I((hours // 3).astype('str'))"]
)
def test_a_new_level_of_a_computed_factor_gets_no_prediction(term):
    found = regress(f"y ~ {term}", DATA)
    with pytest.warns(UserWarning, match="no prediction for 1 row"):
        new = found.predict({"hours": [DATA.hours[0], 50], "x": [DATA.x[0], 1]})["prediction"]
    assert new.to_list() == [pytest.approx(found.predict(DATA)["prediction"][0]), None]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("C(town, levels=['Rye', 'Ely'])", 'lack "Wye"'),
        ("C(np.floor(log(x)))", r"no level in \d+ rows"),
        ("I((x > 0) + (w > 1))", r"in \(x > 0\) \+ \(w > 1\), NumPy"),
        ("Sepal.Lenght", 'no column "Sepal.Lenght"'),
        ("x w", "between `x` and `w`"),
    ],
)
def test_what_would_be_misread_is_refused(terms, message):
    with pytest.raises(InputError, match=message):
        regress(f"y ~ {terms}", DATA)


@pytest.mark.parametrize("terms", ["C(dose)", "1 | dose"])
@pytest.mark.parametrize("given", [[1.0], [1], ["1"], np.float32([0.1]), [0.1, 2]])
def test_a_level_matches_however_its_number_is_stored(terms, given):
    data = DATA.assign(dose=np.resize([0.1, 1, 2], 300))
    means = data.groupby("dose").y.mean()[np.round(np.array(given, float), 3)]
    assert_allclose(regress(f"y ~ {terms}", data).predict({"dose": given})["prediction"], means)


@pytest.mark.parametrize(
    ("factor", "reference", "base"),
    [("C(period)", {"period": -1}, -1), ("C(period, Treatment(1))", {}, 1), ("C(period)", {}, -3)],
)
@pytest.mark.parametrize("effects", ["| unit + period", "+ C(unit) + C(year)"])
def test_an_event_study_is_measured_from_its_reference(factor, reference, base, effects):
    unit, period = np.divmod(np.arange(300), 6)
    data = DATA.assign(unit=unit, period=period - 3, year=period, treated=unit % 2)
    found = regress(f"y ~ {factor}:treated {effects}", data, reference=reference)
    gaps = data.groupby(["period", "treated"]).y.mean().unstack().diff(axis=1)[1]
    for at in gaps.index.drop(base):
        assert found[f"{factor}[{at}]:treated"]["coef"] == pytest.approx(gaps[at] - gaps[base])
    assert f'period = "{base}"' in str(found)


@pytest.mark.parametrize(
    "form",
    [
        lambda days: days,
        lambda days: days.dt.date,
        lambda days: days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda days: days.dt.strftime("%Y-%m-%d"),
        lambda days: days.dt.strftime("%m/%d/%Y"),
    ],
)
def test_a_date_has_a_slope_for_each_day(form, tmp_path):
    days = pd.Timestamp("2024-01-02") + pd.to_timedelta(DATA.person - DATA.person[0], "D")
    data, line = DATA.assign(day=form(days)), np.polyfit(DATA.person, DATA.y, 1)
    data.to_csv(tmp_path / "data.csv")
    for source in (data, read_table(tmp_path / "data.csv")):
        found = regress("y ~ day", source)
        assert found.marginal_effects()["day"]["coef"] == pytest.approx(line[0])
        assert found.predict(data[:1])[0, 0] == pytest.approx(np.polyval(line, DATA.person[0]))
    assert len(regress("y ~ C(day)", data).names) == DATA.person.nunique()


def test_a_date_may_be_compared_with_text_and_a_doubtful_one_is_refused():
    data = pl.DataFrame({"y": DATA.y, "day": np.resize(["2024-01-02", "2024-01-03"], 300)})
    found = regress("y ~ I(day == '2024-01-03')", data.with_columns(pl.col("day").str.to_date()))
    assert found.coef[0] == pytest.approx(DATA.y[::2].mean())
    with pytest.raises(InputError, match="not plainly one date"):
        regress("y ~ day", DATA.assign(day=np.resize(["01/02/2024", "01/03/2024"], 300)))


def test_a_fit_to_timestamps_stops_at_their_rounding():
    far = regress("hit ~ year * town", DATA.assign(year=DATA.year + 1.7e9), family="binomial")
    assert far["year"]["coef"] == pytest.approx(
        peer_fit("hit ~ year * town", "binomial", DATA.assign(year=DATA.year - 1980)).params[
            "year"
        ],
        rel=1e-4,
    )


def test_a_marginal_effect_goes_through_the_offset():
    found = regress("count ~ hours + x", DATA, family="poisson", offset="log(hours)")
    peer = peer_fit("count ~ hours + x", "poisson", DATA, {"offset": np.log(DATA.hours)})
    slopes = peer.mu * (peer.params["hours"] + 1 / DATA.hours)
    assert found.marginal_effects()["hours"]["coef"] == pytest.approx(slopes.mean(), rel=1e-6)


@pytest.mark.parametrize("origin", [2_460_000, 20_240_000, 1.7e9, 1e11])
def test_a_marginal_effect_does_not_depend_on_a_columns_origin(origin):
    near, far = (
        regress("hit ~ day * town", DATA.assign(day=DATA.year + shift), family="binomial")
        for shift in (-1980, origin)
    )
    for field in ("coef", "std_err"):
        assert_allclose(*(getattr(fit.marginal_effects(), field) for fit in (near, far)), rtol=2e-4)


def test_a_column_that_its_origin_makes_constant_has_no_marginal_effect():
    with warnings.catch_warnings(action="ignore"):
        found = regress("hit ~ x + day", DATA.assign(day=DATA.year + 1.7e15), family="binomial")
        assert found.marginal_effects().names == ["x"]


@pytest.mark.parametrize(
    "terms", ["town * x + hours", "C(town, Sum) * C(union) + town:x", "x + I(town == 'Rye'):w"]
)
def test_a_levels_effect_is_the_mean_change_in_the_prediction(terms):
    found = regress(f"hit ~ {terms}", DATA, family="binomial")
    means = [found.predict(DATA.assign(town=town))["prediction"].mean() for town in ("Ely", "Rye")]
    assert found.marginal_effects()["town[Rye vs Ely]"]["coef"] == pytest.approx(np.diff(means)[0])


def test_the_matrix_is_not_rebuilt_for_each_level(monkeypatch):
    found, built, matrix = regress("y ~ C(firm) * x", panel()), [], Terms.matrix
    monkeypatch.setattr(Terms, "matrix", lambda *given: built.append(1) or matrix(*given))
    assert len(found.marginal_effects().names) == 45
    assert len(built) <= 5
