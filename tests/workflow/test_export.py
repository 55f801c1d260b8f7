"""An exported file, run by ONNX Runtime, must give the answers of ``predict``."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline

import manifit
from manifit import InputError, TableEncoder, TableModel
from manifit._core.registry import MODELS, candidate
from manifit._runtime.warning import silenced
from manifit._selection.blend.encoder import BlendEncoder
from manifit._selection.log_target import LogTargetRegressor
from manifit._svm.centres.estimators import KernelClassifier, KernelRegressor
from manifit._trees.encoder import TreeEncoder
from tests.commands import run
from tests.onnx_files import differences, inputs_for, scored
from tests.store.command_cases import new_rows_of

ROOT = Path(__file__).parents[2]
FEATURES = ["area", "floors", "lift", "town", "street", "side", "garden", "sold"]


def flats(rows, seed):
    rng = np.random.default_rng(seed)
    area, street = rng.lognormal(4, 0.4, rows), rng.integers(0, 12, rows)
    town = rng.choice(["Ely", "Rye", "Little Diss"], rows)
    lift, side = rng.integers(0, 2, rows), rng.choice(["north", "south"], rows)
    hours = rng.integers(0, 24 * 1000, rows)
    signal = np.log(area) + (town == "Rye") + np.sin(street) + lift + (side == "north")
    signal += np.sin(hours * np.pi / 12) + rng.normal(0, 0.3, rows)
    table = {
        "area": np.where(rng.random(rows) < 0.1, np.nan, area),
        "floors": rng.integers(1, 9, rows),
        "lift": lift,
        "town": np.where(rng.random(rows) < 0.02, [f"farm {n}" for n in range(rows)], town),
        "street": [f"street {n}" for n in street],
        "side": side,
        "garden": rng.choice(["yes", "no", None], rows),
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(hours, "h"),
        "years": rng.integers(1, 9, rows) / 4,
        "rent": np.exp(signal / 2),
        "let": np.where(signal > 6.5, "yes", "no"),
        "grade": np.digitize(signal, [4.5, 5.5, 6.5]),
    }
    return pd.DataFrame(table).assign(claims=lambda own: rng.poisson(own.years * own.rent / 9))


@pytest.fixture(scope="module")
def train():
    return flats(240, 0)


@pytest.fixture(scope="module")
def new():
    """Rows with gaps, unseen levels, other spellings and far numbers, often several at once."""
    rows, rng = flats(400, 1), np.random.default_rng(2)
    for name, odd in [
        *((name, None) for name in FEATURES),
        *((name, "unheard of") for name in ("town", "street", "side")),
        ("town", " little   DISS "),
        ("area", 900.0),
    ]:
        rows[name] = rows[name].mask(rng.random(len(rows)) < 0.15, odd)
    rows.loc[:5, "years"] = 0
    return rows


@pytest.fixture(autouse=True)
def quiet():
    with silenced():
        yield


@pytest.fixture
def agrees(tmp_path):
    def check(model, rows, interval=None, tolerance=1e-4):
        manifit.export(model, path := tmp_path / "m.onnx", interval=interval)
        onnx.checker.check_model(path, full_check=True)
        if interval is None and getattr(model, "intervals_", None):
            interval = 0.9
        expected = manifit.predict(model, rows, interval=interval)
        error, differing = differences(found := scored(path, rows), expected)
        assert error < tolerance
        assert differing == 0
        return found

    return check


def few_trees(kind=manifit.BoostedTreesRegressor, **given):
    return kind(max_iter=40, learning_rate=0.3, n_bags=2, random_state=0, **given)


def fitted(table, target, estimator, encoder=None, features=FEATURES, **given):
    return TableModel(estimator, encoder, target=target, features=features, **given).fit(table)


TARGETS = {"regression": "rent", "classification": "grade"}
CHOICES = [(name, TARGETS[task]) for name in MODELS for task in candidate(name)]


def chosen(table, target, models):
    task = "regression" if target == "rent" else "classification"
    rows = table[[*FEATURES, target]]
    return manifit.compare(rows, target, models=models, task=task, shuffle=True).model


@pytest.mark.parametrize(("name", "target"), [*CHOICES, ("linear-svm", "let"), ("svm", "let")])
def test_every_model_that_fit_can_choose(name, target, train, new, agrees):
    found = agrees(chosen(train, target, [name]), new)
    assert [*found][-1] == ("upper" if target == "rent" else "classes")


@pytest.mark.parametrize("target", ["rent", "let"])
def test_a_blend_with_an_encoder_for_each_member(target, train, new, agrees):
    is_number = target == "rent"
    members = {
        "trees": few_trees() if is_number else few_trees(manifit.BoostedTreesClassifier),
        "kernel": (KernelRegressor if is_number else KernelClassifier)(alpha=0.1),
        "mlp": (manifit.MLPRegressor if is_number else manifit.MLPClassifier)(
            max_iter=5, random_state=0
        ),
    }
    kind = manifit.BlendRegressor if is_number else manifit.BlendClassifier
    encoders = [(["trees"], TreeEncoder()), (["kernel", "mlp"], TableEncoder(min_frequency=5))]
    blend = kind([*members.items()], weights=[3, 2, 1])
    agrees(fitted(train, target, blend, BlendEncoder(encoders)), new, interval=0.8)


@pytest.mark.parametrize(
    ("target", "estimator", "given"),
    [
        ("claims", few_trees(loss="poisson"), {"exposure": "years"}),
        ("claims", KernelRegressor(loss="poisson", alpha=0.1), {"exposure": "floors"}),
        ("rent", manifit.MLPRegressor(loss="gamma", max_iter=9, random_state=0), {}),
        ("rent", manifit.TweedieRegressor(power=0), {"metric": "mape"}),
        ("rent", LogTargetRegressor(few_trees(), shift=1.0), {}),
        ("rent", manifit.Ridge(), {"quantile": 0.9}),
        ("rent", manifit.Ridge(), {"encoder": TableEncoder(degree=3, pieces=4, clip=True)}),
        ("rent", few_trees(), {"encoder": TableEncoder()}),
        ("grade", manifit.LogisticRegression(), {"costs": {0: 5, 1: 1, 2: 1, 3: 3}}),
        ("let", manifit.LogisticRegression(), {"threshold": {"no": 0.9}}),
        ("grade", manifit.SVC(), {}),
        ("grade", manifit.LogisticRegression(), {"features": ["town"]}),
    ],
    ids=lambda own: type(own).__name__ if hasattr(own, "fit") else None,
)
def test_links_corrections_and_decisions(target, estimator, given, train, new, agrees):
    rows = new.fillna({"floors": 1}) if "exposure" in given else new
    agrees(fitted(train, target, estimator, **given), rows)


def test_trees_copy_a_row_no_more_often_than_predict_does(agrees):
    """Nine two-valued numbers and three categories are often unseen at once."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((400, 9)) < np.linspace(0.2, 0.8, 9)).add_prefix("x") * 1.0
    for name, count in {"many": 70, "some": 20, "few": 3}.items():
        table[name] = [f"level {n}" for n in rng.integers(0, count, 400)]
    y = table.iloc[:, :9] @ np.arange(9) + (table.few == "level 1") * 5 + table.some.str.len() * 4
    rows = table.mask(rng.random(table.shape) < rng.random((400, 1)))
    agrees(few_trees().fit(table, y), rows, tolerance=1e-6)
    agrees(few_trees(manifit.BoostedTreesClassifier).fit(table, y // 12), rows, tolerance=1e-6)


def test_trees_split_between_numbers_that_single_precision_merges(agrees):
    X = 1e9 + np.arange(100.0)[:, None] / 8
    agrees(few_trees().fit(X, np.arange(100) % 7), X - 1 / 16, tolerance=1e-6)


@pytest.mark.parametrize(
    "estimator",
    [
        TableModel(manifit.Ridge()),
        TableModel(few_trees()),
        manifit.BlendRegressor([("a", manifit.Ridge()), ("b", few_trees())], weights=[1, 2]),
        make_pipeline(TableEncoder(degree=2), manifit.Lasso(0.01)),
        *(manifit.SVR(kernel=kind) for kind in ("linear", "poly", "sigmoid", "laplacian")),
        manifit.NuSVC(nu=0.1, break_ties=True),
        manifit.SVC(),
        manifit.Perceptron(max_iter=5, random_state=0),
        manifit.MLPClassifier(activation="logistic", max_iter=5, random_state=0),
    ],
    ids=lambda own: type(own).__name__,
)
def test_models_of_a_matrix(estimator, agrees):
    X = np.random.default_rng(0).standard_normal((300, 4))
    is_class = estimator.__sklearn_tags__().estimator_type == "classifier"
    y = X[:, 0] + X[:, 1] ** 2
    agrees(estimator.fit(X[:150], (np.digitize(y, [0, 1]) if is_class else y)[:150]), X[150:])


def test_sparse_rows_several_targets_and_vectors(agrees):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 40)) * (rng.random((200, 40)) < 0.05)
    y, rows = X[:, :9].sum(axis=1), sparse.csr_array(X * (np.arange(40) != 3))
    for estimator in (manifit.SVR(), KernelRegressor(alpha=0.1)):
        agrees(make_pipeline(TableEncoder(drop_empty=True), estimator).fit(rows, y), X)
    assert [*agrees(manifit.Ridge().fit(X, X[:, :2]), X)] == ["prediction_1", "prediction_2"]
    table = pd.DataFrame({"v": X[:, :3].tolist(), "w": X[:, 4]})
    agrees(TableModel(manifit.Ridge()).fit(table, y), table)
    blend = manifit.BlendRegressor([("a", manifit.Ridge()), ("b", few_trees())], weights=[1, 2])
    agrees(blend.fit(table[["w"]], y), table)


