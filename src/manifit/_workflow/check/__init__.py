"""``check``: whether a model still holds on new rows."""
