"""The job that stands for each method in the summary, and how its figures are found."""

import re
from itertools import takewhile
from typing import NamedTuple

from benchmarks import results
from benchmarks.measure import Row

_TIME = r"([\d.e+-]+) (s|µs)"
_SECONDS = {"s": 1, "µs": 1e-6}
REAL_TABLES = r"[A-Za-z]\w+"  # the rows of `large_panel` that are one table's name


class Race(NamedTuple):
    """A row that holds two times, and the rows beneath it that start with "…"."""

    work: str
    seconds: float
    peer: str
    peer_seconds: float
    details: list[Row]

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


class Job(NamedTuple):
    """A line of the summary.

    ``work`` is a pattern for its rows in the suite. ``quality`` is what the summary calls the
    measure of quality, and ``detail`` is part of the name of that measure's row. If there is no
    such row, because the suite itself holds both sides to one quality, ``quality`` says how.
    """

    name: str
    suite: str
    work: str
    quality: str = ""
    detail: str = ""
    in_readme: bool = False


JOBS = [
    Job("t-SNE, F70", "tsne", "F70", "recall", "recall", in_readme=True),
    Job("UMAP, F70", "uniform_maps", "UMAP of F70", "recall", "recall", in_readme=True),
    Job("densMAP, F70", "densmap", "densMAP of F70", "density correlation", "local radii"),
    Job("90 neighbours, F70", "neighbors", "F70, k = 90, .*", "equal recall"),
    Job("Leiden, F70", "uniform_maps", "Leiden on F70's graph", "modularity", "modularity"),
    Job("Harmony, 100,000 rows", "batches", "100,000 .* in 3 batches", "mixing", "of the batches"),
    Job("50,000 single cells", "single_cell", "50,000 cells .*", "adjusted Rand", "Rand"),
    Job("LLE, 10,000 rows", "spectral", "LLE, 10,000 rows of F70", "objective", "eigenvalues"),
    Job("eigenmaps, F70", "spectral", "eigenmaps, F70"),
    Job("least squares, F60", "linear", "least squares, float64", in_readme=True),
    Job(
        "logistic regression, F60",
        "linear",
        "logistic, the default fit",
        "objective",
        "objective",
        in_readme=True,
    ),
    Job("lasso path, F60", "penalised", "lasso path, F60", "same duality gap"),
    Job("Poisson, 1,000,000 rows", "regression", "Poisson, .*, L2", "objective no higher"),
    Job("fixed effects, 1,000,000 rows", "regression", "least squares, .*", "six equal digits"),
    Job("quantile, 20,000 rows", "robust", "`Quantile.* diamonds", "objective", "objective"),
    Job("RBF SVM, F60", "svm", "RBF, C = 10, F60", "accuracy", "accuracy", in_readme=True),
    Job("linear SVM, F60", "linear_svm", ".*, squared hinge, F60", "objective", "objective"),
    Job("boosted trees, F60", "trees", r"F60, \d+ trees", "test loss", "test loss", in_readme=True),
    Job(
        "multilayer network, F60", "neural", "MLP, F60, .*", "accuracy", "accuracy", in_readme=True
    ),
    Job("whole `manifit fit`", "large_panel", REAL_TABLES, "test error", "error"),
    Job("predicting one record", "serving", "one record of .*"),
    Job("predicting 100,000 rows", "bulk", ".*: predict 100,000 rows"),
]


def races(suite: str) -> list[Race]:
    """Return every row of a suite that holds both our time and a peer's."""
    rows, found = results.read(suite).rows, []
    for at, row in enumerate(rows):
        ours, theirs = re.match(_TIME, row.ours), re.fullmatch(f"(.+) {_TIME}", row.peer)
        if ours and theirs:
            seconds = float(ours[1]) * _SECONDS[ours[2]]
            peer_seconds = float(theirs[2]) * _SECONDS[theirs[3]]
            peer = theirs[1].partition(",")[0]  # What follows a comma is the peer's setting.
            details = [*takewhile(lambda below: below.work.startswith("…"), rows[at + 1 :])]
            found.append(Race(row.work, seconds, peer, peer_seconds, details))
    return found


def against_fastest(suite: str, work: str) -> list[Race]:
    """Return each case that matches the pattern, with its fastest peer. Our worst comes first."""
    fastest: dict[str, Race] = {}
    for race in sorted(races(suite), key=lambda race: race.ratio):
        if re.fullmatch(work, race.work):
            fastest.setdefault(race.work, race)
    if not fastest:
        raise LookupError(f"{results.path_of(suite)} has no timed row that matches {work!r}")
    return [*fastest.values()]


def race_of(job: Job) -> Race:
    """Return a job's case. Of several, it is the median, or the worse of the middle two."""
    cases = against_fastest(job.suite, job.work)
    return cases[(len(cases) - 1) // 2]


def quality_of(job: Job) -> str:
    """Return the quality of both sides, or nothing if the fastest peer's was not measured."""
    if not job.detail:
        return job.quality
    for row in race_of(job).details:
        if job.detail in row.work:
            return f"{job.quality} {row.ours}, {row.peer.split()[-1]}"
    return ""
