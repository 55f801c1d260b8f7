"""A table model gives one answer, however it is asked, saved or fitted again."""

import io
import json
import pickle

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import base, metrics, model_selection

import manifit
from tests.commands import run
from tests.model.tables import FEATURES, people
from tests.oracles import R

ROWS, NEW = people(), people(120, seed=1)[6:]
UNUSED = ["email", "household", "risk"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    NEW.to_csv("new.csv", index=False)


@pytest.fixture(scope="module")
def churn():
    options = {"ignore": UNUSED, "threshold": {"churn": 0.2}, "metric": "accuracy"}
    return manifit.compare(ROWS, "status", models=["logistic"], test=NEW, **options)


def test_the_threshold_decides_everywhere(churn):
    manifit.save(churn.model, "model")
    model = manifit.load("model")
    expected = np.where(model.predict_proba(NEW)[:, 0] >= 0.2, "churn", "stay")
    assert (expected != model[-1].predict(model[0].transform(NEW))).any()
    printed = pd.read_csv(io.StringIO(run("predict model new.csv").stdout))
    for found in (model.predict(NEW), model.predict("new.csv"), printed["prediction"]):
        assert_array_equal(found, expected)
    assert_array_equal(manifit.predict("model", NEW)["prediction"], expected)
    accuracy = metrics.accuracy_score(NEW["status"], expected)
    assert model.score(NEW) == model.score(NEW[FEATURES], NEW["status"]) == accuracy
    assert churn.test_score == accuracy


def test_the_held_out_predictions_follow_the_threshold_and_the_leaderboard_says_so(churn):
    flagged, truth = churn.predictions.to_numpy() == "churn", ROWS["status"].to_numpy() == "churn"
    assert churn.threshold.recall == metrics.recall_score(truth, flagged)
    (line,) = (own for own in churn.findings if "leaderboard ranks by" in own)
    assert f"{np.mean(flagged == truth):.4f}" in line  # The five folds are of one size.
    assert "leaderboard ranks by" in churn.report().html


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("status", {"models": ["linear-svm"]}),
        ("status", {"models": ["logistic"], "penalty": "none", "groups": "household"}),
        ("status", {"models": ["kernel"], "threshold": 0.4}),
        ("risk", {"models": ["ridge", "trees", "blend"], "types": {"age": "number"}}),
        ("risk", {"models": ["lasso"], "time": "joined", "degree": 2, "random_state": 3}),
    ],
)
def test_the_reports_code_and_a_clone_fit_the_same_model(target, options):
    ignore = [name for name in (*UNUSED, "status") if name not in (target, options.get("groups"))]
    found, rebuilt = manifit.compare("rows.csv", target, ignore=ignore, missing="-1", **options), {}
    exec(found.code, rebuilt)
    expected = manifit.predict(found.model, NEW, interval=0.8)
    pd.testing.assert_frame_equal(manifit.predict(rebuilt["model"], NEW, interval=0.8), expected)
    clone = base.clone(found.model).fit(ROWS)
    pd.testing.assert_frame_equal(manifit.predict(clone, NEW), manifit.predict(found.model, NEW))
    if "groups" in options:
        summaries = [str(own[-1].summary()) for own in (found.model, rebuilt["model"], clone)]
        assert len({*summaries}) == 1
        assert "household" in summaries[0]


def test_the_code_names_what_was_in_memory_as_variables():
    X, y, groups = ROWS[FEATURES], ROWS["risk"], ROWS["household"]
    found = manifit.compare(X, y, groups=groups, models=["ridge", "linear"])
    variables = {"X": X, "y": y, "groups": groups}
    exec(found.code, variables)
    assert_array_equal(variables["model"].predict(NEW), found.model.predict(NEW))


def test_the_code_keeps_the_reading_arguments_of_data_in_memory():
    found, variables = (
        manifit.compare(ROWS, "risk", drop=["age", "status"], models="ridge"),
        {"X": ROWS},
    )
    exec(found.code, variables)
    assert_array_equal(variables["model"].predict(NEW), found.model.predict(NEW))


def test_a_target_or_groups_taken_from_the_frame_are_no_features():
    rows = ROWS[[*FEATURES, "household", "risk"]].rename(columns={"age": 0})
    model = manifit.compare(rows, rows["risk"], groups=rows["household"], models="ridge").model
    assert ([*model.schema_.columns], model.groups) == (
        ["salary", "0", "town", "joined"],
        "household",
    )
    assert manifit.compare(rows, 0, models="ridge").model.target == "0"


def test_a_record_may_be_a_row_of_pandas_and_a_written_table_keeps_the_index(churn):
    record, expected = NEW.iloc[0].to_dict(), churn.model.predict_proba(NEW[:1])
    assert_allclose(churn.model.predict_proba(NEW.iloc[0]), expected)
    unknown = (churn.model.predict_proba(record | {"age": own}) for own in (pd.NA, None))
    assert_array_equal(*unknown)
    manifit.predict(churn.model, NEW, output="out.csv")
    assert pd.read_csv("out.csv", index_col=0).index.equals(NEW.index)


def test_results_come_in_the_callers_kind_of_frame(churn):
    expected, plain = churn.model.predict(NEW), NEW[FEATURES].reset_index(drop=True)
    in_pandas = manifit.predict(churn.model, NEW)
    assert in_pandas.index.equals(NEW.index)
    assert_array_equal(NEW.join(in_pandas)["prediction"], expected)
    for rows, kind in [
        (pl.from_pandas(plain), pl.DataFrame),
        (pa.Table.from_pandas(plain), pa.Table),
        (plain.to_dict("list"), pl.DataFrame),
        (plain.to_dict("records"), pl.DataFrame),
        (manifit.read_table("new.csv"), pl.DataFrame),
    ]:
        found = manifit.predict(churn.model, rows)
        assert type(found) is kind
        assert_array_equal(found["prediction"], expected)
    for at in range(5):
        record = plain.iloc[at].to_dict()
        assert manifit.predict(churn.model, record)["prediction"].to_list() == [expected[at]]


