"""Too few neighbours collapse LLE's map, and too many cut across the roll's turns."""

import warnings

import matplotlib.pyplot as plt
from sklearn.datasets import make_swiss_roll

from manifit import LocallyLinearEmbedding, neighbor_graph

warnings.simplefilter("ignore", UserWarning)  # The small k is too small on purpose.
X, along = make_swiss_roll(1500, noise=0.1, random_state=1)
graph = neighbor_graph(X)
chosen = LocallyLinearEmbedding(random_state=0).fit(X, graph=graph)

figure, axes = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained")
for ax, k in zip(axes, (5, chosen.n_neighbors_, 60), strict=False):
    ax.scatter(*LocallyLinearEmbedding(n_neighbors=k).fit_transform(X, graph=graph).T, c=along, s=5)
    ax.set(
        title=f"k = {k}" + (", chosen" if k == chosen.n_neighbors_ else ""), xticks=[], yticks=[]
    )
axes[3].plot(chosen.neighbor_scores_.keys(), chosen.neighbor_scores_.values(), "o-")
axes[3].set(title="the score that chooses k", xlabel="k")
figure.savefig("lle_neighbors.png")
