"""More hidden units fit the noise, unless weight decay holds them back."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from manifit import MLPRegressor

warnings.simplefilter("ignore", ConvergenceWarning)  # With no decay, a fit can gain for ever.
rng = np.random.default_rng(0)
X = rng.uniform(-2, 2, (2100, 2))
y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + rng.normal(0, 0.3, len(X))
parts, sizes = {"training": slice(100), "test": slice(100, None)}, [1, 2, 4, 6, 8, 16, 32, 64]

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for ax, alpha in zip(axes, (0, 0.05), strict=True):
    options = {"activation": "tanh", "solver": "lbfgs", "alpha": alpha, "max_iter": 1000}
    models = [
        MLPRegressor(hidden_layer_sizes=size, random_state=0, **options).fit(X[:100], y[:100])
        for size in sizes
    ]
    for name, rows in parts.items():
        errors = [np.sqrt(np.mean((model.predict(X[rows]) - y[rows]) ** 2)) for model in models]
        ax.semilogx(sizes, errors, "o-", label=name)
    ax.axhline(0.3, color="0.6", linestyle=":", label="the noise")
    ax.set(title=f"alpha = {alpha}", xlabel="hidden units")
    ax.set_xticks(sizes, sizes)
axes[0].set_ylabel("root mean squared error")
axes[1].legend()
figure.savefig("weight_decay.png")
