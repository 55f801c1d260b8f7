"""Gradients fade on their way back through logistic layers. Pretraining, or ReLU, restores them."""

import warnings

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from manifit import MLPClassifier

warnings.simplefilter("ignore", ConvergenceWarning)  # The first network would warn of just this.
X, y = load_digits(return_X_y=True)
X = X / 16
networks = {
    "logistic": {"activation": "logistic"},
    "logistic, from autoencoders": {"activation": "logistic", "pretrain": "autoencoder"},
    "logistic, from RBMs": {"activation": "logistic", "pretrain": "rbm"},
    "ReLU": {"learning_rate_init": 0.01},
}

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for name, options in networks.items():
    model = MLPClassifier((64,) * 5, solver="sgd", learning_rate_init=0.03, batch_size=20)
    model.set_params(max_iter=60, n_iter_no_change=60, random_state=0, **options)
    model.fit(X[:1200], y[:1200])
    label = f"{name}: {model.score(X[1200:], y[1200:]):.0%} right"
    left.semilogy(range(1, 7), model.gradient_norms_[0], "o-", label=label)
    right.plot(model.loss_curve_)
left.set(xlabel="layer", ylabel="gradient norm in the first epoch")
right.set(xlabel="epoch", ylabel="loss")
figure.legend(loc="outside upper center", ncols=2, frameon=False)
figure.savefig("vanishing_gradients.png")
