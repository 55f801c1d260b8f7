"""``manifit.map_table``."""

from collections.abc import Mapping, Sequence
from typing import Any

from manifit._runtime.errors import InputError, listing
from manifit._runtime.files import PathLike, file_of
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.warning import recording
from manifit._table.names import as_names
from manifit._table.read.options import Options
from manifit._table.read.sources import with_column
from manifit._table.table import reading_of
from manifit._table.write.writers import check_table_output, with_results, write_table
from manifit._workflow import files
from manifit._workflow.cell_results import mapped_cells
from manifit._workflow.map.drawing import view_of
from manifit._workflow.map.table_map import TableMap


def map_table(
    data: Any,
    method: str | Sequence[str] = "tsne",
    *,
    clusters: bool = False,
    resolution: float | None = None,
    batch: Any = None,
    color: Any = (),
    hover: str | Sequence[str] = (),
    image: str | None = None,
    ignore: str | Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    distance: str = "euclidean",
    perplexity: float = 30,
    neighbors: int | None = None,
    scale: str = "auto",
    text_model: str | None = None,
    checkpoint: PathLike | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    output: PathLike | None = None,
    coords: PathLike | None = None,
    traits: PathLike | None = None,
    save: PathLike | None = None,
    **reading: Any,
) -> TableMap:
    """Map a table's rows so that similar ones lie together, as ``manifit map`` does.

    Parameters
    ----------
    data : path, Table, data frame, AnnData, array, sparse matrix or list of dicts
        The rows. They may hold text, dates and missing values.
    method : {"tsne", "umap", "densmap", "lle", "eigenmaps", "pca"} or a list, default="tsne"
        Several share one neighbour search and one page. New rows are placed on the first.
    clusters : bool, default=False
        Whether to find clusters at three levels of detail, and name them. ``resolution`` and
        ``traits`` imply it.
    resolution : float, default=None
        More gives more clusters. The default is 1.
    batch : str or array of shape (n_rows,), default=None
        The column of batches, such as samples or sites, whose effect :class:`Harmony` is to remove.
        It is no feature.
    color : str, sequence of str or array of shape (n_rows,), default=()
        Genes or columns to colour the page by. Such a column is no feature.
    hover : str or sequence of str, default=()
        The columns to show under the pointer.
    image : str, default=None
        The shape in which to show each row as a picture, such as ``"28x28"`` or ``"32x32x3"``.
    ignore : str or sequence of str, default=()
        Columns that are no features, and name no cluster. The page still shows them, unless they
        are in ``drop``.
    types : dict, default=None
        The kinds of some columns, as for :class:`TableEncoder`.
    distance : {"euclidean", "cosine"}, default="euclidean"
        How the distance between rows is measured.
    perplexity : float, default=30
        The size of t-SNE's neighbourhoods.
    neighbors : int, default=None
        The number of neighbours of each row. By default each method chooses.
    scale : {"auto", "columns", "common", "none"}, default="auto"
        How numbers are scaled, as for :class:`TableEncoder`.
    text_model : str, default=None
        A pretrained sentence model for the columns of text, as for :class:`TableEncoder`.
    checkpoint : str or path, default=None
        Where t-SNE keeps its progress, and resumes from.
    random_state : int, default=0
        Seeds every random choice.
    n_jobs : int, default=None
        The number of threads. The default is as many as BLAS may use.
    output : str or path, default=None
        Where to write the page, or a ``.png``, ``.svg`` or ``.pdf``.
    coords : str or path, default=None
        Where to write the rows with their places, as a table or as a copy of an ``.h5ad``.
    traits : str or path, default=None
        Where to write what sets each cluster apart.
    save : str or path, default=None
        Where to :func:`save` the map. The file holds the encoded rows.
    **reading
        Any arguments of :func:`read_table`, such as ``normalize`` or ``drop``. The counts of an
        AnnData are normalised unless ``normalize=False``.

    Returns
    -------
    TableMap
        It has the ``points``, ``clusters``, ``traits``, ``novelty`` and ``quality``. A notebook
        displays it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from manifit import map_table
    >>> irises = map_table(load_iris().data, clusters=True)
    >>> irises.points.shape, irises.quality.trustworthiness > 0.95
    ((150, 2), True)
    """
    options = Options.for_distances(**reading)
    files.check_page(output, files.FIGURES)
    check_table_output(file_of(traits))
    files.check_files([output, save, checkpoint, traits, coords], inputs=[data, options.labels])
    with recording(passed_on=True) as warnings:
        table = files.read_data(data, options, coords)
        if len(getattr(color, "shape", ())) == 1 and len(color) == len(table):
            table, color = with_column(table, color, "color")
        table, batch = with_column(table, _one_batch_column(batch, len(table)), "batch")
        view = view_of(table, as_names(color), as_names(hover), as_names(ignore), batch, image)
        mapped = TableMap(
            method,
            resolution=1.0 if resolution is None and (clusters or traits) else resolution,
            batch=batch,
            features=[*options.features] or None,
            ignore=view.aside,
            types=types,
            distance=distance,
            perplexity=perplexity,
            neighbors=neighbors,
            scale=scale,
            text_model=text_model,
            reading=reading_of(table),
            random_state=random_state,
            n_jobs=n_jobs,
        )._fit(table, view, warnings, checkpoint)
    if output is not None:
        mapped.page(output)
        listener().say(f"wrote {output}")
    listener().result(mapped)
    if coords is not None and files.wants_h5ad(coords):
        files.write_cells(data, mapped_cells(table, mapped), coords)
    elif coords is not None:
        rows = with_results(table, mapped._added_columns(), file_of(coords))
        files.write_rows([rows], coords)
    if traits is not None:
        write_table(mapped.traits, traits)
        listener().say(f"wrote {traits}")
    files.save_model(mapped, save)
    return mapped


def _one_batch_column(batch: Any, rows: int) -> Any:
    """Refuse several names. A second ``--batch`` would otherwise replace the first unseen."""
    if not isinstance(batch, list | tuple) or len(batch) == rows:
        return batch
    if len(batch) > 1 and all(isinstance(name, str) for name in batch):
        fault = f"takes one column, or a label for each row, and not {listing(batch, 3)}"
        raise InputError(f"{option('batch')} {fault}; join several columns into one")
    return batch[0] if len(batch) == 1 else batch
