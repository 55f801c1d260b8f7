"""The widest margin between two classes rests on a few rows, and C sets how soft it is."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from manifit import SVC

X, y = make_blobs(80, centers=[[-1.4, -1], [1.4, 1]], cluster_std=0.85, random_state=3)
grid = np.stack(np.meshgrid(np.linspace(-4.5, 4.5, 50), np.linspace(-4, 4, 50)), axis=-1)

figure, axes = plt.subplots(1, 2, figsize=(9, 4.3), layout="constrained", sharey=True)
for ax, C in zip(axes, (100, 0.05), strict=True):
    model = SVC(kernel="linear", C=C).fit(X, y)
    scores = model.decision_function(grid.reshape(-1, 2)).reshape(50, 50)
    ax.contour(*grid.T, scores.T, [-1, 0, 1], colors="black", linestyles=["--", "-", "--"])
    ax.scatter(*X.T, c=np.where(y, "tab:orange", "tab:blue"), s=18)
    ax.scatter(*model.support_vectors_.T, s=110, facecolors="none", edgecolors="black")
    ax.set(title=f"C = {C}: {len(model.support_)} support vectors, circled", aspect="equal")
figure.savefig("svm_margin.png")
