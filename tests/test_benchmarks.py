"""The pages of benchmarks agree with the stored results. Nothing here is timed."""

import pytest

from benchmarks import headlines, losses, pages, results
from benchmarks.measure import Row, speed


def store(monkeypatch, rows):
    monkeypatch.setattr(results, "read", lambda suite: results.Results(suite, rows, ""))


def test_pages_agree_with_the_results_and_the_methods():
    stale = [path.name for path, text in pages.texts().items() if path.read_text("utf-8") != text]
    assert not stale, "run `python -m benchmarks --pages`"


def test_every_file_of_results_has_a_suite():
    assert sorted(path.stem for path in results.FOLDER.glob("results/*.md")) == results.suites()


def test_a_job_meets_its_fastest_peer_with_that_peers_quality(monkeypatch):
    slow = [speed("fit", 2, "slow", 50), Row("… recall", "0.5", "0.1")]
    quick = [speed("fit", 2, "quick, 3 probes,", 6), Row("… recall", "0.5", "quick 0.7")]
    store(monkeypatch, [*slow, *quick, speed("fit of others", 2, "quickest", 1)])
    job = headlines.Job("a fit", "tsne", "fit", "recall", "recall")
    race = headlines.race_of(job)
    assert (race.peer, race.ratio, headlines.quality_of(job)) == ("quick", 3, "recall 0.5, 0.7")


def test_a_missing_headline_is_an_error(monkeypatch):
    store(monkeypatch, [speed("renamed", 1, "peer", 2)])
    with pytest.raises(LookupError, match="no timed row that matches 'F70'"):
        headlines.race_of(headlines.JOBS[0])


@pytest.mark.parametrize(
    ("is_error", "expected"),
    [(False, "1 of 3 cases (0.9 against 0.5)"), (True, "2 of 3 cases (0.2 against 0.5)")],
)
def test_a_peers_lead_in_quality_is_reported(monkeypatch, is_error, expected):
    peers = "first 0.4, second 0.9", "0.501", "0.2"
    store(monkeypatch, [Row("… score", "0.5", peer) for peer in peers])
    quality = losses.Quality("tsne", "score", "It leads", is_error)
    monkeypatch.setattr(losses, "QUALITIES", [quality])
    assert [*losses.worse()] == [f"It leads in {expected}."]
