"""The one way in which tests run a command in this process."""

from typer.testing import CliRunner

from manifit._cli.app import app


def run(*words, status=0, **options):
    """Run ``manifit`` with these words, or one line of them, and require this exit status.

    With ``status=None`` any will do. The result has ``stdout``, ``stderr`` and ``exit_code``.
    """
    line = words[0] if len(words) == 1 else words
    line = line if isinstance(line, str) else [*map(str, line)]
    done = CliRunner().invoke(app, line, catch_exceptions=False, **options)
    assert status in (None, done.exit_code), done.stderr
    return done
