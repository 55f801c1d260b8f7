"""From a table to features, and on to a map or a comparison of models."""
