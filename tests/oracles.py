"""Plain, slow versions of what the product computes."""

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist


def R(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def brute_neighbors(X, k, metric="euclidean"):
    distances = cdist(X, X, metric)
    np.fill_diagonal(distances, np.inf)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return indices, np.take_along_axis(distances, indices, axis=1)


def overlap(first, second):
    return (first[:, :, None] == second[:, None]).any(axis=2).mean()


def recall(X, embedding, k=10):
    return overlap(brute_neighbors(X, k)[0], brute_neighbors(embedding, k)[0])


def gaussian_weights(distances, perplexity):
    def weights(log_precision):
        raw = np.exp(-np.exp(log_precision) * (distances**2 - distances[0] ** 2))
        return raw / raw.sum()

    def excess(log_precision):
        p = weights(log_precision)
        return -(p * np.log(p + 1e-300)).sum() - np.log(perplexity)

    return weights(brentq(excess, -30, 30))


def joint_probabilities(X, perplexity):
    indices, distances = brute_neighbors(X, int(3 * perplexity))
    P = np.zeros((len(X), len(X)))
    np.put_along_axis(P, indices, [gaussian_weights(row, perplexity) for row in distances], axis=1)
    return (P + P.T) / (2 * len(X))


def student_kernel(Y):
    freedom = max(Y.shape[1] - 1, 1)
    inverse = 1 / (1 + cdist(Y, Y, "sqeuclidean") / freedom)
    np.fill_diagonal(inverse, 0)
    return inverse ** ((freedom + 1) / 2), inverse


def kl_divergence(P, Y):
    W = student_kernel(Y)[0]
    return (P[P > 0] * np.log(P[P > 0] * W.sum() / W[P > 0])).sum()
