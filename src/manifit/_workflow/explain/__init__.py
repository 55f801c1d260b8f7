"""Why a row got its answer: Shapley values over the table's own columns."""
