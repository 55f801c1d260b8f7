"""A kernel machine's scores from its table of knots, against its features written out."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from manifit._svm.centres.basis import Basis
from manifit._table.encode.extras import Extras
from tests.oracles import R


@pytest.mark.parametrize(("count", "outputs"), [(5, 1), (70, 3)])
def test_the_table_gives_the_scores_of_the_features(count, outputs):
    X = R(200, 5)
    X[:, 1], X[:, 3] = X[:, 1] > 0, X[:, 3].round()  # One has no pieces, and one lies at its knots.
    pieces = Extras.fit(X[:100], 6, [], 1)
    low, high, centre, slope = pieces.pieces
    rows = np.vstack([X, 4 * X[:20]])
    features = np.hstack([rows, (rows[:, pieces.columns].clip(low, high) - centre) * slope])
    np.testing.assert_allclose(pieces.features(rows, {}, float), features[:, 5:])
    scales, coef = 0.1 + R(features.shape[1]) ** 2 / 9, R(count + features.shape[1], outputs)
    scaled = (features - features[:count].mean(axis=0)) * scales
    expected = np.hstack([np.exp(-cdist(scaled, scaled[:count], "sqeuclidean")), scaled]) @ coef
    found = Basis(X[:count], scales, pieces).scores(rows, coef)
    np.testing.assert_allclose(found, expected, atol=1e-11)
