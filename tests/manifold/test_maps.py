"""Cases that hold for any map."""

import numpy as np
import pytest

from manifit import PCA, TSNE

every_map = pytest.mark.parametrize("kind", [TSNE, PCA])


@every_map
def test_m1_equal_rows(kind):
    with pytest.warns(UserWarning, match="all rows are equal"):
        embedding = kind(n_components=2).fit_transform(np.ones((20, 3)))
    assert np.array_equal(embedding, np.zeros((20, 2)))
