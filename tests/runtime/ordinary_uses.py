"""Every estimator's ordinary uses. The wheel carries the kernels that these call.

Run as a module, it prints those kernels with their signatures.
"""

import gc
import inspect
import pickle
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.neighbors import kneighbors_graph
from sklearn.utils import get_tags

import manifit
from manifit._graph.direct import Multifrontal
from manifit._graph.dissection import dissect
from manifit._graph.structure import pattern
from manifit._runtime.numba_internals import Kernel
from manifit._runtime.signatures import line_for
from manifit._table.read.leading_zeros import has_leading_zero
from tests.oracles import R

QUICK = {"max_iter": 3, "n_iter": 2, "random_state": 0}
BINARY = {"binarize": 0.5}
# Settings that reach other kernels than the defaults do, or that an estimator cannot do without.
VARIANTS = {
    "BlendClassifier": [{"cv": 2}],
    "BlendRegressor": [{"cv": 2}],
    "BoltzmannMachine": [BINARY],
    "CellularNetwork": [BINARY | {"image_shape": (1, -1)}],
    "ElasticNetCV": [{"alphas": 4}],
    "HopfieldNetwork": [BINARY],
    "Lasso": [{"alpha": 0.01}, {"alpha": 0.01, "positive": True}],
    "LassoCV": [{"alphas": 4}],
    "LinearRegression": [{}, {"positive": True}],
    "LinearSVC": [{}, {"loss": "hinge"}, {"multi_class": "crammer_singer"}, {"penalty": "l1"}],
    "LinearSVR": [{}, {"loss": "squared_epsilon_insensitive"}],
    "LogisticRegression": [{}, {"l1_ratio": 1.0}, {"C": np.inf}],
    "LogisticRegressionCV": [{"Cs": 2}],
    "NuSVC": [{"nu": 0.1}],
    "Perceptron": [{}, {"variant": "pocket"}],
    "SVC": [{}, {"kernel": "linear", "C": 10.0}, {"probability": True, "temperature": "auto"}],
    "TSNE": [{}, {"n_components": 3}, {"metric": "cosine"}],
    "ThresholdNetwork": [BINARY],
    "UMAP": [{"n_epochs": 2}, {"n_epochs": 8, "n_components": 3, "densmap": True}],
}
METHODS = ("predict", "predict_proba", "decision_function", "transform", "score_samples")


def estimators():
    for name in manifit.__all__:
        kind = getattr(manifit, name)
        if inspect.isclass(kind) and issubclass(kind, BaseEstimator):
            for settings in VARIANTS.get(name, [{}]):
                model = kind(**settings)
                iterates = kind.__module__.startswith(("manifit._neural", "manifit._manifold.tsne"))
                quick = QUICK.keys() & model.get_params().keys() if iterates else ()
                yield model.set_params(**{key: QUICK[key] for key in quick})


def with_integers(model):
    """Return the model as people often write it, with ``C=1`` for ``C=1.0``."""
    floats = {name: value for name, value in model.get_params().items() if type(value) is float}
    return clone(model).set_params(**{n: int(v) for n, v in floats.items() if v.is_integer()})


def fit_and_apply(model, X, classes, weighted=False):
    score = X[:, :3] @ [1, -1, 0.5] + R(X.shape[0], seed=1) / 2
    cuts = np.quantile(score, np.arange(1, classes) / classes)
    y = np.digitize(score, cuts) if is_classifier(model) else score
    weighted = weighted and "sample_weight" in inspect.signature(model.fit).parameters
    y = np.exp(y / 4) if isinstance(model, manifit.GammaRegressor | manifit.PoissonRegressor) else y
    if isinstance(model, manifit.LabelSpreading):
        y[100:] = -1
    model.fit(X, y, **({"sample_weight": 1 + np.arange(len(y)) % 2} if weighted else {}))
    # A model that joblib or Dask has passed to a worker holds read-only arrays.
    buffers = []
    packed = pickle.dumps(model, 5, buffer_callback=buffers.append)
    for copy in (model, pickle.loads(packed, buffers=[bytes(part.raw()) for part in buffers])):
        for method in METHODS:
            if hasattr(copy, method):
                getattr(copy, method)(X[:40] * 1.01)


def use_on_small_data():
    for model, dtype in product([*estimators()], (np.float32, np.float64)):
        X = (np.maximum(R(150, 6), 0) + (R(150, 6, seed=3) > 1)).astype(dtype)
        fit_and_apply(model, X, classes=2)
        X.flags.writeable = False
        fit_and_apply(with_integers(model), X, classes=3, weighted=True)
        if get_tags(model).input_tags.sparse:
            X = sparse.csr_array(X)
            fit_and_apply(model, X, classes=2)
            X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
            fit_and_apply(model, X, classes=3, weighted=True)


