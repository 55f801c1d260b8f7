"""``regress``, against statsmodels, dummy columns and brute force."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

from manifit import InputError, regress


def panel(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    person, x = rng.integers(0, 60, rows), rng.normal(size=rows)
    table = pd.DataFrame({"person": person, "x": x, "year": rng.integers(1980, 1986, rows)})
    table["town"], table["firm"] = (
        rng.choice(["Ely", "Rye", "Wye"], rows),
        rng.integers(0, 45, rows),
    )
    table["hours"], table["w"] = rng.uniform(1, 9, rows), rng.uniform(0.5, 2, rows)
    table["union"] = rng.integers(0, 2, rows)
    score = 0.4 * x + 0.3 * (table.town == "Rye") + 0.3 * rng.normal(size=60)[person]
    return table.assign(
        y=score + rng.normal(size=rows),
        hit=(rng.random(rows) < expit(score)).astype(int),
        count=rng.poisson(np.exp(score)),
        visits=rng.poisson(rng.gamma(2, np.exp(score))),
        cost=rng.gamma(3, np.exp(score)),
    )


DATA = panel()
TERMS = "x * union + town + np.log(hours)"
OUTCOMES = {
    "gaussian": "y",
    "binomial": "hit",
    "poisson": "count",
    "negative-binomial": "visits",
    "gamma": "cost",
}
PEER_FAMILIES = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
BY_PERSON = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.person}}


def peer_fit(formula, family="gaussian", data=DATA, given=None, **options):
    if family == "gaussian":
        return smf.wls(formula, data, **given or {}).fit(**options)
    if family == "negative-binomial":
        model = smf.negativebinomial(formula, data)
        return model.fit(model.fit(disp=0).params, method="newton", tol=1e-13, disp=0, **options)
    model = smf.glm(formula, data, family=PEER_FAMILIES[family], **given or {})
    return model.fit(tol=1e-13, tol_criterion="params", **options)


def assert_same(ours, peer, rtol=1e-8):
    names = [name.replace("intercept", "Intercept") for name in ours.names]
    assert_allclose(ours.coef, peer.params[names], rtol=rtol)
    assert_allclose(ours.std_err, peer.bse[names], rtol=rtol)


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({}, {}), ({"robust": "HC0"}, {"cov_type": "HC0"}), ({"cluster": "person"}, BY_PERSON)],
)
def test_every_family_is_statsmodels(family, ours, theirs):
    formula = f"{OUTCOMES[family]} ~ {TERMS}"
    found, peer = regress(formula, DATA, family=family, **ours), peer_fit(formula, family, **theirs)
    assert_same(found, peer)
    assert (found.log_likelihood, found.aic) == pytest.approx((peer.llf, peer.aic))


@pytest.mark.parametrize("kind", ["HC1", "HC2", "HC3"])
def test_weighted_least_squares_with_each_kind_of_robust_error(kind):
    found = regress(f"y ~ {TERMS}", pl.DataFrame(DATA.to_dict("list")), robust=kind, weights="w")
    peer = peer_fit(f"y ~ {TERMS}", given={"weights": DATA.w}, cov_type=kind)
    assert_same(found, peer)
    assert (found.r_squared, found.adjusted_r_squared) == pytest.approx(
        (peer.rsquared, peer.rsquared_adj)
    )


@pytest.mark.parametrize("offset", ["log(hours)", np.log(DATA.hours)])
def test_an_offset_and_weights(offset):
    found = regress("cost ~ x", DATA, family="gamma", offset=offset, weights=DATA.w)
    peer = peer_fit(
        "cost ~ x", "gamma", given={"offset": np.log(DATA.hours), "var_weights": DATA.w}
    )
    assert_same(found, peer)
    assert_allclose(found.predict(DATA, offset=offset)["prediction"], peer.fittedvalues)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    "effects", ["person", "person + year", "year + person + firm", "town:year + firm"]
)
def test_absorbed_effects_equal_their_dummy_columns(family, effects):
    data, outcome = DATA.assign(cell=DATA.town + DATA.year.astype(str)), OUTCOMES[family]
    dummies = " + ".join(f"C({name})" for name in effects.replace("town:year", "cell").split(" + "))
    found = regress(f"{outcome} ~ x * hours | {effects}", data, family=family)
    peer = peer_fit(f"{outcome} ~ x * hours + {dummies}", family, data)
    assert_same(found, peer)
    assert (found.df_residual, found.log_likelihood) == pytest.approx((peer.df_resid, peer.llf))
    assert_allclose(found.predict(data[:20])["prediction"], peer.fittedvalues[:20], rtol=1e-7)


def test_a_long_chain_of_levels_in_two_pieces():
    """Each person links one firm to the next, which is the slowest case for iterating."""
    person = np.arange(600) // 4
    data = DATA[:600].assign(person=person, firm=person + np.arange(600) % 2 + (person >= 75))
    found = regress("y ~ x | person + firm", data, weights="w")
    root, dummies = np.sqrt(data.w.to_numpy()), pd.get_dummies(data[["person", "firm"]].astype(str))
    X = np.c_[data.x, dummies.to_numpy(float)] * root[:, None]
    coef, _, rank, _ = np.linalg.lstsq(X, data.y * root)
    assert (found.coef[0], found.df_residual) == pytest.approx((coef[0], 600 - rank), rel=1e-9)


def test_effects_within_the_clusters_do_not_count_in_the_small_sample_factor():
    found = regress("y ~ x | person + year", DATA, cluster="person")
    options = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.person, "use_correction": False}}
    plain = peer_fit("y ~ x + C(person) + C(year)", **options).bse["x"]
    assert found.std_err[0] == pytest.approx(plain * np.sqrt(60 / 59 * 1499 / (1500 - 7)))
    assert "K = 7" in str(found)


def test_the_jackknife_leaves_out_each_cluster():
    found = regress("y ~ x + hours", DATA, cluster="year", robust="HC3")
    others = [
        peer_fit("y ~ x + hours", data=DATA[DATA.year != y]).params for y in range(1980, 1986)
    ]
    assert_allclose(found.std_err**2, 5 / 6 * ((np.array(others) - found.coef) ** 2).sum(axis=0))


def test_gaps_singletons_and_barren_levels_are_left_out_and_counted():
    data = DATA.assign(x=DATA.x.mask(DATA.index < 7), person=DATA.person.mask(DATA.index == 9, 99))
    data.loc[9, "count"], data.loc[data.person == 3, "count"] = 1, 0
    found = regress("count ~ x | person", data, family="poisson")
    kept = data[7:].query("person not in (3, 99)")
    assert_same(found, peer_fit("count ~ x + C(person)", "poisson", kept))
    assert (found.n_rows, found.n_left_out) == (len(kept), 1500 - len(kept))
    assert "7 rows with a missing value (7 in x)" in str(found)
    assert "1 row alone in a level" in str(found)


@pytest.mark.parametrize(
    ("terms", "options", "data"),
    [
        ("town", {"reference": {"town": "Rye"}}, DATA),
        ("C(town, Treatment('Rye'))", {}, DATA),
        ("town", {}, DATA.assign(town=pd.Categorical(DATA.town, ["Rye", "none", "Wye", "Ely"]))),
        (
            "town",
            {},
            pl.DataFrame(DATA.to_dict("list")).cast({"town": pl.Enum(["Rye", "Wye", "Ely"])}),
        ),
    ],
)
def test_a_reference_can_be_chosen_and_is_printed(terms, options, data):
    found, means = regress(f"y ~ {terms}", data, **options), DATA.groupby("town").y.mean()
    assert found.coef[0] == pytest.approx(means["Rye"])
    assert len(found.names) == 3
    assert 'Reference levels: town = "Rye"' in str(found)


@pytest.mark.parametrize("slip", ["CAFÉ", "café.", "cafe\u0301", "ｃafé"])
@pytest.mark.parametrize("formula", ["y ~ x + shop", "y ~ x | shop"])
def test_levels_that_look_alike_are_named_and_kept_apart(slip, formula):
    data = DATA.assign(shop=np.resize(["café", "bar", slip], len(DATA)))
    with pytest.warns(UserWarning, match='levels of "shop" look alike'):
        found = regress(formula, data)
    distinct = regress(formula, data.assign(shop=data.shop.replace(slip, "inn")))
    assert found["x"] == pytest.approx(distinct["x"])


def test_absorbed_and_collinear_terms_are_named_and_the_rest_stand():
    data = DATA.assign(born=1950 + DATA.person * 0.37, twice=2 * DATA.x + DATA.year)
    with pytest.warns(UserWarning, match='absorbed .*: "born"|collinear .*: "twice"') as caught:
        found = regress("y ~ born + x + twice | person + year", data)
    assert len(caught) == 2
    assert np.isnan(found.coef[[0, 2]]).all()
    assert found["x"] == pytest.approx(regress("y ~ x | person + year", data)["x"])


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative-binomial"])
def test_a_separating_term_is_named_and_the_rest_reach_their_limit(family):
    outcome = OUTCOMES[family]
    data = DATA.assign(mark=((DATA[outcome] == 0) & (DATA.hours > 8)).astype(int))
    with pytest.warns(UserWarning, match='separation: .* by "mark"'):
        found = regress(f"{outcome} ~ x + mark", data, family=family)
    limit = regress(f"{outcome} ~ x", data[data.mark == 0], family=family)
    assert np.isnan(found["mark"]["p_value"])
    assert found["x"] == pytest.approx(limit["x"], rel=1e-5)


def test_complete_separation():
    with pytest.warns(UserWarning, match='separation: .*"x"'):
        found = regress("y ~ x", {"x": range(1, 7), "y": [0, 0, 0, 1, 1, 1]}, family="binomial")
    assert np.isnan(found.coef).all()


def test_the_usual_errors_draw_warnings_where_they_fail():
    with pytest.warns(UserWarning, match="overdispersed"):
        regress("visits ~ x", DATA, family="poisson", robust=False)
    with pytest.warns(UserWarning, match="only 6 clusters"):
        regress("y ~ x", DATA, cluster=["person", "year"], robust=False)


def test_a_negative_binomial_with_no_overdispersion_is_poisson():
    found, poisson = (regress("hit ~ x", DATA, family=f) for f in ("negative binomial", "poisson"))
    assert found["x"] == pytest.approx(poisson["x"], rel=1e-5)


def test_words_and_shares_as_binomial_outcomes():
    expected = regress("hit ~ town", DATA, family="binomial")
    words = regress(
        "hit ~ town", DATA.assign(hit=np.where(DATA.hit, "Yes", "no")), family="binomial"
    )
    shares = DATA.groupby("town").hit.agg(["mean", "size"]).reset_index()
    assert_allclose(words.coef, expected.coef)
    twice = regress("mean ~ town", pd.concat([shares] * 2), family="binomial", weights="size")
    assert_allclose(twice.std_err * np.sqrt(2), expected.std_err)


def test_ratios_marginal_effects_and_joint_tests_are_statsmodels():
    found = regress("hit ~ x + union + town", DATA, family="binomial")
    peer = smf.logit("hit ~ x + union + town", DATA).fit(disp=0)
    assert found.ratios()["x"]["ci_low"] == pytest.approx(np.exp(peer.conf_int().loc["x", 0]))
    effects, margins = found.marginal_effects(), peer.get_margeff(dummy=True).summary_frame()
    for name in ("x", "union"):
        assert [effects[name]["coef"], effects[name]["std_err"]] == pytest.approx(
            margins.loc[name][:2].tolist()
        )
    change = peer.predict(DATA.assign(town="Rye")) - peer.predict(DATA.assign(town="Ely"))
    assert effects["town[Rye vs Ely]"]["coef"] == pytest.approx(change.mean())
    wald = peer.wald_test_terms(scalar=True).table.loc["town"]
    assert found.joint_tests().row(2) == pytest.approx(("town", 2, wald.statistic, wald.pvalue))
    anova = sm.stats.anova_lm(peer_fit("y ~ x + town"), typ=2).loc["town"]
    assert regress("y ~ x + town", DATA).joint_tests().row(1)[2:] == pytest.approx(
        anova[2:].tolist()
    )


def test_a_marginal_effect_goes_through_every_term():
    found = regress("y ~ log(hours) + hours:x + I(w > 1)", DATA)
    slope = found["log(hours)"]["coef"] / DATA.hours + found["hours:x"]["coef"] * DATA.x
    effects = found.marginal_effects()
    assert effects["hours"]["coef"] == pytest.approx(slope.mean(), rel=1e-6)
    assert effects.notes[-1] == 'No effect is determined for "w".'


@pytest.mark.parametrize("terms", ["x + C(person)", "x | person"])
def test_least_squares_intervals_are_statsmodels(terms):
    found = regress(f"y ~ {terms}", DATA)
    peer = peer_fit("y ~ x + C(person)").get_prediction(DATA[:9]).summary_frame(0.1)
    for kind, prefix in (("prediction", "obs"), ("confidence", "mean")):
        columns = ["mean", f"{prefix}_ci_lower", f"{prefix}_ci_upper"]
        assert_allclose(found.predict(DATA[:9], level=0.9, kind=kind), peer[columns])


@pytest.mark.parametrize("family", ["poisson", "negative-binomial", "gamma"])
def test_intervals_of_counts_and_amounts_cover_and_are_never_negative(family):
    new, outcome = panel(4000, seed=1), OUTCOMES[family]
    found = regress(f"{outcome} ~ x", DATA, family=family, robust=True).predict(new, level=0.9)
    covered = (found["lower"].to_numpy() <= new[outcome]) & (
        new[outcome] <= found["upper"].to_numpy()
    )
    assert found["lower"].min() >= 0
    assert 0.88 < covered.mean() < (0.92 if family == "gamma" else 0.98)


def test_a_new_row_with_a_gap_or_a_new_level_gets_no_prediction():
    new = {"x": [1, None, 1, 1], "town": ["Rye", "Rye", "Hove", "Rye"], "person": [1, 1, 1, 77]}
    with pytest.warns(UserWarning, match="no prediction for 3 rows"):
        found = regress("y ~ x + town | person", DATA).predict(new)
    assert found["prediction"].is_null().to_list() == [False, True, True, True]


def test_a_columns_name_is_never_run_or_misread():
    name = "{__import__('sys').exit()}"
    data = {"y": DATA.y, name: DATA.x, "Sepal.Length": DATA.hours, "scale": DATA.w}
    assert regress("y ~ .", data).names == ["intercept", name, "Sepal.Length", "scale"]
    found = regress("y ~ sqrt(Sepal.Length) + bs(scale, df=3)", data)
    assert_allclose(found.coef, regress("y ~ sqrt(hours) + bs(w, df=3)", DATA).coef)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ log(huors)", {}, 'no column "huors"; did you mean "hours"'),
        ("y ~ x", {"cluster": "persn"}, 'did you mean "person"'),
        ("y ~ x +* w", {}, r"malformed: .*\n  y ~ x \+\* w\n {8}\^\^$"),
        ("y ~ x + I(w +)", {}, r"malformed: .*\n.*\n {10}\^{6}$"),
        ("y ~ x |", {}, r"nothing follows the \|"),
        ("y ~ log(w) + x^2", {}, r"write a power as I\(x\*\*2\)"),
        ("y ~ x", {"cluster": DATA.person[::-1]}, "index of cluster"),
        ("x + w", {}, "names no outcome"),
        ("y ~ x | log(w)", {}, "a fixed effect is a column"),
        ("y ~ nope(x)", {}, "cannot be evaluated.*nope"),
        ("y ~ log(x)", {}, r'"log\(x\)", row \d+ .* not finite in \d+ rows'),
        ("y ~ x", {"family": "poisson"}, r'"y", row \d+ .* no negative'),
        ("count ~ x", {"family": "binomial"}, "from 0 to 1"),
        ("hit ~ x | person", {"family": "binomial"}, "only for the families"),
        ("town ~ x", {}, "numbers or two levels"),
        ("y ~ x", {"cluster": np.zeros(1500)}, "only one cluster"),
        ("y ~ x + empty", {}, "no rows are left .*1,500 in empty"),
        ("y ~ x | w", {}, "no rows are left .* alone in a level"),
        ("y ~ x", {"weights": "x"}, "not negative"),
        ("y ~ town", {"reference": {"town": "Rey"}}, 'did you mean "Rye"'),
        ("y ~ dirty", {}, 'row 3 .*"n/a\\?" is not a number'),
    ],
)
def test_bad_input_is_named(formula, options, message):
    data = DATA.assign(empty=np.nan, dirty=DATA.x.astype(str).mask(DATA.index == 3, "n/a?"))
    with pytest.raises(InputError, match=message):
        regress(formula, data, **options)


def test_a_number_may_be_a_factor_in_one_term_and_a_number_in_another():
    formula = "y ~ C(year) + x:year + hours:I(year - 1980)"
    found = regress(formula, DATA)
    assert_same(found, peer := peer_fit(formula), rtol=1e-6)
    assert_allclose(found.predict(DATA[:5])["prediction"], peer.fittedvalues[:5])
    assert 'year = "1983"' in str(regress(formula, DATA, reference={"year": 1983}))


def test_a_term_that_reads_other_rows_gives_no_effects_or_predictions():
    found = regress("y ~ I(x - x.mean())", DATA)
    for ask in (found.marginal_effects, lambda: found.predict({"x": [1]})):
        with pytest.raises(InputError, match="depends on the other rows"):
            ask()
    effect = regress("y ~ center(x) * union", DATA).marginal_effects()["x"]
    assert effect == pytest.approx(regress("y ~ x * union", DATA).marginal_effects()["x"])


@pytest.mark.filterwarnings("ignore:these terms|no prediction")
def test_what_the_data_does_not_determine_gets_no_number():
    holed = DATA[(DATA.town != "Rye") | (DATA.union == 0)]
    found = regress("y ~ x + town * union", holed)
    new = {"x": [0, 0], "town": ["Rye", "Rye"], "union": [0, 1]}
    assert found.predict(new)["prediction"].is_null().to_list() == [False, True]
    assert found.marginal_effects().names == ["x", "town[Wye vs Ely]"]
    aged = DATA.assign(age=DATA.year - DATA.person)
    assert regress("y ~ x + age + C(year) | person", aged).marginal_effects().names == ["x"]
    apart = regress("y ~ x | person + firm", DATA[(DATA.person < 30) == (DATA.firm < 20)])
    new = {"x": [0, 0], "person": [1, 1], "firm": [1, 40]}
    assert apart.predict(new)["prediction"].is_null().to_list() == [False, True]


@pytest.mark.parametrize(
    ("formula", "message"),
    [("y ~ x + I(person == 3)", "rest on one cluster"), ("y ~ x + kind", "only one level")],
)
def test_a_term_with_too_little_behind_it_is_named(formula, message):
    with pytest.warns(UserWarning, match=message):
        regress(formula, DATA.assign(kind="only"), cluster="person")


def test_no_term_has_a_limit_when_every_row_is_separated():
    data = DATA.assign(mark=(DATA.hit == 0) * np.exp(4 * DATA.x))
    with pytest.warns(UserWarning, match="separation"):
        assert np.isnan(regress("hit ~ x + hours + mark", data, family="binomial").coef).all()


def test_all_of_a_factors_levels_count_as_an_intercept():
    assert regress("y ~ 0 + town", DATA).r_squared == pytest.approx(peer_fit("y ~ town").rsquared)
