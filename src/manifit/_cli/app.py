"""The commands and their flags, which are the arguments of the public call that each makes.

Nothing heavy is imported until a command runs, which keeps ``--help`` quick.
"""

import atexit
import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from manifit import __version__
from manifit._cli.calls import calls
from manifit._cli.portability import arguments, print_any_character
from manifit._cli.reading import option, reads_table
from manifit._cli.stopping import stopping_cleanly
from manifit._core.registry import MAPS, MODEL_NAMES
from manifit._runtime.memory import spare_addresses

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="A table, a matrix or a folder of Parquet files; - is standard input."
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by --save.")]
Ignore = Annotated[
    list[str] | None, option("Do not use this column as a feature. May be repeated.", metavar="COL")
]
Features = Annotated[
    list[str] | None, option("Use only these columns, such as a,b or 'pixel*'.", metavar="COLS")
]
Types = Annotated[
    list[str] | None,
    option(
        "A column's kind: number, category, code, boolean, date, vector, text or ignore. "
        "May be repeated.",
        "--type",
        metavar="COL=KIND",
    ),
]
TextModel = Annotated[
    str | None,
    option("Embed text with this sentence model, from the hub or a folder.", metavar="NAME"),
]
Save = Annotated[Path | None, option("Write a file for `manifit predict`.", metavar="MODEL")]
Page = Annotated[Path, option("The page to write.", "--output", "-o", metavar="PAGE")]
Output = Annotated[
    Path,
    option(
        "The .csv, .jsonl, .parquet, .xlsx or .h5ad to write; - is standard output.",
        "--output",
        "-o",
        metavar="TABLE",
    ),
]
Distance = Annotated[
    str, option("How the distance between rows is measured.", metavar="euclidean|cosine")
]
Neighbors = Annotated[int | None, option("The number of neighbours of each row.", metavar="K")]
Scale = Annotated[
    str, option("How numeric columns are scaled.", metavar="auto|columns|common|none")
]
_TARGET = option(
    "The column to predict. The default is the one from --labels.", "--target", metavar="COL"
)
Threshold = Annotated[
    str | None,
    option(
        "Of two classes, decide for CLASS at this probability. The default class is that of a "
        "saved model's threshold, or else a rare class, or else 1, true or yes.",
        metavar="[CLASS=]P",
    ),
]
Seed = Annotated[
    int, typer.Option("--seed", min=0, max=2**32 - 1, help="Seeds every random choice.")
]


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
        Path, option("The folder to write to.", "--output", "-o", metavar="DIR")
    ] = Path("out"),
) -> None:
    """Map and fit scikit-learn's digits."""
    from manifit._cli.commands.demo import run_demo

    run_demo(output)


@app.command("map")
@reads_table
@calls("map_table")
def map_(
    file: File,
    reading: dict[str, Any],
    method: Annotated[
        list[str] | None,
        option("The kind of map. The default is tsne. May be repeated.", metavar="|".join(MAPS)),
    ] = None,
    color: Annotated[
        list[str] | None,
        option(
            "Colour by this gene, or by this column, which is then no feature. May be repeated.",
            metavar="COL",
        ),
    ] = None,
    clusters: Annotated[
        bool, option("Find clusters, and name them on the map.", "--clusters")
    ] = False,
    resolution: Annotated[
        float | None, option("More gives more clusters. The default is 1.", metavar="R")
    ] = None,
    batch: Annotated[
        list[str] | None,
        option("Remove the effect of this column, such as the sample or the site.", metavar="COL"),
    ] = None,
    traits: Annotated[
        Path | None, option("Write what sets each cluster apart.", metavar="TABLE")
    ] = None,
    hover: Annotated[
        list[str] | None,
        option("Show this column under the pointer. May be repeated.", metavar="COL"),
    ] = None,
    image: Annotated[str | None, option("Show the rows as pictures.", metavar="HxW")] = None,
    features: Features = None,
    ignore: Ignore = None,
    types: Types = None,
    output: Annotated[
        Path,
        option("The page, or the .png, .svg or .pdf, to write.", "--output", "-o", metavar="PAGE"),
    ] = Path("map.html"),
    coords: Annotated[Path | None, option("Write the rows' coordinates.", metavar="TABLE")] = None,
    save: Save = None,
    distance: Distance = "euclidean",
    perplexity: Annotated[float, option("The size of t-SNE's neighbourhoods.", metavar="P")] = 30,
    neighbors: Neighbors = None,
    scale: Scale = "auto",
    checkpoint: Annotated[
        Path | None, option("Keep t-SNE's progress here, and resume from it.", metavar="FILE")
    ] = None,
    random_state: Seed = 0,
    text_model: TextModel = None,
) -> None:
    """Draw a map of a table's rows."""


