"""``manifit demo``."""

from dataclasses import replace
from pathlib import Path

import polars as pl
from sklearn.datasets import load_digits

from manifit import Table, compare, map_table
from manifit._cli.terminal import reporting

_LOADING = "from sklearn.datasets import load_digits\n\nX, y = load_digits(return_X_y=True)\n"


def run_demo(folder: Path) -> None:
    """Map and fit 1,797 handwritten digits (Alpaydin and Kaynak), which scikit-learn holds."""
    digits = load_digits()
    pixels = pl.DataFrame(digits.data.astype(int), schema=digits.feature_names, orient="row")
    labels = pl.Series("digit", digits.target)
    with reporting() as terminal:
        labelled = Table(pixels.select(labels, pl.all()), source="digits")
        map_table(labelled, color="digit", image="8x8", output=folder / "map.html")
        found = compare(Table(pixels, source="digits"), labels)
        code = found.code.replace("model = ", f"{_LOADING}model = ")
        replace(found, code=code).report(folder / "report.html")
        terminal.say(f"wrote {folder / 'report.html'}")