def use_on_larger_data():
    """Past some size, methods turn from NumPy and exact solvers to kernels of their own."""
    for dtype in (np.float32, np.float64):
        X, wide = R(3000, 60).astype(dtype), R(5000, 600).astype(dtype)
        words = sparse.random_array((1500, 3000), density=0.01, format="csr", dtype=dtype, rng=0)
        for model in (
            manifit.LinearRegression(),
            manifit.Ridge(),
            manifit.Lasso(0.01),
            manifit.LogisticRegression(),
            manifit.LogisticRegression(l1_ratio=1, C=0.1),
            manifit.LinearSVC(),
            manifit.PCA(2),
        ):
            for data, classes in ((X, 2), (X, 3), (words, 2), (R(100, 2500).astype(dtype), 2)):
                fit_and_apply(model, data, classes)
        fit_and_apply(manifit.LogisticRegression(max_iter=1), wide[:1000, :200], 10)
        fit_and_apply(manifit.LogisticRegression(max_iter=1), wide[:, :220], 10)
        fit_and_apply(manifit.SVC(), X[:, :8], 2)
        fit_and_apply(manifit.SVR(), X[:, :8], 2)
        fit_and_apply(manifit.MLPClassifier(max_iter=1), words, 2)
        fit_and_apply(manifit.Lasso(1e-6, tol=0.1), words, 2)
        fit_and_apply(manifit.LogisticRegression(l1_ratio=1, C=10, tol=0.01), wide[:300], 5)
        fit_and_apply(manifit.SVC(kernel="linear"), X[:1000, :8], 2)
        # Kernel values are kept in float32, unless rows as long as the second would lose digits.
        fit_and_apply(manifit.SVC(), wide[:1500, :150], 2)
        fit_and_apply(manifit.SVC(gamma=5.0), wide[:1500, :150], 2)
        fit_and_apply(manifit.SVC(gamma=5.0), X[:1500, :20] / 4 + 3 * (X[:1500, :1] > 0), 2)
        fit_and_apply(manifit.SVC(tol=1e-8), wide[:1500, :150], 2)
        # A problem that cannot keep all of its kernel values may quantise its rows.
        fit_and_apply(manifit.SVC(cache_size=20), wide[:1500, :150], 2)
        fit_and_apply(manifit.SVC(), words, 2)
        fit_and_apply(manifit.TSNE(max_iter=2), words[:200], 2)
        fit_and_apply(manifit.LaplacianEigenmaps(), X[:, :3], 2)
        fit_and_apply(manifit.LocallyLinearEmbedding(), X[:, :3], 2)
        fit_and_apply(manifit.LabelSpreading(), X[:, :8], 3)
        fit_and_apply(manifit.UMAP(n_epochs=2), X[:, :8], 2)
        fit_and_apply(manifit.PCA(2), words[:, :500], 2)
        manifit.map_table(words[:150, :500].astype(np.float32), "umap", clusters=True)
        manifit.Harmony().fit(X[:300], batch=np.arange(300) % 2).transform(X[300:400])
        fit_and_apply(manifit.PCA(2), sparse.hstack([words[:, :500], X[:1500, :2]], "csr"), 2)
        manifit.map_quality(X, X[:, :2])
        manifit.neighbor_graph(wide[:, :8] @ wide[:8], 10)
        manifit.neighbor_graph(X[:, :8], 10, method="approximate")
    manifit.TSNE(max_iter=2).fit(R(15_000, 3))
    fit_and_apply(manifit.LabelSpreading(method="harmonic"), R(6000, 20), 2)
    # Maps of some hundred thousand rows take this solver, which is too long to wait for here.
    graph = kneighbors_graph(R(3000, 3), 6)
    matrix = sparse.csr_array(graph + graph.T + 100 * sparse.eye_array(3000))
    Multifrontal(matrix, dissect(pattern(matrix))).solve(R(2, 3000), False)


def use_on_a_table(folder):
    numbers = R(120, 3)
    table = pl.DataFrame(numbers).with_columns(kind=pl.Series(["a", "b", "c"] * 40))
    found = manifit.compare(table, numbers[:, 0], models=["trees"], groups=np.arange(120) // 3)
    manifit.predict(found.model, table, interval=0.9, explain=2)
    for y in (numbers[:, 0] > 0, numbers[:, 0] + numbers[:, 1] ** 2):
        manifit.compare(table, y).report(folder / "report.html")
    curved = numbers[:, 0] + numbers[:, 1] ** 2
    for y, names in ((curved, ("ridge", "kernel", "trees", "mlp")), (curved > 1, ("blend",))):
        for model in (manifit.compare(table, y, models=[name]).model for name in names):
            model.predict(table.row(0, named=True))
            manifit.predict(model, table[:5], explain=2)
    for float32 in (False, True):
        manifit.TableEncoder(pieces=4, float32=float32).fit(table).transform(table)
    steps = R(1000, 3)
    stepped = manifit.compare(
        steps, np.sign(np.sin(4 * steps[:, 0])) + steps[:, 1], models=["kernel"]
    )
    manifit.predict(stepped.model, steps[:5], explain=2)  # This kernel machine has pieces.
    manifit.check(found.model, table)
    larger = R(3000, 4)
    for y in (larger[:, 0] > 0, np.digitize(larger[:, 0], [-1, 1]), larger[:, 0] ** 2):
        manifit.compare(larger, y, models=["svm", "mlp"])


def use_on_a_long_file():
    manifit.TableEncoder().fit_transform(pl.DataFrame(R(30_000, 10)))
    has_leading_zero(b"1,2\n" * (1 << 23), ",")


def use_on_clusters():
    for dtype, index in product((np.float32, np.float64), (np.int32, np.int64)):
        X = sparse.csr_array(R(60, 6) > 1, dtype=dtype)
        X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
        manifit.cluster_traits(X, np.arange(60) % 3, batch=np.arange(60) % 2)
    manifit.cluster_traits({"note": ["tea", "no tea"] * 5}, [0, 1] * 5, types={"note": "text"})


def kernels_in_use():
    kernels = [found for found in gc.get_objects() if type(found) is Kernel]
    return sorted(line_for(kernel, types) for kernel in kernels for types in kernel.signatures)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        use_on_small_data()
        use_on_larger_data()
        use_on_a_table(Path(folder))
        use_on_a_long_file()
        use_on_clusters()
    print("\n".join(kernels_in_use()))
