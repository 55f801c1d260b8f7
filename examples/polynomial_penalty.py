"""A polynomial of high degree follows the noise, until a penalty chosen by the data tames it."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

from manifit import LinearRegression, RidgeCV, TableEncoder

rng = np.random.default_rng(1)
x, grid = np.linspace(0, 1, 18)[:, None], np.linspace(0, 1, 400)[:, None]
y, truth = np.sin(2 * np.pi * x[:, 0]) + rng.normal(0, 0.25, len(x)), np.sin(2 * np.pi * grid[:, 0])

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for ax, model in zip(axes, (LinearRegression(), RidgeCV(np.logspace(-6, 2, 30))), strict=True):
    curve = make_pipeline(TableEncoder(scale="columns", degree=15), model).fit(x, y).predict(grid)
    name = f"ridge, alpha {model.alpha_:.2g}" if hasattr(model, "alpha_") else "no penalty"
    error = np.sqrt(np.mean((curve - truth) ** 2))
    ax.plot(grid, truth, "--", c="0.6", label="truth")
    ax.plot(grid, curve, label="degree 15")
    ax.scatter(x, y, c="k", s=14)
    ax.set(title=f"{name}: error {error:.2f}", ylim=(-2, 2))
axes[1].legend()
figure.savefig("polynomial_penalty.png")
