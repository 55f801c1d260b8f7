"""``check`` for a map: which new rows resemble nothing fitted, and which clusters have changed."""
