"""Where a peer is faster or better, in sentences whose figures come from the results."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import results
from benchmarks.headlines import REAL_TABLES, against_fastest, races

# These suites have a sentence of their own, or else no peer that does the same work.
_DESCRIBED = {"bulk", "small", "tables", "startup", "large_trees", "large_panel", "kernel", "text"}


class Quality(NamedTuple):
    """A measure in a suite's rows, and what it means if a peer leads by over ``margin`` of it."""

    suite: str
    work: str
    meaning: str
    is_error: bool = False
    margin: float = 0.01


QUALITIES = [
    Quality("tsne", "recall", "Another t-SNE has the higher recall"),
    Quality("tsne", "KL", "openTSNE has the lower KL divergence", is_error=True),
    Quality("uniform_maps", "recall", "umap-learn's UMAP has the higher recall"),
    # Trustworthiness lies so near 1 that a smaller difference counts.
    Quality("uniform_maps", "trust", "umap-learn's UMAP is more trustworthy", margin=0.001),
    Quality("densmap", "recall", "umap-learn's densMAP has the higher recall"),
    Quality("labels", "accuracy on", "GraphLearning is more accurate from few labels"),
    Quality("svm_tables", "accuracy|R²", "LIBSVM is more accurate"),
    Quality("neural", "… accuracy", "Another library's network is more accurate"),
    Quality("neural", "likelihood", "scikit-learn's RBM has the higher pseudo-likelihood"),
    Quality("trees", "peak memory", "LightGBM needs fewer gigabytes", is_error=True),
    Quality("panel", "its error", "CatBoost has the lower error on small tables", is_error=True),
    Quality(
        "large_panel", "its error", "CatBoost has the lower error on large tables", is_error=True
    ),
]


def slower() -> Iterator[str]:
    """Yield a sentence or two for each kind of work in which a peer is faster."""
    bulk = against_fastest("bulk", ".*: predict 100,000 rows")
    yield (
        f"**Bulk prediction.** CatBoost is faster on {sum(race.ratio < 1 for race in bulk)} of "
        f"{len(bulk)} tables, by up to {1 / bulk[0].ratio:.1f}×. Our winner is usually a blend of "
        "several models."
    )
    small = against_fastest("small", ".*")
    gap = max(race.seconds - race.peer_seconds for race in small)
    yield (
        f"**Tiny fits.** On 200 rows, scikit-learn is faster for "
        f"{sum(race.ratio < 1 for race in small)} of {len(small)} estimators, by at most "
        f"{1000 * gap:.0f} ms."
    )
    tables = against_fastest("tables", ".*")
    yield (
        f"**Reading a CSV.** Reading and encoding it takes {1 / tables[-1].ratio:.1f} to "
        f"{1 / tables[0].ratio:.1f} times as long as Polars takes only to read it."
    )
    gap = max(race.seconds - race.peer_seconds for race in against_fastest("startup", "a script.*"))
    (build,) = (row for row in results.read("startup").rows if "pip install" in row.work)
    yield (
        f"**Start-up.** A short script takes up to {max(gap, 0):.1f} s longer than with "
        f"scikit-learn, and installing from source compiles for {build.ours}."
    )
    (cluster,) = (race for race in races("large_trees") if race.peer == "one process")
    yield (
        f"**Trees on Dask.** Two workers take {1 / cluster.ratio:.1f} times as long as one "
        "process on the same cores."
    )
    worst = against_fastest("large_panel", REAL_TABLES)[0]
    if worst.ratio < 1:
        yield (
            f"**The whole command.** On the table {worst.work}, it takes {1 / worst.ratio:.1f} "
            "times as long as one CatBoost fit."
        )
    behind = [
        f"`{suite}`"
        for suite in results.suites()
        if suite not in _DESCRIBED
        # A network's bare matrix products, by BLAS, are a floor and not a peer.
        and any(race.ratio < 0.95 and race.peer != "BLAS" for race in races(suite))
    ]
    if behind:
        yield f"**Other cases.** A peer is faster in some rows of {', '.join(behind)}."


def worse() -> Iterator[str]:
    """Yield a sentence for each measure of quality in which a peer leads, with its widest lead."""
    for quality in QUALITIES:
        rows = [
            row for row in results.read(quality.suite).rows if re.search(quality.work, row.work)
        ]
        if not rows:
            raise LookupError(f"{results.path_of(quality.suite)} has no row of {quality.work!r}")
        sign, leads = -1 if quality.is_error else 1, []
        for row in rows:
            ours, *peers = re.findall(r"-?\d+\.?\d*", f"{row.ours} {row.peer}")
            best = max(peers, key=lambda figure: sign * float(figure))
            if (lead := sign * (float(best) - float(ours)) / abs(float(best))) > quality.margin:
                leads.append((lead, best, ours))
        if leads:
            _, best, ours = max(leads)
            cases = f" in {len(leads)} of {len(rows)} cases" if len(rows) > 1 else ""
            yield f"{quality.meaning}{cases} ({best} against {ours})."
