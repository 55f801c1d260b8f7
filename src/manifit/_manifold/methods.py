"""The methods of ``manifit map``."""

from collections.abc import Callable
from functools import partial

from manifit._core.map_method import FittedMap, MapMethod, MapSettings
from manifit._graph.neighbors import NeighborGraph
from manifit._manifold.eigenmaps import LaplacianEigenmaps
from manifit._manifold.lle.estimator import LocallyLinearEmbedding
from manifit._manifold.pca import PCA
from manifit._manifold.tsne.estimator import TSNE, checkpoint_of
from manifit._manifold.umap.estimator import UMAP
from manifit._runtime.arrays import Matrix
from manifit._runtime.errors import counted

ReportProgress = Callable[[int, int], None]  # takes the steps done, and the steps in all


def _new_tsne(settings: MapSettings) -> TSNE:
    return TSNE(
        perplexity=settings.perplexity,
        metric=settings.distance,
        checkpoint=settings.checkpoint,
        random_state=settings.seed,
    )


def _tsne(
    X: Matrix, graph: NeighborGraph, settings: MapSettings, report: ReportProgress
) -> FittedMap:
    model = _new_tsne(settings).set_params(callback=lambda step, steps, _: report(step, steps))
    points = model.fit_transform(X, graph=graph)
    # The callback cannot be saved, and the checkpoint belongs to this run alone.
    return FittedMap(model.set_params(callback=None, checkpoint=None), points)


def _umap_neighbors(settings: MapSettings) -> int:
    return max(15, settings.neighbors or 0)


def _umap(
    X: Matrix,
    graph: NeighborGraph,
    settings: MapSettings,
    report: ReportProgress,
    densmap: bool = False,
) -> FittedMap:
    model = UMAP(max(settings.neighbors or 15, 2), metric=graph.metric, random_state=settings.seed)
    model.set_params(densmap=densmap, callback=lambda epoch, epochs, _: report(epoch, epochs))
    points = model.fit_transform(X, graph=graph)
    return FittedMap(model.set_params(callback=None), points)


def _lle(
    X: Matrix, graph: NeighborGraph, settings: MapSettings, report: ReportProgress
) -> FittedMap:
    neighbors = settings.neighbors or "auto"
    model = LocallyLinearEmbedding(n_neighbors=neighbors, random_state=settings.seed)
    points = model.fit_transform(X, graph=graph)
    if not (scores := model.neighbor_scores_):
        return FittedMap(model, points)
    note = (
        f"chose {counted(model.n_neighbors_, 'neighbour')} from {min(scores)} to {max(scores)}: "
        f"its map best keeps distances along the data ({max(scores.values()):.2f} of 1)"
    )
    return FittedMap(model, points, [note])


def _eigenmaps(
    X: Matrix, graph: NeighborGraph, settings: MapSettings, report: ReportProgress
) -> FittedMap:
    model = LaplacianEigenmaps(
        n_neighbors=settings.neighbors, metric=graph.metric, random_state=settings.seed
    )
    return FittedMap(model, model.fit_transform(X, graph=graph))


def _pca(
    X: Matrix, graph: NeighborGraph, settings: MapSettings, report: ReportProgress
) -> FittedMap:
    model = PCA(min(2, *X.shape), random_state=settings.seed)
    return FittedMap(model, model.fit_transform(X))


MAP_METHODS = {
    "tsne": MapMethod(
        "t-SNE",
        TSNE,
        _tsne,
        graph_neighbors=lambda settings: settings.neighbors or max(int(3 * settings.perplexity), 1),
        check_checkpoint=lambda X, settings: checkpoint_of(_new_tsne(settings), X),
    ),
    "umap": MapMethod(
        "UMAP",
        UMAP,
        _umap,
        graph_neighbors=_umap_neighbors,
        recognises=lambda model: not model.densmap,
    ),
    "densmap": MapMethod(
        "densMAP",
        UMAP,
        partial(_umap, densmap=True),
        caveat="Rows that are drawn loosely vary more than rows that are drawn tightly, though not "
        "in proportion. The gaps between clusters do not measure anything in the data.",
        graph_neighbors=_umap_neighbors,
        recognises=lambda model: bool(model.densmap),
    ),
    "lle": MapMethod(
        "LLE",
        LocallyLinearEmbedding,
        _lle,
        caveat="LLE keeps each small patch's shape. It stretches the whole freely, so long "
        "distances and the clusters' sizes do not measure anything in the data.",
    ),
    "eigenmaps": MapMethod("Laplacian eigenmap", LaplacianEigenmaps, _eigenmaps),
    "pca": MapMethod(
        "PCA",
        PCA,
        _pca,
        caveat="Rows drawn far apart are far apart. Rows drawn together, and tight clusters, may "
        "still differ in the directions that are left out.",
        wants_few_columns=False,
    ),
}
