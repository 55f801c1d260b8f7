"""Locally linear embedding: local fits, the choice of k, and the estimator."""
