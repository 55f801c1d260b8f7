"""``regress``: from a formula and a table to estimates that can be published."""
