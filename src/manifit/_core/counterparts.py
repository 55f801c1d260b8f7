"""What to use in manifit, for someone who asks for a name from scikit-learn that it lacks."""

_COUNTERPARTS = {
    "IncrementalPCA": "PCA, which takes mapped files and Dask arrays",
    "KernelRidge": "SVR",
    "LabelPropagation": "LabelSpreading",
    "Lars": "Lasso",
    "LassoLars": "Lasso",
    "LassoLarsCV": "LassoCV",
    "PassiveAggressiveClassifier": "Perceptron or LinearSVC",
    "RidgeClassifier": "LogisticRegression or LinearSVC",
    "SGDClassifier": "LogisticRegression or LinearSVC",
    "SGDRegressor": "Ridge or ElasticNet",
    "SpectralEmbedding": "LaplacianEigenmaps",
    "TruncatedSVD": "PCA, which centres a sparse matrix without filling it in",
    "kneighbors_graph": "neighbor_graph",
    "locally_linear_embedding": "LocallyLinearEmbedding",
    "spectral_embedding": "LaplacianEigenmaps",
    "trustworthiness": "map_quality",
}


def advice(name: str) -> str:
    """Return the end of a message that names the nearest thing in manifit, or else nothing."""
    return f"; use {_COUNTERPARTS[name]}" if name in _COUNTERPARTS else ""
