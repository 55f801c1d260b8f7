"""Work whose memory is measured in a process of its own, which must import no peer."""

import numpy as np

import manifit


def fit_tsne(X: np.ndarray) -> np.ndarray:
    return manifit.TSNE(random_state=0).fit_transform(X)
