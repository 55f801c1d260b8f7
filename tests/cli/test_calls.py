"""Every flag of a command is an argument of its public call, with the same default."""

import inspect

import pytest
import typer

import manifit
from manifit._cli.app import app
from tests.commands import run

COMMANDS = typer.main.get_command(app).commands
CALLS = {"fit": "compare", "label": "label_table", "map": "map_table", "predict": "predict"}
CALLS |= {"check": "check", "export": "export"}
VALUES = {"types": "a=text", "costs": "a=7"}
JOINED = {"rises": "monotonic", "falls": "monotonic"}
READING = inspect.signature(manifit.read_table).parameters
# What `regress` prints and writes comes from its result.
OF_THE_RESULT = {
    "effects": "marginal_effects",
    "new": "predict",
    "output": "write",
    "predictions": "predict",
    "ratios": "ratios",
    "tests": "joint_tests",
}


def flags_of(command):
    return [flag for flag in COMMANDS[command].params if not flag.required and flag.name != "json"]


def test_every_command_is_covered():
    assert {*COMMANDS} == {*CALLS, "regress", "show", "demo", "compile"}
    assert not flags_of("show")


@pytest.mark.parametrize("command", CALLS)
def test_each_flag_reaches_the_argument_of_its_name(command, monkeypatch):
    parameters, calls = (
        {**READING, **inspect.signature(getattr(manifit, CALLS[command])).parameters},
        [],
    )
    monkeypatch.setitem(vars(manifit), CALLS[command], lambda *_, **given: calls.append(given))
    files = ["file"] * sum(flag.required for flag in COMMANDS[command].params)
    files = ["file", "-o", "file"] if command == "export" else files
    run([command, *files])
    (defaults,) = calls
    assert all(parameters[n].default == own for n, own in defaults.items() if n != "output")
    for flag in flags_of(command):
        value = [] if flag.is_flag else [VALUES.get(flag.name, "7")]
        run([command, *files, flag.opts[0], *value])
        changed = {name for name, own in calls[-1].items() if own != defaults.get(name)}
        assert changed == {JOINED.get(flag.name, flag.name)} <= parameters.keys()


def test_each_flag_of_regress_is_an_argument_or_a_method_of_its_result():
    arguments = {*inspect.signature(manifit.regress).parameters, *READING, "robust_kind"}
    assert {flag.name for flag in flags_of("regress")} - arguments == OF_THE_RESULT.keys()
    assert all(hasattr(manifit.Regression, method) for method in OF_THE_RESULT.values())
