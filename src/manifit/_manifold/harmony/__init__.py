"""Harmony, which removes the effects of batches from rows."""
