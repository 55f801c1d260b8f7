"""The commands and their arguments.

Nothing heavy is imported until a command runs, which keeps ``--help`` quick.
"""

from pathlib import Path
from typing import Annotated

import typer

from manifit import __version__
from manifit._core.registry import MODELS

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(help: str, *names: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(*names, help=help, metavar=metavar)


File = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, .npy, IDX or LIBSVM file.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by --save.")]
Labels = Annotated[Path | None, _option("More columns, joined by row.", metavar="FILE")]
Decimal = Annotated[str | None, _option("The decimal mark, if in doubt.", metavar=".|,")]
Ignore = Annotated[list[str] | None, _option("Not a feature. May be repeated.", metavar="COL")]
Save = Annotated[Path | None, _option("Write a file for `manifit predict`.", metavar="MODEL")]
Page = Annotated[Path, _option("The page to write.", "--output", "-o", metavar="PAGE")]
Csv = Annotated[
    Path | None,
    _option("The table to write; else standard output.", "--output", "-o", metavar="CSV"),
]
Distance = Annotated[str, _option("Between rows.", metavar="euclidean|cosine")]
Neighbors = Annotated[int | None, _option("Neighbours of each row.", metavar="K")]
Scale = Annotated[str, _option("Of numeric columns.", metavar="auto|columns|common|none")]
Target = Annotated[str | None, _option("What to predict; else the --labels.", metavar="COL")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds every random choice.")]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"manifit {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Map a table, and fit models to it."""


@app.command()
def demo(
    output: Annotated[
        Path, _option("The folder to write to.", "--output", "-o", metavar="DIR")
    ] = Path("out"),
) -> None:
    """Map and fit scikit-learn's digits."""
    from manifit._cli import commands

    commands.demo(output)


@app.command("map")
def map_(
    file: File,
    method: Annotated[str, _option("The kind of map.", metavar="tsne|lle|eigenmaps|pca")] = "tsne",
    color: Annotated[str | None, _option("Colour by it; not a feature.", metavar="COL")] = None,
    ignore: Ignore = None,
    output: Page = Path("map.html"),
    coords: Annotated[Path | None, _option("Write the rows' coordinates.", metavar="CSV")] = None,
    save: Save = None,
    distance: Distance = "euclidean",
    perplexity: Annotated[float, _option("The size of t-SNE's neighbourhoods.", metavar="P")] = 30,
    neighbors: Neighbors = None,
    scale: Scale = "auto",
    labels: Labels = None,
    decimal: Decimal = None,
    seed: Seed = 0,
) -> None:
    """Draw a map of a table's rows."""
    from manifit._cli import commands

    commands.map_file(
        commands.Source(file, labels, decimal),
        color=color,
        ignore=ignore or [],
        page=output,
        coords=coords,
        model_file=save,
        method=method,
        distance=distance,
        perplexity=perplexity,
        neighbors=neighbors,
        scale=scale,
        seed=seed,
    )


@app.command()
def fit(
    file: File,
    target: Target = None,
    model: Annotated[
        list[str] | None, _option(f"Try only these: {', '.join(MODELS)}.", metavar="NAME")
    ] = None,
    ignore: Ignore = None,
    output: Page = Path("report.html"),
    save: Save = None,
    json: Annotated[bool, _option("Print the scores as JSON.", "--json")] = False,
    metric: Annotated[
        str | None, _option("Such as r2, accuracy or roc_auc.", metavar="NAME")
    ] = None,
    task: Annotated[
        str | None, _option("Else guessed.", metavar="classification|regression")
    ] = None,
    degree: Annotated[int, _option("Add products of the numeric columns.", metavar="D")] = 1,
    penalty: Annotated[
        str | None, _option("Of logistic; the last two give p-values.", metavar="l2|l1|none|firth")
    ] = None,
    labels: Labels = None,
    decimal: Decimal = None,
    seed: Seed = 0,
) -> None:
    """Cross-validate models that predict a column."""
    from manifit._cli import commands

    commands.fit_file(
        commands.Source(file, labels, decimal),
        target=target,
        page=output,
        model_file=save,
        as_json=json,
        models=model or [],
        ignore=ignore or [],
        metric=metric,
        task=task,
        degree=degree,
        penalty=penalty,
        seed=seed,
    )


@app.command()
def label(
    file: File,
    target: Target = None,
    ignore: Ignore = None,
    output: Csv = None,
    distance: Distance = "euclidean",
    neighbors: Neighbors = None,
    scale: Scale = "auto",
    labels: Labels = None,
    decimal: Decimal = None,
    seed: Seed = 0,
) -> None:
    """Fill in a label column, and check its labels."""
    from manifit._cli import commands

    commands.label_file(
        commands.Source(file, labels, decimal),
        target,
        output,
        ignore=ignore or [],
        distance=distance,
        neighbors=neighbors,
        scale=scale,
        seed=seed,
    )


@app.command()
def predict(
    model: ModelFile, file: File, output: Csv = None, labels: Labels = None, decimal: Decimal = None
) -> None:
    """Apply a saved model or map to a table."""
    from manifit._cli import commands

    commands.predict_file(model, commands.Source(file, labels, decimal), output)


@app.command()
def show(model: ModelFile) -> None:
    """Describe a saved model or map."""
    from manifit._cli import commands

    commands.show_file(model)


def main() -> None:
    """Run the command line."""
    app(prog_name="manifit")
