"""The linear models of ``manifit fit``."""

from manifit._core.candidate import CLASSIFICATION, REGRESSION, Candidate
from manifit._linear.linear_regression import LinearRegression
from manifit._linear.logistic_regression import LogisticRegression

CANDIDATES = {
    "linear": Candidate({REGRESSION: lambda seed: LinearRegression()}, penalised=False),
    "logistic": Candidate({CLASSIFICATION: lambda seed: LogisticRegression()}),
}
