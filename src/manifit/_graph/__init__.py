"""Neighbours, eigenpairs and principal axes."""
