"""The stable names, and the module that holds each today.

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
