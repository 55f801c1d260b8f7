"""The stable names, and where the code behind each lives today.

The package's exports, the model files and the command line all go through these tables, so code
can move without breaking a program or a saved model. Nothing is imported until it is asked for.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

# The public names stand once, in the stub that type checkers and editors read.
_STUB = (Path(__file__).parents[1] / "__init__.pyi").read_text("utf-8")
PUBLIC = {name: module for module, name in re.findall(r"from manifit\.(\S+) import\W+(\w+)", _STUB)}

# The parts of a fitted model that users do not import, by their names in a model file.
PARTS = {
    "background": "_model.background.Background",
    "blend_encoder": "_selection.blend.encoder.BlendEncoder",
    "boolean_column": "_table.encode.numeric.BooleanEncoder",
    "category_column": "_table.encode.categories.CategoryEncoder",
    "conformal_scores": "_model.intervals.Intervals",
    "correction": "_core.correction.Correction",
    "date_column": "_table.encode.calendar.DateEncoder",
    "decision": "_model.decision.Decision",
    "edge_weighting": "_graph.weights.Weighting",
    "extra_features": "_table.encode.extras.Extras",
    "feature_scaling": "_table.encode.scaling.Scaling",
    "fitted_rows": "_graph.reference.Reference",
    "gram_factor": "_optim.factor.Factor",
    "kernel_classifier": "_svm.centres.estimators.KernelClassifier",
    "kernel_regressor": "_svm.centres.estimators.KernelRegressor",
    "least_squares_evidence": "_linear.inference.models.LeastSquaresEvidence",
    "log_target": "_selection.log_target.LogTargetRegressor",
    "logistic_evidence": "_linear.inference.models.LogisticEvidence",
    "novelty_scale": "_workflow.map.novelty.NoveltyScale",
    "usual_cells": "_workflow.map.usual.UsualCells",
    "number_column": "_table.encode.numeric.NumberEncoder",
    "optimiser_state": "_neural.training.Optimiser",
    "reading_settings": "_table.reading.Reading",
    "robust_errors": "_linear.inference.sandwich.RobustErrors",
    "sample_statistics": "_linear.inference.evidence.Sample",
    "schema": "_table.schema.Schema",
    "score_calibration": "_core.calibration.Calibration",
    "sentence_column": "_table.encode.prose.SentenceEncoder",
    "shuffled_folds": "_core.folds.ShuffledFolds",
    "topic_column": "_table.encode.words.TopicEncoder",
    "training_summaries": "_model.summaries.Summaries",
    "tree_binning": "_trees.features.Binning",
    "tree_encoder": "_trees.encoder.TreeEncoder",
    "tweedie_evidence": "_linear.inference.models.TweedieEvidence",
    "vector_column": "_table.encode.numeric.VectorEncoder",
    "word_column": "_table.encode.words.WordEncoder",
}
PATHS = {name: f"{module}.{name}" for name, module in PUBLIC.items()} | PARTS

# The models of ``manifit fit``, simplest first. Each module has a ``CANDIDATES`` of these names.
MODELS = {
    "linear": "_linear.candidates",
    "ridge": "_linear.candidates",
    "lasso": "_linear.candidates",
    "elastic-net": "_linear.candidates",
    "huber": "_linear.candidates",
    "quantile": "_linear.candidates",
    "poisson": "_linear.candidates",
    "gamma": "_linear.candidates",
    "logistic": "_linear.candidates",
    "perceptron": "_neural.candidates",
    "linear-svm": "_svm.candidates",
    "kernel": "_svm.candidates",
    "svm": "_svm.candidates",
    "trees": "_trees.candidates",
    "mlp": "_neural.candidates",
}
BLEND = "blend"  # It is made of the other models' trials, and so has no candidate.
MODEL_NAMES = (*MODELS, BLEND)

# The methods of ``manifit map``. Each module has a ``MAP_METHODS`` of these names.
MAPS = {
    "tsne": "_manifold.methods",
    "umap": "_manifold.methods",
    "densmap": "_manifold.methods",
    "lle": "_manifold.methods",
    "eigenmaps": "_manifold.methods",
    "pca": "_manifold.methods",
}


def resolve(name: str) -> Any:
    """Import and return the public object or the part that is called ``name``."""
    module, _, attribute = PATHS[name].rpartition(".")
    return getattr(import_module(f"manifit.{module}"), attribute)


def name_of(kind: type) -> str | None:
    """Return the stable name of a class, or None if it has none. A user's subclass has none."""
    names = (name for name, path in PATHS.items() if path.endswith(f".{kind.__name__}"))
    return next((name for name in names if resolve(name) is kind), None)


def candidate(name: str) -> Any:
    """Return the ``Candidate`` behind a model's name on the command line."""
    return import_module(f"manifit.{MODELS[name]}").CANDIDATES[name]


def map_method(name: str) -> Any:
    """Return the ``MapMethod`` behind a method's name on the command line."""
    return import_module(f"manifit.{MAPS[name]}").MAP_METHODS[name]