def test_counts_are_normalised(tmp_path, agrees):
    counts = np.random.default_rng(0).poisson(3, (60, 9))
    np.save(tmp_path / "counts.npy", counts)
    table = manifit.read_table(tmp_path / "counts.npy", normalize=True)
    model = TableModel(manifit.LogisticRegression()).fit(table, counts[:, 0] > 3)
    assert agrees(model, counts)["prediction"].dtype == bool
    agrees(model, table.matrix)


def test_levels_in_other_spellings(agrees):
    levels = ["New York", "Zürich", "ΑΘΗΝΑ", "İzmir", "a.c (b|", "02134", "1.5", "ガス", "NA", "ﬁn"]
    table = pd.DataFrame({"place": [*levels, None] * 9, "code": ["a", "A", "b c"] * 33})
    model = fitted(
        table.assign(y=np.arange(99) % 11 + np.arange(99) % 3 * 20.5),
        "y",
        manifit.Ridge(),
        features=None,
        types={"place": "category", "code": "code"},
    )
    others = ["\tNEW\u00a0 york", "ZU\u0308RICH", "αθηνα", "İZMIR", "A.C (B|", "abc (b|", "2134.0"]
    others += [
        "1.500",
        "15",
        "ｶﾞｽ",
        "na",
        "ﬁN",
        "FIN",
        "ｎｅｗ　ＹＯＲＫ",
        "newyork",
        "  ",
        "(other)",
    ]
    codes = np.resize(["a", " A ", "B C", "b  c", "b c\n"], len(levels + others))
    agrees(model, pd.DataFrame({"place": levels + others, "code": codes}))


