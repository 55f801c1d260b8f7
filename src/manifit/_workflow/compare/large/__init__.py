"""``compare`` on a table that is too large to hold: race on a sample, then fit to all the rows."""
