"""Losses, penalties and the solvers that minimise them."""
