"""With enough hidden units, one layer approximates any smooth function."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from manifit import MLPRegressor

warnings.simplefilter("ignore", ConvergenceWarning)  # With no noise, a fit can gain for ever.
x = np.linspace(-3, 3, 200)[:, None]
y = np.sin(3 * x[:, 0]) + 0.3 * x[:, 0]

figure, axes = plt.subplots(1, 4, figsize=(11, 2.8), sharey=True, layout="constrained")
for ax, units in zip(axes, (1, 2, 4, 8), strict=True):
    model = MLPRegressor(hidden_layer_sizes=units, activation="tanh", solver="lbfgs")
    fitted = model.set_params(max_iter=500, n_init=3, random_state=0).fit(x, y).predict(x)
    ax.plot(x, y, color="0.75", linewidth=4)
    ax.plot(x, fitted)
    ax.set_title(f"{units} hidden: error {np.std(fitted - y):.3f}")
figure.savefig("hidden_units.png")
