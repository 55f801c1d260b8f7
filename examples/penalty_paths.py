"""An L2 penalty shrinks every coefficient together; an L1 penalty drops them one by one."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

from manifit import enet_path, lasso_path

data = load_diabetes()
X, y = data.data / data.data.std(axis=0), data.target - data.target.mean()
paths = {
    "L2: ridge": enet_path(X, y, l1_ratio=0, alphas=np.logspace(-4, 3, 100)),
    "L1: the lasso": lasso_path(X, y, eps=1e-4),
}

figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, (title, (alphas, coefs, _)) in zip(axes, paths.items(), strict=True):
    lines = ax.semilogx(alphas, coefs.T)
    ax.set(title=title, xlabel="alpha")
axes[0].set_ylabel("coefficient")
figure.legend(lines, data.feature_names, loc="outside right center", frameon=False)
figure.savefig("penalty_paths.png")