def test_words_and_numbers_that_stand_for_a_missing_value(tmp_path, train):
    train.fillna({"area": -999}).to_csv(tmp_path / "flats.csv", index=False)
    table = manifit.read_table(tmp_path / "flats.csv", missing=["-999", "unknown"])
    model = fitted(table, "rent", manifit.Ridge(), features=["area", "town", "garden", "sold"])
    manifit.export(model, tmp_path / "m.onnx")
    words = ["", "NA", " nan", "Unknown", "-999.0"]
    rows = pd.DataFrame({"area": -999, "town": words, "garden": words, "sold": words})
    gaps = {name: [None] for name in rows}
    assert scored(tmp_path / "m.onnx", rows)["prediction"] == pytest.approx(
        model.predict(gaps).repeat(5)
    )


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_dates_on_any_clock(zone, agrees):
    """The trees can tell 3:00 from 9:00 by the last bit of their sines."""
    times = pd.date_range("2019-01-01", periods=600, freq="31h", tz=zone)
    table, y = pd.DataFrame({"at": times}), times.hour % 5 + (times.day_of_week > 4) + times.month
    around_changes = [
        f"{day}{mark}{hour:02}:30{suffix}"
        for day in ("2020-03-08", "2020-11-01", "1969-12-28", "2000-02-29")
        for hour in range(9)
        for mark, suffix in [
            ("T", ""),
            (" ", ":07.25"),
            ("T", "Z"),
            ("T", "-05:00"),
            (" ", "+05:30"),
        ]
    ]
    rows = pd.DataFrame({"at": [*map(str, times), *around_changes, "2021-06-05", None]})
    for estimator in (few_trees(), make_pipeline(TableEncoder(), manifit.Ridge())):
        agrees(estimator.fit(table, y), rows, tolerance=1e-6)