def test_a_missing_column_is_named_unless_it_is_allowed(churn):
    with pytest.raises(manifit.InputError, match='needs: "age"'):
        churn.model.predict(NEW.drop(columns="age"))
    with pytest.warns(UserWarning, match="lacks 1 of the model's 4 columns"):
        found = manifit.predict(churn.model, NEW.drop(columns="age"), allow_missing=True)
    with pytest.warns(UserWarning, match='"age" is empty'):
        emptied = manifit.predict(churn.model, NEW.assign(age=np.nan))
    pd.testing.assert_frame_equal(found, emptied)


@pytest.mark.parametrize(
    ("flags", "separator", "encoding", "has_header"),
    [
        ("--encoding cp1250", ",", "cp1250", True),
        ("--no-header --separator |", "|", "utf-8", False),
    ],
)
def test_new_rows_are_read_as_the_training_rows_were(flags, separator, encoding, has_header):
    towns = pd.DataFrame({"town": ["Łódź", "Győr, Nyugat"] * 30, "y": [10, 90] * 30})
    towns["y"] += np.linspace(-0.1, 0.1, 60)
    towns.to_csv("towns.csv", sep=separator, encoding=encoding, header=has_header, index=False)
    target = "y" if has_header else "column_2"
    run(f"fit towns.csv --target {target} --model linear --save m {flags}")
    printed = pd.read_csv(io.StringIO(run("predict m towns.csv").stdout))["prediction"]
    for found in (printed, manifit.load("m").predict("towns.csv")):
        assert_allclose(found, [10, 90] * 30, atol=0.1)


def test_genes_are_matched_by_name_and_counts_are_normalised_as_in_training():
    rng, kinds = np.random.default_rng(0), np.array(["B", "T"] * 60)
    rates = np.where(kinds[:, None] == "B", np.arange(1, 13), np.arange(12, 0, -1))
    counts = rng.poisson(rates * rng.uniform(1, 9, (120, 1))).astype(np.float32)
    cells = anndata.AnnData(counts)
    cells.var_names, cells.obs["kind"] = [f"gene{at}" for at in range(12)], kinds
    model = manifit.compare(cells, "kind", normalize=True, models=["logistic"]).model
    mapped, estimator = manifit.map_table(cells, "pca", normalize=True), manifit.PCA(2).fit(cells)
    reordered = cells[:, ::-1].copy()
    assert_array_equal(model.predict(reordered), kinds)
    assert_allclose(model.predict_proba(reordered), model.predict_proba(cells), atol=1e-6)
    assert_allclose(mapped.transform(reordered), mapped.points, atol=1e-4)
    assert_allclose(estimator.transform(reordered), estimator.transform(counts), atol=1e-4)
    with_more = reordered.to_df().assign(total=counts.sum(axis=1), donor="Ann")
    assert_allclose(mapped.transform(with_more), mapped.points, atol=1e-4)
    assert manifit.predict(model, reordered).index.equals(cells.obs.index)


def test_it_is_a_scikit_learn_estimator():
    model, X, y = manifit.TableModel(manifit.Ridge()), ROWS[FEATURES], ROWS["risk"]
    folds = model_selection.KFold(3, shuffle=True, random_state=0)
    search = model_selection.GridSearchCV(model, {"estimator__alpha": [1, 1e5]}, cv=folds).fit(X, y)
    assert search.best_params_ == {"estimator__alpha": 1}
    fitted = pickle.loads(pickle.dumps(search.best_estimator_))
    assert fitted.score(NEW, "risk") == metrics.r2_score(NEW["risk"], fitted.predict(NEW)) > 0.4
    assert (base.is_regressor(fitted), hasattr(fitted, "predict_proba")) == (True, False)
    assert fitted.feature_names_in_.tolist() == FEATURES
    assert (len(fitted), fitted.named_steps.model) == (2, fitted[-1])


def test_the_default_is_trees_of_the_task_that_the_target_suggests():
    model = manifit.TableModel(target="status", features=FEATURES).fit("rows.csv")
    assert isinstance(model.estimator_, manifit.BoostedTreesClassifier)
    assert metrics.roc_auc_score(NEW["status"], model.predict_proba(NEW)[:, 1]) > 0.8


def test_describe_is_what_show_prints(churn):
    manifit.save(churn.model, "model")
    printed, text = run("show model").stdout, str(manifit.describe(churn.model))
    assert printed == text.replace("penalty=None", "--penalty none") + "\n"
    interface = manifit.describe("model").interface
    assert json.loads(run("show model --json").stdout) == interface
    assert [own["name"] for own in interface["inputs"]] == FEATURES
    assert (interface["target"], interface["threshold"]) == ("status", 0.2)


def test_classes_that_are_digits_as_text_stay_so_in_a_clone():
    X, y = R(100, 2), np.where(R(100, 2)[:, 0] > 0.7, "1", "0")
    model = manifit.compare(X, y, models=["logistic"]).model
    again = base.clone(model).fit(X, y)
    assert model.classes_.tolist() == again.classes_.tolist() == ["0", "1"]
    assert again.predict(X).tolist() == model.predict(X).tolist()
