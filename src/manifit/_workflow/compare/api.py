"""``manifit.compare``."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from manifit._core.validation import check_number
from manifit._rows.cluster import connected
from manifit._runtime.errors import InputError
from manifit._runtime.files import PathLike
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.threads import use_threads
from manifit._runtime.warning import recording
from manifit._selection.budget import Budget
from manifit._table.names import as_names
from manifit._table.read.options import Options
from manifit._workflow import files
from manifit._workflow.compare.comparison import compare_models
from manifit._workflow.compare.large.sampling import sample_of
from manifit._workflow.compare.large.source import ROLES, LargeTable, opened
from manifit._workflow.compare.result import Comparison
from manifit._workflow.compare.settings import BUDGET, CompareSettings
from manifit._workflow.compare.test_rows import read_test


def compare(
    X: Any,
    y: Any = None,
    *,
    models: Sequence[str | tuple[str, Any]] = (),
    task: str | None = None,
    metric: str | Callable[..., float] | None = None,
    sample_weight: Any = None,
    exposure: Any = None,
    quantile: float | None = None,
    costs: Mapping[Any, float] | None = None,
    monotonic: Mapping[Any, int] | None = None,
    groups: Any = None,
    time: Any = None,
    shuffle: bool = False,
    ignore: str | Sequence[str] = (),
    test: Any = None,
    test_labels: PathLike | None = None,
    budget: float = BUDGET,
    types: Mapping[str, str] | None = None,
    degree: int = 1,
    penalty: str | None = None,
    threshold: float | Mapping[Any, float] | None = None,
    text_model: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    hover: str | Sequence[str] = (),
    output: PathLike | None = None,
    save: PathLike | None = None,
    **reading: Any,
) -> Comparison:
    """Find which model predicts ``y`` best, and how well, as ``manifit fit`` does.

    Each model is tuned and fitted inside each of five folds, or of fewer if the table is large.
    Unless you name the models, one stops once it can neither win nor improve the blend. While a
    Dask client is open, the folds run on its cluster. Ctrl-C keeps the models that have finished.

    A large Parquet file, folder or Dask collection is never read whole. The models then race on a
    sample, those that scale are fitted to all but some held-out rows, and the findings say so.

    Parameters
    ----------
    X : path, Table, data frame, AnnData, array, sparse matrix or list of dicts
        The rows. They may hold text, dates and missing values.
    y : str or array of shape (n_rows,), default=None
        The target, or the name of its column. The default is the column from ``labels``. Rows
        where it is missing are left out, as is a class of only one row.
    models : sequence of str or (str, estimator), default=()
        The default is all that suit the task, of ``"linear"``, ``"ridge"``, ``"lasso"``,
        ``"elastic-net"``, ``"huber"``, ``"quantile"``, ``"poisson"``, ``"gamma"``, ``"logistic"``,
        ``"perceptron"``, ``"linear-svm"``, ``"kernel"``, ``"trees"``, ``"mlp"`` and ``"blend"``.
        ``"svm"`` holds training rows, and so is tried only when named. A pair is your own estimator
        under a name of your choice, and is scored on the same folds. One of manifit's gets encoded
        features, and may win. Another library's gets the columns as you gave them or, if it refuses
        those, the encoded features, and is never refitted.
    task : {"classification", "regression"}, default=None
        By default text, or a few whole numbers, are classes.
    metric : str or callable, default=None
        Such as ``"roc_auc"``, ``"mae"``, ``"mape"`` or ``"rmsle"``. For a number, it also chooses
        the loss that the models are fitted with. The default is ``"r2"`` or ``"accuracy"``, unless
        one class holds over 80% of the rows. It is then ``"average_precision"``, or with more
        classes ``"f1_macro"``. An exposure, a quantile and costs each have their own. A callable
        is a function of the truth and the predictions, or one of scikit-learn's scorers.
    sample_weight : str or array of shape (n_rows,), default=None
        How much each row counts, in both fitting and scoring. A row of weight 0 is left out.
    exposure : str or array of shape (n_rows,), default=None
        Each row's time at risk, or other size. The model learns a rate, and predicts that times a
        new row's exposure, which it reads from the same column.
    quantile : float, default=None
        Predict the number that this share of the targets will not exceed, in place of the mean.
    costs : dict, default=None
        The cost of missing a row of each class, such as ``{"bad": 5}``. Other classes cost 1. The
        model decides for the class whose expected cost is least.
    monotonic : dict, default=None
        For some columns, 1 if the prediction may only rise with it, or -1 if it may only fall. For
        two classes that is the probability of the one that is 1, true or yes, or else of the
        costlier, the threshold's, the rare or the second one. The findings name it.
    groups : str or array of shape (n_rows,), default=None
        Rows of one group stay in one fold. A column that is named is no feature.
    time : str or array of dates or numbers, default=None
        Each fold is tested on later rows than it was fitted to, and with ``groups`` on new groups.
    shuffle : bool, default=False
        Whether to insist on shuffled folds. By default, if a column names a repeated entity or a
        time, and shuffling would clearly flatter the score, the folds follow that column.
    ignore : str or sequence of str, default=()
        Other columns that are no features.
    test : path, Table, data frame, or a pair of X and y, default=None
        Rows on which only the winner is scored. They are read as the training rows were.
    test_labels : str or path, default=None
        What ``labels`` is to the training rows, for those.
    budget : float, default=300.0
        Seconds for the whole call, with the refit and any report. The first model always finishes.
    types : dict, default=None
        The kinds of some columns, as for :class:`TableEncoder`.
    degree : int, default=1
        Add the products of the numeric columns up to this degree.
    penalty : {"l2", "l1", "none", "firth"}, default=None
        That of the logistic model. The default is ``"l2"``, and the last two give p-values.
    threshold : float or dict, default=None
        For two classes, the probability at which the model calls a row the rare one, or else
        the one that is 1, true or yes. ``{"bad": 0.2}`` names the class. The default is the one
        with the best F1 if a class has 70% of the rows, and otherwise the likelier class wins.
    text_model : str, default=None
        A pretrained sentence model for the columns of text, as for :class:`TableEncoder`.
    random_state : int, default=0
        Seeds the folds and the models.
    n_jobs : int, default=None
        The number of threads. The default is as many as BLAS may use.
    scheduler : str, default=None
        The address of a Dask cluster to run the folds on, or to hold the rows of a large table.
    hover : str or sequence of str, default=()
        Columns for the report to show beside those that the model uses, such as an identifier.
    output : str or path, default=None
        Where to write the report.
    save : str or path, default=None
        Where to :func:`save` the best model.
    **reading
        Any arguments of :func:`read_table`, such as ``encoding`` or ``drop``.

    Returns
    -------
    Comparison
        The scores, the best model refitted to all the rows, and a method for the report.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from manifit import compare
    >>> found = compare(*load_wine(return_X_y=True), models=["logistic"])
    >>> found.trials[0].score > 0.95 > 0.4 > found.baseline.score
    True
    """
    check_number("random_state", random_state, 0, 2**32 - 1, integer=True)
    check_number("budget", 1 if budget == float("inf") else budget, above=True)
    options, allowance = Options.of(**reading), Budget(budget, listener().began)
    settings = CompareSettings(
        y,
        groups=groups,
        time=time,
        shuffle=bool(shuffle),
        ignore=as_names(ignore),
        types=types,
        task=task,
        metric=metric,
        sample_weight=sample_weight,
        exposure=exposure,
        quantile=quantile,
        costs=costs,
        monotonic=monotonic,
        models=[models] if isinstance(models, str) else models,
        budget=budget,
        degree=degree,
        penalty=penalty,
        threshold=threshold,
        text_model=text_model,
        random_state=random_state,
        reading=options.arguments(),
    )
    files.check_page(output)
    files.check_files([output, save], inputs=[X, options.labels, test, test_labels])
    if test_labels is not None and test is None:
        belonging = f"{option('test_labels')} belong to the rows of {option('test')}"
        raise InputError(f"{belonging}; name that file too")
    with connected(scheduler), use_threads(n_jobs), recording(passed_on=True) as warnings:
        found = _compared(X, options, settings, (test, test_labels), hover, warnings, allowance)
    listener().notes(found.notes)
    with allowance.uncut("saving the model"):
        files.save_model(found.model, save)
    listener().result(found)
    if output is not None:
        with use_threads(n_jobs), allowance.uncut("writing the report"):
            found._report(output, allowance.left())
        listener().say(f"wrote {output}")
    if overrun := allowance.overrun():
        found.notes.append(overrun)
        listener().say(overrun)
    return found


def _compared(
    X: Any,
    options: Options,
    settings: CompareSettings,
    test: tuple[Any, PathLike | None],
    hover: str | Sequence[str],
    warnings: Mapping[str, Any],
    budget: Budget,
) -> Comparison:
    """Read the table, or a sample of one that is too large, and compare the models on it."""
    by_row = {role: getattr(settings, role) for role in ROLES}
    with ExitStack() as stack:
        with budget.uncut("reading the table"):
            if isinstance(source := stack.enter_context(opened(X, options, by_row)), LargeTable):
                sample = sample_of(source, settings)
                table, X = sample.problem.table, None
            else:
                X, settings = source.X, settings._replace(**source.by_row)
                table, sample = files.read_data(X, options), None
            shown = [table.column(name).name for name in as_names(hover)]
            test_table = None if test[0] is None else read_test(*test, table)
        return compare_models(table, X, settings, test_table, shown, warnings, budget, sample)
