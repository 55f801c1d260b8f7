"""A Swiss roll, unrolled by LLE and by Laplacian eigenmaps from one neighbour search."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_swiss_roll

from manifit import LaplacianEigenmaps, LocallyLinearEmbedding, neighbor_graph

X, along = make_swiss_roll(3000, noise=0.05, random_state=0)
graph = neighbor_graph(X, 12)
maps = {
    "standard LLE": LocallyLinearEmbedding(n_neighbors=12),
    "modified LLE": LocallyLinearEmbedding(n_neighbors=12, method="modified"),
    "Hessian LLE": LocallyLinearEmbedding(n_neighbors=12, method="hessian"),
    "LTSA": LocallyLinearEmbedding(n_neighbors=12, method="ltsa"),
    "Laplacian eigenmap": LaplacianEigenmaps(n_neighbors=12),
}
views = {"the roll, end on": X[:, [0, 2]]}
views |= {name: model.fit_transform(X, graph=graph) for name, model in maps.items()}

figure, axes = plt.subplots(2, 3, figsize=(10, 6), layout="constrained")
for ax, (name, points) in zip(axes.flat, views.items(), strict=True):
    ax.scatter(*points.T, c=along, s=4)
    ax.set(title=name, xticks=[], yticks=[])
figure.savefig("swiss_roll.png")
