"""The public names, signatures and flags. Run this module to record a change.

A program that follows the released manual keeps working. A change that would break one is made
only where users gain, with its upgrade step in CHANGELOG.md, and with no alias or shim.
"""

import dataclasses
import inspect
from pathlib import Path

import typer

import manifit
from manifit._cli.app import app

PINNED = Path(__file__).with_name("public_surface.txt")


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def members(kind):
    """Those that manifit defines. Inherited ones are scikit-learn's to keep."""
    own = [vars(base) for base in kind.__mro__ if base.__module__.startswith("manifit.")]
    for name in sorted({name for names in own for name in names if not name.startswith("_")}):
        member = getattr(kind, name)
        if isinstance(member, property):
            yield name
        elif callable(member) and not name.endswith("_request"):  # Those are scikit-learn's.
            yield name + signature(member)
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    stored = {*getattr(kind, "_stored", {}).values(), *(field.name for field in fields)}
    if public := sorted(name for name in stored if not name.startswith("_")):
        yield "{" + ", ".join(public) + "}"


def python_surface():
    for name in manifit.__all__:
        found = getattr(manifit, name)
        built = not inspect.isclass(found) or hasattr(found, "fit")  # Results are only read.
        yield name + (signature(found) if built else "")
        if inspect.isclass(found):
            yield from (f"{name}.{member}" for member in members(found))


def command_surface():
    root = typer.main.get_command(app)
    for name, command in [("", root), *sorted(root.commands.items())]:
        for flag in command.params:
            spelt = "/".join(flag.opts + flag.secondary_opts) + "..." * flag.multiple
            default = "" if flag.required or flag.default is None else f" = {flag.default}"
            yield " ".join(filter(None, ["manifit", name, spelt])) + default


def surface():
    return [*python_surface(), *command_surface()]


def test_signatures_and_flags_are_as_pinned():
    assert surface() == PINNED.read_text().splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n")
