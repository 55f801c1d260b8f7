import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import manifit
from tests.oracles import R
from tests.test_estimators import CLASSES, EXPECTED, problem, seeded

plt.switch_backend("Agg")


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.gcf().savefig(io.BytesIO(), dpi=20)
    plt.close("all")


@pytest.mark.filterwarnings(EXPECTED)
@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_every_fitted_model_has_a_figure(kind, ax):
    model = seeded(kind)
    if kind in (manifit.TableEncoder, manifit.CellularNetwork):
        with pytest.raises(manifit.InputError, match="nothing to plot"):
            manifit.plot(model, ax)
    else:
        assert manifit.plot(model.fit(*problem(model)), ax=ax).has_data()


def test_a_map_with_dollar_signs_in_its_legend(ax):
    manifit.plot(R(30, 2), ax, color=["$a_$", "_b", None] * 10)
    assert np.array_equal(ax.collections[0].get_offsets(), R(30, 2))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$a_$", "_b", "(empty)"]


def test_a_path_a_summary_and_a_comparison(ax):
    X, y = R(50, 3), R(50, 3) @ [1, -3, 2] + R(50, seed=1)
    path = manifit.lasso_path(X, y)
    assert np.array_equal(manifit.plot(path, ax).lines[0].get_ydata(), path[1][1])
    summary = manifit.LinearRegression().fit(X, y).summary()
    assert np.array_equal(manifit.plot(summary).lines[1].get_xdata(), summary.coef[1:])
    found = manifit.compare(X, y, models=["linear"])
    assert np.array_equal(manifit.plot(found).lines[0].get_xdata(), found.trials[0].scores)