def test_names_stay_text_and_inputs_keep_theirs(tmp_path):
    names = ["prediction", "_1", "__2", "上限 🙂", "^a.*$", 'say "x"\n', "probability_é", "classes"]
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((60, len(names))), columns=names)
    model = TableModel(manifit.LogisticRegression()).fit(table, np.resize(["é", "a | b"], 60))
    manifit.export(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert [(own.name, own.shape) for own in session.get_inputs()] == [(n, ["rows"]) for n in names]
    found = scored(tmp_path / "m.onnx", table)
    assert [*found] == ["prediction_2", "probability_a | b", "probability_é_2", "classes_2"]
    assert found["prediction_2"].tolist() == model.predict(table).tolist()


@pytest.fixture(scope="module")
def claims(train):
    with silenced():
        return fitted(train, "claims", manifit.PoissonRegressor(), exposure="years")


@pytest.fixture(scope="module")
def session(claims, tmp_path_factory):
    manifit.export(claims, path := tmp_path_factory.mktemp("export") / "m.onnx")
    return onnxruntime.InferenceSession(path)


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("area", np.inf, "a number is infinite"),
        ("garden", "maybe", 'column "garden" has a cell that is not true or false'),
        ("sold", "31/12/2020", 'column "sold" has a cell that is no date'),
        ("sold", "2021-02-29", 'column "sold" has a cell that is no date'),
        ("years", np.nan, 'the exposure "years" is missing or negative'),
    ],
)
def test_a_bad_cell_fails_the_run(name, cell, message, session, train):
    inputs = inputs_for(session, train[:3])
    inputs[name][1] = cell
    with pytest.raises(Exception, match=message):
        session.run(None, inputs)


def test_models_from_older_files(agrees):
    exported = 0
    for path in sorted(ROOT.glob("tests/store/format*/commands/*.manifit")):
        model = manifit.load(path)
        columns = model.schema_.columns if isinstance(model, TableModel) else {}
        if columns and "text" not in columns.values() and path.stem != "old_rules":
            rows = model._read(new_rows_of(path)).frame.to_pandas()
            if "sold" in rows:
                rows["sold"] = pd.to_datetime(rows.sold, dayfirst=True)
            agrees(model, rows)
            exported += 1
    assert exported > 10


