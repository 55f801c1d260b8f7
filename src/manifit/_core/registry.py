"""The stable names, and the module that holds each today.

The package's exports, the model files and the command line all go through these tables, so code
can move without breaking a program or a saved model. Nothing is imported until it is asked for.
"""

from importlib import import_module
from typing import Any

PUBLIC = {
    "Autoencoder": "_neural.autoencoder",
    "BernoulliRBM": "_neural.rbm",
    "BoltzmannMachine": "_neural.classic.boltzmann",
    "CellularNetwork": "_neural.classic.cellular",
    "Certificate": "_core.certificate",
    "Comparison": "_workflow.result",
    "ElasticNet": "_linear.elastic_net",
    "ElasticNetCV": "_linear.elastic_net_cv",
    "HebbianNetwork": "_neural.classic.hebbian",
    "HopfieldNetwork": "_neural.classic.hopfield",
    "InputError": "_core.errors",
    "LabelSpreading": "_manifold.label_spreading",
    "LaplacianEigenmaps": "_manifold.eigenmaps",
    "Lasso": "_linear.elastic_net",
    "LassoCV": "_linear.elastic_net_cv",
    "LinearRegression": "_linear.linear_regression",
    "LinearSVC": "_svm.linear.estimators",
    "LinearSVR": "_svm.linear.estimators",
    "LocallyLinearEmbedding": "_manifold.lle.estimator",
    "LogisticRegression": "_linear.logistic_regression",
    "LogisticRegressionCV": "_linear.logistic_regression_cv",
    "MLPClassifier": "_neural.mlp",
    "MLPRegressor": "_neural.mlp",
    "MapQuality": "_manifold.quality",
    "NeighborGraph": "_graph.neighbors",
    "NuSVC": "_svm.classifiers",
    "NuSVR": "_svm.regressors",
    "OneClassSVM": "_svm.one_class",
    "PCA": "_manifold.pca",
    "Perceptron": "_neural.perceptron",
    "Ridge": "_linear.ridge",
    "RidgeCV": "_linear.ridge",
    "SVC": "_svm.classifiers",
    "SVR": "_svm.regressors",
    "SemiSupervisedMLP": "_neural.semi_supervised",
    "Summary": "_linear.summary",
    "TSNE": "_manifold.tsne.estimator",
    "Table": "_io.table",
    "TableEncoder": "_workflow.encoder",
    "ThresholdNetwork": "_neural.classic.threshold",
    "TotalLeastSquares": "_linear.total_least_squares",
    "compare": "_workflow.comparison",
    "enet_path": "_linear.paths",
    "lasso_path": "_linear.paths",
    "load": "_io.model_file",
    "map_page": "_report.map_page",
    "map_quality": "_manifold.quality",
    "neighbor_graph": "_graph.neighbors",
    "plot": "_report.plot",
    "read_table": "_io.readers",
    "save": "_io.model_file",
}
# Parts of a fitted model that a model file names, but that users do not import.
_PARTS = {
    "Factor": "_optim.factor",
    "LeastSquaresEvidence": "_linear.least_squares_inference",
    "LogisticEvidence": "_linear.logistic_inference",
    "Optimiser": "_neural.training",
    "Reference": "_graph.reference",
    "Sample": "_linear.inference",
    "Scaling": "_workflow.scaling",
    "ShuffledFolds": "_core.folds",
    "Weighting": "_graph.weights",
}
MODULES = PUBLIC | _PARTS

# The models of ``manifit fit``, simplest first. Each module has a ``CANDIDATES`` of these names.
MODELS = {
    "linear": "_linear.candidates",
    "ridge": "_linear.candidates",
    "lasso": "_linear.candidates",
    "elastic-net": "_linear.candidates",
    "logistic": "_linear.candidates",
    "perceptron": "_neural.candidates",
    "linear-svm": "_svm.candidates",
    "svm": "_svm.candidates",
    "mlp": "_neural.candidates",
}


def resolve(name: str) -> Any:
    """Import and return the object called ``name``."""
    return getattr(import_module(f"manifit.{MODULES[name]}"), name)


def name_of(kind: type) -> str | None:
    """The stable name of a class, if it has one. A subclass has not."""
    name = kind.__name__
    return name if name in MODULES and resolve(name) is kind else None


def candidate(name: str) -> Any:
    """The ``Candidate`` behind a model name of the command line."""
    return import_module(f"manifit.{MODELS[name]}").CANDIDATES[name]
