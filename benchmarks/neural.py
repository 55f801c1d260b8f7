"""Networks.

Times are the median, and qualities the mean, of five seeds, on test rows. PyTorch uses its fused
Adam. The pretraining rows fit five logistic layers of 256, 128, 128, 128 and 64 units to 1,000
labels, after five epochs a layer on all of F60. Their peers are the same network with no
pretraining, and with ReLU.

On rows in the same order, the two perceptrons find the same weights. Shuffled, the accuracy of each
varies by a few points from seed to seed, since no plane separates F60 and the last few mistakes
decide the weights. `variant="averaged"` removes that noise.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from sklearn import datasets, linear_model, neural_network

import manifit
from benchmarks.data import fashion
from benchmarks.measure import Row, speed, timed

PEERS = ["scikit-learn", "torch"]
SEEDS = range(5)


def by_torch(X: np.ndarray, y: np.ndarray, seed: int) -> torch.nn.Module:
    torch.manual_seed(seed)
    net = torch.nn.Sequential(torch.nn.Linear(784, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10))
    optimiser = torch.optim.Adam(net.parameters(), fused=True)
    X, y = torch.from_numpy(X), torch.from_numpy(y)
    for _ in range(5):
        for rows in torch.randperm(len(X)).split(200):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(net(X[rows]), y[rows]).backward()
            optimiser.step()
    return net


def wide(module, seed: int):
    return module.MLPClassifier((256,), max_iter=5, random_state=seed).fit(*fashion())


def products_alone(X: np.ndarray) -> None:
    """The five products of each of the same steps, by BLAS, on arrays that stay in the cache."""
    rng = np.random.default_rng(0)
    shapes = (784, 256), (256, 10), (200, 256), (200, 10)
    first, second, hidden, out = (rng.random(shape, np.float32) for shape in shapes)
    into = [np.empty(shape, np.float32) for shape in shapes]
    for _ in range(5 * len(X) // 200):
        np.matmul(X[:200], first, out=into[2])
        np.matmul(hidden, second, out=into[3])
        np.matmul(hidden.T, out, out=into[1])
        np.matmul(out, second.T, out=into[2])
        np.matmul(X[:200].T, hidden, out=into[0])


def over_seeds(fit, judge, seeds=SEEDS) -> tuple[float, float]:
    """The median time and the mean quality."""
    runs = [timed(partial(fit, seed), runs=1) for seed in seeds]
    return np.median([run[0] for run in runs]), np.mean([judge(run[1]) for run in runs])


def compared(work: str, fit, peer, judge, quality: str, seeds=SEEDS) -> Iterator[Row]:
    """``fit`` takes a module and a seed."""
    fit(manifit, 0)  # compiles
    ours, theirs = (over_seeds(partial(fit, module), judge, seeds) for module in (manifit, peer))
    yield speed(work, ours[0], "scikit-learn", theirs[0])
    yield Row(f"… {quality}", f"{ours[1]:.4g}", f"{theirs[1]:.4g}")
    return ours


def pretraining() -> Iterator[Row]:
    (X, y), test = fashion(), fashion("t10k")

    def accuracy(**options) -> float:
        scores = []
        for seed in SEEDS:
            order = np.random.default_rng(seed).permutation(len(X))
            model = manifit.MLPClassifier(
                (256, 128, 128, 128, 64), batch_size=50, random_state=seed
            )
            rest = X[order[1000:]] if "pretrain" in options else None
            model.set_params(pretrain_iter=5, **options).fit(
                X[order[:1000]], y[order[:1000]], X_unlabeled=rest
            )
            scores.append(model.score(*test))
        return np.mean(scores)

    for name, solver in (("Adam", {}), ("SGD", {"solver": "sgd", "learning_rate_init": 0.03})):
        plain, relu = accuracy(activation="logistic", **solver), accuracy(**solver)
        for method in ("autoencoder", "rbm"):
            found = accuracy(activation="logistic", pretrain=method, **solver)
            work, peers = f"1,000 labels, {name}, `{method}`", f"none {plain:.3f}; ReLU {relu:.3f}"
            yield Row(work, f"{found:.3f}", peers, f"{found - plain:+.3f}")


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    (X, y), (new, truth) = fashion(), fashion("t10k")
    pixels, digit = datasets.load_digits(return_X_y=True)

    def accuracy(model) -> float:
        return model.score(new, truth)

    def small(module, seed):
        model = module.MLPClassifier((32,), batch_size=32, max_iter=50, random_state=seed)
        return model.fit(pixels[:1500] / 16, digit[:1500])

    def perceptron(module, seed, shuffle=True):
        options = {"max_iter": 5, "tol": None, "n_jobs": -1, "shuffle": shuffle}
        return module.Perceptron(**options, random_state=seed).fit(X, y)

    def rbm(module, seed):
        return module.BernoulliRBM(n_iter=1, random_state=seed).fit(X)

    work = "MLP, F60, 256 hidden units, 5 epochs"
    ours = yield from compared(work, wide, neural_network, accuracy, "accuracy")
    floor = timed(partial(products_alone, X))[0]
    share = ours[0] / floor
    yield Row(
        "… its matrix products alone",
        f"{ours[0]:.3g} s",
        f"BLAS {floor:.3g} s",
        f"{share:.2f} of their time",
    )
    seconds, score = over_seeds(
        partial(by_torch, X, y),
        lambda net: np.mean(net(torch.from_numpy(new)).argmax(1).numpy() == truth),
    )
    yield speed(work, ours[0], "PyTorch", seconds)
    yield Row("… accuracy", f"{ours[1]:.4g}", f"{score:.4g}")
    work, held_out = (
        "MLP, digits, 32 units, batch 32, 50 epochs",
        (pixels[1500:] / 16, digit[1500:]),
    )
    yield from compared(work, small, neural_network, lambda m: m.score(*held_out), "accuracy")
    work = "perceptron, F60, 5 epochs, both taking the rows in the same order"
    yield from compared(
        work, partial(perceptron, shuffle=False), linear_model, accuracy, "accuracy"
    )
    work, quality = "perceptron, F60, 5 epochs, shuffled", "accuracy, over 40 seeds"
    yield from compared(work, perceptron, linear_model, accuracy, quality, range(40))
    yield from compared(
        "RBM, F60, 1 epoch",
        rbm,
        neural_network,
        lambda m: m.score_samples(new).mean(),
        "pseudo-likelihood",
    )
    model = manifit.MLPClassifier((512,), dropout=0.2, early_stopping=True, random_state=0)
    seconds, score = timed(partial(model.fit, X, y))[0], accuracy(model)
    work = "F60, `MLPClassifier(512, dropout=0.2, early_stopping=True)`: accuracy"
    yield Row(work, f"{score:.4f} in {seconds:.0f} s")
    yield from pretraining()
