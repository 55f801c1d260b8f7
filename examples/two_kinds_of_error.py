"""Regression measures its errors along y. Total least squares measures them as PCA does."""

import matplotlib.pyplot as plt
import numpy as np

from manifit import PCA, LinearRegression, TotalLeastSquares

rng = np.random.default_rng(2)
points = np.linspace(-2, 2, 40)[:, None] + rng.normal(0, 0.7, (40, 2))  # The true slope is 1.
x, y = points[:, :1], points[:, 1]
plain, total, pca = LinearRegression().fit(x, y), TotalLeastSquares().fit(x, y), PCA(1).fit(points)
panels = {
    "regression": (plain, np.column_stack([x, plain.predict(x)])),
    "total least squares": (total, pca.inverse_transform(pca.transform(points))),
}

figure, axes = plt.subplots(1, 2, figsize=(8, 4.2), sharex=True, sharey=True, layout="constrained")
for ax, (name, (model, feet)) in zip(axes, panels.items(), strict=True):
    ax.plot(*np.stack([points, feet]).transpose(2, 0, 1), c="tab:orange", lw=1)
    ax.axline((0, model.intercept_), slope=model.coef_[0])
    ax.scatter(*points.T, c="k", s=12, zorder=3)
    ax.set(title=f"{name}: slope {model.coef_[0]:.2f}", aspect="equal")
figure.savefig("two_kinds_of_error.png")