@app.command()
@reads_table
@calls("compare")
def fit(
    file: File,
    reading: dict[str, Any],
    y: Annotated[list[str] | None, _TARGET] = None,
    models: Annotated[
        list[str] | None,
        option(f"Try only these: {', '.join(MODEL_NAMES)}.", "--model", metavar="NAME"),
    ] = None,
    features: Features = None,
    ignore: Ignore = None,
    types: Types = None,
    output: Page = Path("report.html"),
    hover: Annotated[
        list[str] | None,
        option(
            "Show this column in the report, though the model does not use it. May be repeated.",
            metavar="COL",
        ),
    ] = None,
    save: Save = None,
    json: Annotated[bool, option("Print the scores as JSON.", "--json")] = False,
    metric: Annotated[
        str | None, option("The score, such as r2, mae, mape, accuracy or roc_auc.", metavar="NAME")
    ] = None,
    sample_weight: Annotated[
        str | None,
        option("How much each row counts, in fits and in scores.", "--weight", metavar="COL"),
    ] = None,
    exposure: Annotated[
        str | None, option("Each row's time at risk. The model learns a rate.", metavar="COL")
    ] = None,
    quantile: Annotated[
        float | None, option("Predict what this share of the rows will not exceed.", metavar="P")
    ] = None,
    costs: Annotated[
        list[str] | None,
        option(
            "The cost of missing a row of a class, if not 1. May be repeated.",
            "--cost",
            metavar="CLASS=COST",
        ),
    ] = None,
    rises: Annotated[
        list[str] | None,
        option("The prediction may only rise with this column. May be repeated.", metavar="COL"),
    ] = None,
    falls: Annotated[
        list[str] | None,
        option("The prediction may only fall with this column. May be repeated.", metavar="COL"),
    ] = None,
    task: Annotated[
        str | None,
        option("The default is guessed from the target.", metavar="classification|regression"),
    ] = None,
    groups: Annotated[
        str | None,
        option("Keep rows with one value of this column in one fold.", "--group", metavar="COL"),
    ] = None,
    time: Annotated[
        str | None, option("Test on rows that come later in this column.", metavar="COL")
    ] = None,
    shuffle: Annotated[
        bool, option("Shuffle the folds, even where that flatters the score.", "--shuffle")
    ] = False,
    test: Annotated[
        Path | None, option("Score the winner on these rows too.", metavar="FILE")
    ] = None,
    test_labels: Annotated[
        Path | None, option("The same as --labels, for the test rows.", metavar="FILE")
    ] = None,
    budget: Annotated[
        float, option("The time allowed for the whole command.", metavar="SECONDS")
    ] = 300,
    degree: Annotated[int, option("Add products of the numeric columns.", metavar="D")] = 1,
    penalty: Annotated[
        str | None,
        option(
            "The logistic model's penalty. The last two give p-values.", metavar="l2|l1|none|firth"
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        option("Run the folds, or hold a large table, on this Dask cluster.", metavar="ADDRESS"),
    ] = None,
    random_state: Seed = 0,
    text_model: TextModel = None,
    threshold: Threshold = None,
) -> None:
    """Cross-validate models that predict a column."""


@app.command()
@reads_table
def regress(
    file: File,
    formulas: Annotated[
        list[str],
        typer.Argument(
            metavar="FORMULA...", help='Such as "y ~ a + b | person". Several go side by side.'
        ),
    ],
    reading: dict[str, Any],
    family: Annotated[
        str, option("gaussian, binomial, poisson, negative-binomial or gamma.", metavar="NAME")
    ] = "gaussian",
    cluster: Annotated[
        list[str] | None,
        option("Cluster the errors by this column. May be given twice.", metavar="COL"),
    ] = None,
    robust: Annotated[
        bool | None,
        option("Allow unequal variances, or insist on the usual errors.", "--robust/--no-robust"),
    ] = None,
    robust_kind: Annotated[
        str | None,
        option("Their kind. With --cluster, HC3 is the jackknife.", metavar="HC0|HC1|HC2|HC3"),
    ] = None,
    weights: Annotated[str | None, option("Each row's inverse variance.", metavar="COL")] = None,
    offset: Annotated[
        str | None, option("A term whose coefficient is 1, such as 'log(years)'.", metavar="TERM")
    ] = None,
    reference: Annotated[
        list[str] | None,
        option("Measure a factor from this level. May be repeated.", metavar="COL=LEVEL"),
    ] = None,
    level: Annotated[float, option("The confidence of the intervals.", metavar="P")] = 0.95,
    ratios: Annotated[bool, option("Show odds ratios or rate ratios.", "--ratios")] = False,
    effects: Annotated[bool, option("Show average marginal effects.", "--effects")] = False,
    tests: Annotated[bool, option("Also test each term as a whole.", "--tests")] = False,
    output: Annotated[
        list[Path] | None,
        option(
            "Write a table (.csv, .tsv, .xlsx, .parquet, .html, .md or .tex), or draw a .png, .svg "
            "or .pdf. May be repeated.",
            "--output",
            "-o",
            metavar="FILE",
        ),
    ] = None,
    predictions: Annotated[
        Path | None, option("Write the rows with predictions and intervals.", metavar="TABLE")
    ] = None,
    new: Annotated[Path | None, option("Predict these rows instead.", metavar="FILE")] = None,
) -> None:
    """Fit a regression from a formula, with errors fit to publish."""
    from manifit._cli.commands.regress import regress_file

    if odd := [item for item in reference or () if "=" not in item]:
        raise typer.BadParameter(f'"{odd[0]}" is not COL=LEVEL', param_hint="--reference")
    settings = {
        "family": family,
        "cluster": cluster,
        "robust": robust_kind or robust,
        "weights": weights,
        "offset": offset,
        "reference": dict(item.split("=", 1) for item in reference or ()),
        "level": level,
    }
    regress_file(
        file,
        reading,
        formulas,
        settings,
        ratios=ratios,
        effects=effects,
        tests=tests,
        outputs=output or [],
        new_rows=new,
        predictions=predictions,
    )


@app.command()
@reads_table
@calls("label_table")
def label(
    file: File,
    reading: dict[str, Any],
    target: Annotated[str | None, _TARGET] = None,
    features: Features = None,
    ignore: Ignore = None,
    types: Types = None,
    output: Output = Path("-"),
    distance: Distance = "euclidean",
    neighbors: Neighbors = None,
    scale: Scale = "auto",
    random_state: Seed = 0,
    text_model: TextModel = None,
) -> None:
    """Fill in a label column, and check its labels."""


@app.command()
@reads_table
@calls("predict")
def predict(
    model: ModelFile,
    file: File,
    reading: dict[str, Any],
    output: Output = Path("-"),
    page: Annotated[
        Path | None,
        option(
            "Draw the rows on the saved map, as a page or a .png, .svg or .pdf.",
            "--page",
            metavar="PAGE",
        ),
    ] = None,
    allow_missing: Annotated[
        bool, option("Go on if some columns or genes are missing.", "--allow-missing")
    ] = False,
    text_model: Annotated[
        str | None,
        option("The model's sentence model: a name to download, or a folder.", metavar="NAME"),
    ] = None,
    interval: Annotated[
        float | None,
        option("Add bounds, or classes, that hold the truth this often.", metavar="LEVEL"),
    ] = None,
    explain: Annotated[int, option("Add each row's main reasons.", metavar="K")] = 0,
    threshold: Threshold = None,
    exposure: Annotated[
        str | None, option("Another column of exposures, or one for all the rows.", metavar="COL|N")
    ] = None,
) -> None:
    """Apply a saved model or map to a table."""


@app.command()
@reads_table
@calls("check")
def check(
    model: ModelFile,
    file: File,
    reading: dict[str, Any],
    output: Page = Path("check.html"),
    json: Annotated[bool, option("Print the findings as JSON.", "--json")] = False,
) -> None:
    """See whether a saved model or map holds on new rows. Exits with 1 if not."""


@app.command()
def show(
    model: ModelFile,
    json: Annotated[bool, option("Print its inputs and its decision as JSON.", "--json")] = False,
) -> None:
    """Describe a saved model or map."""
    from manifit import describe
    from manifit._cli.terminal import reporting

    with reporting(as_json=json) as terminal:
        terminal.result(describe(model))


@app.command()
@calls("export")
def export(
    model: ModelFile,
    output: Annotated[Path, option("The .onnx file to write.", "--output", "-o", metavar="FILE")],
    interval: Annotated[
        float | None,
        option(
            "How often its bounds, or classes, hold the truth. The default is 0.9.", metavar="LEVEL"
        ),
    ] = None,
) -> None:
    """Write a saved model as ONNX, from raw columns to its answer."""


@app.command("compile")
def compile_() -> None:
    """Compile the kernels that this install lacks, on all cores."""
    from manifit._cli.commands.compile import compile_kernels

    compile_kernels()


def main() -> None:
    """Run the command line."""
    # Searching the objects of SciPy and Numba for garbage, as they are imported and again at exit,
    # would be a third of a short command. ``reporting`` starts the collector again.
    gc.disable()
    atexit.register(gc.freeze)
    print_any_character()
    spare_addresses()
    with stopping_cleanly():
        app(arguments(), prog_name="manifit", windows_expand_args=False)
