"""Four maps of the digits, and how faithful each one is."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from manifit import (
    PCA,
    TSNE,
    LaplacianEigenmaps,
    LocallyLinearEmbedding,
    map_quality,
    neighbor_graph,
)

X, digit = load_digits(return_X_y=True)
graph = neighbor_graph(X)
maps = {
    "PCA": PCA(2).fit_transform(X),
    "LLE": LocallyLinearEmbedding(random_state=0).fit_transform(X, graph=graph),
    "Laplacian eigenmap": LaplacianEigenmaps().fit_transform(X, graph=graph),
    "t-SNE": TSNE(random_state=0).fit_transform(X, graph=graph),
}

figure, axes = plt.subplots(1, 4, figsize=(13, 3.6), layout="constrained")
for ax, (name, points) in zip(axes, maps.items(), strict=True):
    quality = map_quality(X, points, graph=graph)
    dots = ax.scatter(*points.T, c=digit, cmap="tab10", s=4)
    scores = f"recall {quality.recall:.2f}, global structure {quality.distance_correlation:.2f}"
    ax.set(title=name, xlabel=scores, xticks=[], yticks=[])
figure.legend(*dots.legend_elements(), loc="outside right center", frameon=False)
figure.savefig("four_maps.png")
