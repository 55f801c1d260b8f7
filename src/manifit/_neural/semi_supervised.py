"""A network that learns from a few labels and from the neighbour graph of all the rows.

    minimise  the labelled rows' mean log loss  +  weight decay
              +  smoothness · the weighted mean over the edges of ‖p(x) - p(neighbour)‖²

Adam takes each step on some labelled rows and some edges, which are drawn by weight. It stops by
the rule in ``training``.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from manifit._core.docstrings import shared_docs
from manifit._core.labels import check_partial_labels
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.supervised import SemiSupervised
from manifit._core.validation import check_matrix, check_number, check_seed
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import NeighborGraph
from manifit._graph.propagation import METHODS, Propagator
from manifit._graph.weights import Weighting, symmetric
from manifit._neural.base import NETWORK_DOCS, Network
from manifit._neural.engine.inputs import Inputs
from manifit._neural.engine.stack import Weights
from manifit._neural.outputs import outputs
from manifit._neural.task import Edges, Task
from manifit._neural.training import Optimiser, train
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.draws import new_key
from manifit._runtime.threads import serial_blas, use_threads

_DEFAULT_NEIGHBORS = 10


@shared_docs(NETWORK_DOCS)
class SemiSupervisedMLP(SemiSupervised, Network):
    """A classifier whose probabilities are kept smooth along the neighbour graph.

    In ``y``, -1 marks a row with no label. The network minimises the labelled rows' mean log loss,
    plus ``smoothness`` times the weighted mean over the edges of ``‖p(x) - p(neighbour)‖²``. That
    has many poor minima, so it first learns labels that were spread over the graph. They come from
    the method of :class:`LabelSpreading` that cuts the graph most cleanly. The solver is Adam.

    Parameters
    ----------
    smoothness : float, default=1.0
        The factor of the graph's penalty. With 0, the unlabelled rows play no part.
    n_neighbors : int or None, default=None
        The number of neighbours that each row is joined to. None means 10, or as many as the data
        has.
    metric : {"euclidean", "cosine"}, default="euclidean"
        The distance by which neighbours are found. A graph passed to ``fit`` brings its own.
    alpha : float, default=1e-4
        The weight decay. A batch's loss gains ``alpha ‖W‖² / (2 · batch_size)``.
    dropout : float, default=0.0
        The share of hidden units that is set to zero for each row in training.
    batch_size : int or "auto", default="auto"
        The number of edges in a step, and the limit on its labelled rows. ``"auto"`` is a fiftieth
        of the rows, from 16 to 200. An epoch draws one edge for each row.
    learning_rate_init : float, default=3e-3
        The learning rate of Adam.
    max_iter : int, default=500
        The limit on epochs, in each of the two stages of training.
    tol : float, default=1e-3
        The least fall in the training loss that counts as progress.
    n_init : int, default=1
        The number of random starts. The one that reaches the lowest loss is kept.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the neighbour search, the starting weights, the batches and the dropout.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in sorted order and without -1.
    transduction_ : ndarray of shape (n_samples,)
        The most probable class of each training row.
    coefs_, intercepts_
    loss_ : float
        The loss in the last epoch, with both penalties.
    best_loss_ : float
        The lowest value in ``loss_curve_``.
    loss_curve_ : list of float
        The loss in each epoch. This and the next attributes leave out the first stage, in which the
        spread labels are learnt.
    gradient_norms_
    validation_loss_curve_ : None
        This network holds out no rows, so it has no validation loss.
    validation_scores_ : None
        It has no validation scores either.
    best_validation_score_ : None
        It has no best validation score either.
    n_iter_ : int
        The number of epochs.
    t_ : int
        The number of rows seen, counting both ends of each edge.
    n_layers_
    n_outputs_ : int
        The number of output units, which is the number of classes.
    out_activation_ : str
        The activation of the output layer, which is always ``"softmax"``.
    n_features_in_, feature_names_in_

    References
    ----------
    Weston, Ratle and Collobert (2008). "Deep learning via semi-supervised embedding". ICML.

    Examples
    --------
    Two labels are enough for two clusters.

    >>> import numpy as np
    >>> from manifit import SemiSupervisedMLP
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> X[50:] += 8
    >>> y = np.full(100, -1)
    >>> y[0], y[99] = 0, 1
    >>> model = SemiSupervisedMLP(random_state=0).fit(X, y)
    >>> np.bincount(model.transduction_)
    array([50, 50])
    """

    _stored = Network._stored | stored("classes_", "transduction_")

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        smoothness: float = 1.0,
        n_neighbors: int | None = None,
        metric: str = "euclidean",
        alpha: float = 1e-4,
        dropout: float = 0.0,
        batch_size: int | str = "auto",
        learning_rate_init: float = 3e-3,
        max_iter: int = 500,
        tol: float = 1e-3,
        n_iter_no_change: int = 10,
        n_init: int = 1,
        verbose: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.smoothness = smoothness
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.alpha = alpha
        self.dropout = dropout
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.n_init = n_init
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, *, graph: NeighborGraph | None = None) -> Self:
        """Train the network on all the rows. ``y`` has each one's class, or -1 for no label.

        Parameters
        ----------
        graph : NeighborGraph, default=None
            The result of :func:`neighbor_graph` for the same rows, which saves the search.
        """
        check_number("smoothness", self.smoothness)
        with use_threads(self.n_jobs), serial_blas():
            X = check_matrix(X, self, min_rows=2)
            self.classes_, codes = check_partial_labels(y, X.shape[0], self)
            activations = self._layer_activations("softmax")
            settings = self._settings(len(codes))
            edges, spread_codes = self._edges_and_spread_labels(X, codes, graph)

            def learn_spread_labels(start: Weights, rng: np.random.Generator) -> Weights:
                task = _labelled_task(X, spread_codes, activations)
                return train(task, start, Optimiser(new_key(rng)), settings).weights

            task = _labelled_task(X, codes, activations)._replace(edges=edges)
            sizes = [X.shape[1], *self._hidden_sizes(), len(self.classes_)]
            self._train(task, sizes, prepare=learn_spread_labels if edges else None)
            probabilities = outputs(X, self._weights, activations)
            self.transduction_ = self.classes_[probabilities.argmax(axis=1)]
        return self

    def _edges_and_spread_labels(
        self, X: Matrix, codes: Array, graph: NeighborGraph | None
    ) -> tuple[Edges | None, Array]:
        """Return the graph's edges, and each row's class by spreading, or -1 if none reaches it."""
        data = Neighborhoods(X, graph, self.metric, check_seed(self.random_state))
        if not self.smoothness or len(data) == 1:
            return None, codes
        # The graph joins distinct rows. ``data.inverse`` gives each row's vertex.
        neighbors = data.take(data.count_for(self.n_neighbors, _DEFAULT_NEIGHBORS))
        W = symmetric(neighbors.indices, Weighting.of("self-tuning", neighbors)(neighbors))
        propagator = Propagator(W, alpha=0.99, tol=1e-4, max_iter=1000)
        counts = propagator.count(codes, data.inverse, len(self.classes_))
        spreads = (propagator.spread(method, counts) for method in METHODS)
        labellings = (np.where(s.unknown, -1, s.probabilities.argmax(axis=1)) for s in spreads)
        best = min(labellings, key=lambda labels: _normalised_cut(W, labels, len(counts)))
        upper = sparse.triu(W, format="coo")
        ends = data.kept[np.column_stack(upper.coords)].astype(np.intp)
        edges = Edges(ends, upper.data.cumsum(), float(self.smoothness))
        return edges, np.where(codes >= 0, codes, best[data.inverse])

    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return each class's probability."""
        return self._outputs(X)


def _labelled_task(X: Matrix, codes: Array, activations: list[int]) -> Task:
    """Return the task of learning the class numbers ``codes``, from the rows that are not -1."""
    targets, labelled = codes[:, None].astype(X.dtype), np.flatnonzero(codes >= 0)
    return Task(Inputs.of(X), targets, activations, labelled, np.ones(len(codes)))


def _normalised_cut(W: Matrix, labels: Array, n_classes: int) -> float:
    """Return the sum of each class's share of edge weight that leaves it (Shi and Malik, 2000)."""
    members = labels[:, None] == np.arange(n_classes)
    weight_to_class = W @ members
    within = (weight_to_class * members).sum(axis=0)
    return float((1 - within / weight_to_class.sum(axis=0).clip(1e-300)).sum())
