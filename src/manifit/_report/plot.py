"""The natural figure of any result."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from sklearn.pipeline import Pipeline

from manifit._core import model_charts
from manifit._core.charts import Chart, Embedding, Figure, Heatmap, path_chart
from manifit._core.estimator import Estimator
from manifit._report import figures
from manifit._report.fonts import add_fallback_fonts
from manifit._report.map_page import named_maps
from manifit._runtime.errors import InputError
from manifit._table.frames import as_column

# Another library's estimator declares no figure, so it gets the first that its attributes allow.
_BY_ATTRIBUTE: dict[str, Any] = {
    "embedding_": lambda model: Embedding(model.embedding_),
    "mse_path_": model_charts.penalty_choice_chart,
    "explained_variance_ratio_": model_charts.variance_chart,
    "coef_": model_charts.coefficients_chart,
    "dual_coef_": model_charts.multipliers_chart,
    "label_distributions_": model_charts.confidence_histogram,
    "components_": model_charts.components_heatmap,
    "weights_": lambda model: Heatmap(model.weights_),
}


@runtime_checkable
class _Drawable(Protocol):
    def _figure(self) -> Figure | None: ...


def plot(result: Any, ax: Any = None, *, color: Any = None) -> Any:
    """Draw the natural figure of a result with Matplotlib.

    ============================================  ==========================================
    coordinates, or a fitted map                  the map, with a ``color`` for each row
    what ``lasso_path`` or ``enet_path`` returns  the coefficients against the penalty
    a ``Comparison``                              each model's score in each fold
    a ``Summary`` or ``SummaryTable``             the coefficients, with their intervals
    an ``Explanation``                            how far each column moves the answers
    ``LassoCV``, ``ElasticNetCV``                 the held-out error against the penalty
    another linear model                          its largest coefficients
    PCA                                           the variance that the components explain
    a network, or the perceptron                  its loss or its mistakes, by epoch
    a kernel machine                              its multipliers, by size
    ``LabelSpreading``                            how sure it is of the rows
    a classic network, or an RBM                  its weights
    ============================================  ==========================================

    Parameters
    ----------
    result : object
        Any of the above. A :class:`TableModel` or a ``Pipeline`` is drawn as its last step.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. The default is a new figure.
    color : array of shape (n_rows,), default=None
        For a map, a number, a date or a category for each row.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from manifit import Ridge, plot
    >>> model = Ridge().fit([[0, 1], [1, 0], [2, 2]], [1, 2, 6])
    >>> plot(model, Figure().subplots()).get_xlabel()
    'coefficient'
    """
    import matplotlib.pyplot as plt

    result = result[-1] if isinstance(result, Pipeline) else result
    if (figure := _figure_of(result)) is None:
        raise InputError(f"there is nothing to plot of this {type(result).__name__}; is it fitted?")
    column = None if color is None else as_column(color, str(getattr(color, "name", None) or ""))
    if isinstance(figure, Embedding):
        (points,) = named_maps(figure.points).values()
        if column is not None and len(column) != len(points):
            raise InputError(f"the map has {len(points):,} rows, but color has {len(column):,}")
    with figures.styled():
        ax = plt.subplots(layout="constrained")[1] if ax is None else ax
        if isinstance(figure, Embedding):
            figures.draw_map(ax, points, column)
        elif isinstance(figure, Chart):
            figures.draw_chart(ax, figure)
        elif isinstance(figure, Heatmap):
            figures.draw_heatmap(ax, figure)
        else:
            figures.draw_histogram(ax, figure)
        add_fallback_fonts(ax.figure)
    return ax


def _figure_of(result: Any) -> Figure | None:
    if isinstance(result, Estimator) and not result._is_fitted():
        return None
    if isinstance(result, _Drawable):
        return result._figure()
    if isinstance(result, tuple) and len(result) in (3, 4) and np.ndim(result[1]) == 2:
        return path_chart(result[0], result[1])
    if hasattr(result, "__array__") or isinstance(result, list):
        return Embedding(result)
    fitted = getattr(result, "__dict__", {})
    return next((draw(result) for name, draw in _BY_ATTRIBUTE.items() if name in fitted), None)