def test_what_cannot_be_exported_is_refused_by_name(train, claims, tmp_path):
    X, y = train[["floors", "lift"]].to_numpy(float), train.rent
    notes = train.assign(note=train.town + " by the sea")
    refused = {
        'column "note" is text': fitted(
            notes, "rent", manifit.Ridge(), features=["note"], types={"note": "text"}
        ),
        "a DummyRegressor cannot": fitted(train, "rent", DummyRegressor()),
        "a PCA cannot": make_pipeline(manifit.PCA(1), manifit.Ridge()).fit(X, y),
        "predicts, and not a PCA": manifit.PCA(1).fit(X),
        "precomputed": manifit.SVR(kernel="precomputed").fit(np.eye(9), y[:9]),
        "no fitted model": manifit.Ridge(),
    }
    for message, model in refused.items():
        with pytest.raises(InputError, match=message):
            manifit.export(model, tmp_path / "m.onnx")
    with pytest.raises(InputError, match="needs 1,999 held-out rows"):
        manifit.export(claims, tmp_path / "m.onnx", interval=0.999)
    with pytest.raises(InputError, match=r"end its name in \.onnx"):
        manifit.export(claims, tmp_path / "m.manifit")
    assert not [*tmp_path.iterdir()]


def test_a_file_that_disagrees_is_not_written(train, tmp_path):
    class Rounded(manifit.Ridge):
        def predict(self, X):
            return super().predict(X).round(1)

    (path := tmp_path / "m.onnx").write_text("the last export")
    with pytest.raises(InputError, match='disagrees with predict on "prediction"'):
        manifit.export(fitted(train, "rent", Rounded()), path)
    assert path.read_text() == "the last export"


def test_without_the_extra(claims, tmp_path, monkeypatch):
    monkeypatch.setattr("manifit._workflow.export.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'manifit\[onnx\]'"):
        manifit.export(claims, tmp_path / "m.onnx")


def test_the_command_says_what_the_file_holds(train, claims, tmp_path):
    saved, path = tmp_path / "m.manifit", tmp_path / "m.onnx"
    manifit.save(claims, saved)
    said = run("export", saved, "-o", path, "--interval", 0.8).stderr
    assert "in 80% of rows" in said
    assert "it holds" not in said
    file = onnx.load(path)
    assert {own.key: own.value for own in file.metadata_props} == {
        "target": "claims",
        "interval": "0.8",
    }
    assert {own.domain for own in file.opset_import} == {"", "ai.onnx.ml"}
    manifit.save(fitted(train, "let", manifit.SVC()), saved)
    assert "training rows as support vectors" in run("export", saved, "-o", path).stderr


def test_a_comparisons_file_names_no_rare_level(train, tmp_path):
    model = manifit.compare(train[["area", "town", "rent"]], "rent", models=["ridge"]).model
    manifit.export(model, tmp_path / "m.onnx")
    content = (tmp_path / "m.onnx").read_bytes()
    assert b"Little Diss" in content
    assert b"farm" not in content


@pytest.fixture
def manual(tmp_path, monkeypatch, capsys):
    """Run the manual's Python, and return its blocks and variables, with what it printed."""
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(\S+)\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.DOTALL)
    exec("\n".join(code for kind, code in blocks if kind == "python"), variables := {})
    return dict(blocks), variables, capsys.readouterr().out


def test_the_manuals_python(manual):
    blocks, variables, printed = manual
    assert printed == blocks["text"]
    (found,) = variables["session"].run(["prediction"], variables["inputs"])
    assert found == pytest.approx(variables["model"].predict(variables["frame"]), rel=1e-5)


def test_the_manuals_javascript(manual, tmp_path):
    packages = ROOT / "out" / "node" / "node_modules"
    if not shutil.which("node"):
        pytest.skip("Node.js is not installed")
    if not (packages / "onnxruntime-web").exists():
        pytest.skip("onnxruntime-web is not installed; run make javascript")
    blocks, _, printed = manual
    (tmp_path / "node_modules").symlink_to(packages)
    (tmp_path / "score.mjs").write_text(blocks["javascript"])
    done = subprocess.run(["node", "score.mjs"], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == (printed, "")
