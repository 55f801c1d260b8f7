"""Two labels are enough when the classes follow the shape of the data."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from manifit import LabelSpreading

X, moon = make_moons(600, noise=0.08, random_state=0)
given = [X[:, 0].argmin(), X[:, 0].argmax()]
y = np.full(len(X), -1)
y[given] = moon[given]
model = LabelSpreading().fit(X, y)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
accuracy = np.mean(model.transduction_ == moon)
axes[0].scatter(*X.T, c="0.75", s=10)
axes[1].scatter(*X.T, c=model.label_distributions_[:, 1], cmap="coolwarm", s=10)
for ax, title in zip(axes, ("two labels", f"after spreading: {accuracy:.1%} right"), strict=True):
    ax.scatter(*X[given].T, c=moon[given], cmap="coolwarm", s=160, marker="*", edgecolors="k")
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("two_moons.png")
