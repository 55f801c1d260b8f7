"""One threshold unit cannot compute XOR. A hidden layer can, wired by hand or learnt."""

import matplotlib.pyplot as plt
import numpy as np

from manifit import MLPClassifier, Perceptron, ThresholdNetwork

X, xor = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
axis = np.linspace(-0.4, 1.4, 300)
grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)

perceptron = Perceptron(variant="pocket").fit(X, xor)
network = MLPClassifier(4, "tanh", solver="lbfgs", n_init=5, random_state=0).fit(X, xor)
gate = ThresholdNetwork.gate("xor")
between = grid  # The gate takes only bits, but its thresholds divide the whole plane.
for weights, thresholds in zip(gate.weights_, gate.thresholds_, strict=True):
    between = between @ weights >= thresholds - 0.5

figure, axes = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
panels = [
    ("perceptron", perceptron, perceptron.predict(grid)),
    ("two layers, by hand", gate, between),
    ("two layers, learnt", network, network.predict_proba(grid)[:, 1]),
]
for ax, (name, model, regions) in zip(axes, panels, strict=True):
    shade = {"cmap": "coolwarm", "vmin": 0, "vmax": 1}
    ax.imshow(regions.reshape(300, 300), origin="lower", extent=(-0.4, 1.4) * 2, alpha=0.4, **shade)
    ax.scatter(*X.T, c=xor, s=120, edgecolors="k", **shade)
    ax.set(title=f"{name}: {4 * model.score(X, xor):.0f} of 4", xticks=[0, 1], yticks=[0, 1])
figure.savefig("xor.png")
