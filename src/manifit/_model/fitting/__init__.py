"""Fit a ``TableModel``'s parts. A model that only predicts imports none of this."""
