"""No line separates XOR or two rings. A kernel gives the line more dimensions to lie in."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles

from manifit import SVC

square = np.random.default_rng(0).uniform(-1.2, 1.2, (200, 2))
problems = {
    "XOR": (square, square.prod(axis=1) > 0),
    "rings": make_circles(200, noise=0.08, factor=0.5, random_state=0),
}
grid = np.stack(np.meshgrid(*[np.linspace(-1.4, 1.4, 200)] * 2), axis=-1)

figure, axes = plt.subplots(2, 3, figsize=(9.5, 6.6), layout="constrained")
for row, (name, (X, y)) in zip(axes, problems.items(), strict=True):
    for ax, kernel in zip(row, ("linear", "poly", "rbf"), strict=True):
        model = SVC(kernel=kernel, degree=2, C=30).fit(X, y)
        sides = model.predict(grid.reshape(-1, 2)).reshape(200, 200)
        ax.contourf(*grid.T, sides.T, [-0.5, 0.5, 1.5], colors=["#d5e5f2", "#fde3cb"])
        ax.scatter(*X.T, c=np.where(y, "tab:orange", "tab:blue"), s=10)
        ax.set(title=f"{name}, {kernel}: {model.score(X, y):.0%} right", xticks=[], yticks=[])
figure.savefig("svm_kernels.png")
