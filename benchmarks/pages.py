"""The pages that are made from the results: the index, the manual's summary and the README."""

import re
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks import losses, results
from benchmarks.headlines import JOBS, REAL_TABLES, Job, Race, against_fastest, quality_of, race_of

ROOT = results.FOLDER.parent
_FASTER, _SLOWER = "#0072B2", "#D55E00"


def texts() -> dict[Path, str]:
    """Return each page's path, and the text that it should have."""
    found = [results.read(suite) for suite in results.suites()]
    summary, readme = ROOT / "docs" / "benchmarks.md", ROOT / "README.md"
    whole_command = _whole_command()
    return {results.path_of(own.suite): results.text_of(own) for own in found} | {
        results.FOLDER / "README.md": _index(found),
        summary: _filled(
            summary,
            machine=_machine(JOBS),
            jobs=_jobs(),
            command=whole_command,
            slower=_bullets(losses.slower()),
            worse=_bullets(losses.worse()),
        ),
        readme: _filled(readme, speed=_readme_jobs() + "\n\n" + whole_command),
    }


def write() -> None:
    for path, text in texts().items():
        path.write_text(text, "utf-8")
    _chart().savefig(ROOT / "docs" / "pictures" / "benchmarks.png", dpi=120)


def _filled(path: Path, **parts: str) -> str:
    """Return the page with each part put between the markers of its name."""
    text = path.read_text("utf-8")
    for name, part in parts.items():
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        text = f"{text[: text.index(start)]}{start}\n\n{part}\n\n{text[text.index(end) :]}"
    return text


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {sentence}" for sentence in sentences)


def _index(found: list[results.Results]) -> str:
    title, method = results.title_and_method("__init__")
    rows = []
    for own in found:
        link = f"[`{own.suite}`](results/{own.suite}.md)"
        rows.append([link, results.title_and_method(own.suite)[0], own.processor])
    return f"# {title}\n\n{method}\n\n{results.table(['suite', 'measures', 'on'], rows)}\n"


def _machine(jobs: list[Job]) -> str:
    """Name the processor behind these jobs. If there are several, name the suites of the rarer."""
    suites: dict[str, list[str]] = {}
    for suite in dict.fromkeys(job.suite for job in jobs):
        suites.setdefault(results.read(suite).processor, []).append(f"`{suite}`")
    usual, *others = sorted(suites, key=lambda processor: -len(suites[processor]))
    exceptions = (f"; for {', '.join(suites[other])}, on {other}" for other in others)
    return f"Measured on {usual}{''.join(exceptions)}."


def _ratio(race: Race) -> str:
    return f"{race.ratio:.0f}×" if race.ratio >= 9.95 else f"{race.ratio:.1f}×"


def _time(seconds: float) -> str:
    return f"{seconds:g} s" if seconds >= 0.001 else f"{1e6 * seconds:.0f} µs"


def _peer(race: Race) -> str:
    """Return the peer's name as a reader would search for it."""
    name = race.peer.replace("intelex", "scikit-learn-intelex")
    return re.sub("^`", "scikit-learn's `", name)


def _jobs() -> str:
    rows = []
    for job in JOBS:
        race = race_of(job)
        times = _time(race.seconds), f"{_peer(race)} {_time(race.peer_seconds)}"
        rows.append([job.name, *times, _ratio(race), quality_of(job)])
    return results.table(["job", "manifit", "fastest peer", "ratio", "quality: ours, theirs"], rows)


def _readme_jobs() -> str:
    jobs, rows = [job for job in JOBS if job.in_readme], []
    for job in jobs:
        race = race_of(job)
        rows.append([job.name.partition(",")[0], _time(race.seconds), _peer(race), _ratio(race)])
    table = results.table(["job", "manifit", "fastest peer", "times faster"], rows)
    return f"{table}\n\n{_machine(jobs)}"


def _whole_command() -> str:
    """Give the median and the extremes, because one table would drive a mean."""
    tables = against_fastest("large_panel", REAL_TABLES)
    shares = [1 / race.ratio for race in tables]
    # The first row under each table gives CatBoost's error over ours.
    changes = [1 / float(race.details[0].result) - 1 for race in tables]
    usual, worst, best = (
        f"{abs(change):.1%} {'higher' if change > 0 else 'lower'}"
        for change in (median(changes), max(changes), min(changes))
    )
    return (
        f"The whole of `manifit fit` compares models and writes a report. On {len(tables)} real "
        f"tables it takes {min(shares):.2f} to {max(shares):.2f} times as long as one default "
        f"CatBoost fit, and {median(shares):.2f} times in the median. Its test error runs from "
        f"{worst} than CatBoost's to {best}, and is {usual} in the median."
    )


def _chart() -> Figure:
    """Draw a bar for each job, from 1× to its ratio, with the ratio and the peer at its end."""
    found = sorted(((job.name, race_of(job)) for job in JOBS), key=lambda pair: pair[1].ratio)
    figure = Figure((9, 0.8 + 0.28 * len(found)), layout="constrained")
    ax = figure.subplots()
    for at, (_, race) in enumerate(found):
        ax.barh(at, race.ratio - 1, 0.7, left=1, color=_FASTER if race.ratio >= 1 else _SLOWER)
        label = f"{_ratio(race)}  {_peer(race)}".replace("`", "")
        ax.text(1.06 * max(race.ratio, 1), at, label, va="center", fontsize=9)
    # The logarithmic axis has room at its right for the labels.
    limits = 0.9 * min(found[0][1].ratio, 1), 25 * found[-1][1].ratio
    ax.set(xscale="log", xlabel="the fastest peer's time over manifit's")
    ax.set_xticks([1, 3, 10, 30, 100], ["1×", "3×", "10×", "30×", "100×"])
    ax.set(xlim=limits, ylim=(-0.7, len(found) - 0.3))
    ax.set_yticks(range(len(found)), [name.replace("`", "") for name, _ in found])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.axvline(1, color="0.3", linewidth=1)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0)
    return figure
