"""Train a network by minibatch steps (Adam or SGD), or by L-BFGS on all the rows at once.

    minimise  the weighted mean loss  +  alpha ‖weights‖² / (2 · the total weight of a batch)

Minibatch training stops when the monitored loss has not fallen by ``tol`` for more than
``n_iter_no_change`` epochs. That is the validation loss if rows are held out, and otherwise the
training loss. An annealed rate instead runs its whole course. L-BFGS stops when no element of the
gradient exceeds ``tol``, or when a step gains nothing. The loss is not convex, so there is no
certificate.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from manifit._core.stored import stored
from manifit._neural.engine.backprop import Noise, Steps, run_batches
from manifit._neural.engine.stack import Layer, Stack, Weights
from manifit._neural.engine.units import LOGISTIC
from manifit._neural.engine.update import ACCUMULATE, ADAM, MOMENTUM, NESTEROV, SGD
from manifit._neural.task import Settings, Task
from manifit._optim.nonconvex import descent
from manifit._runtime.arrays import Array
from manifit._runtime.draws import new_key
from manifit._runtime.errors import InputError

_LBFGS_ROWS = 256  # L-BFGS sums its gradient over parts of this many rows.
_MIN_ADAPTIVE_RATE = 1e-6
_WARM_UP = 0.05  # An annealed rate rises from zero for this share of the steps.
# The sections of the stack in which each method keeps its state.
_MOMENT_SECTIONS = {SGD: (), MOMENTUM: (1,), NESTEROV: (1,), ADAM: (1, 2)}


@dataclass
class Optimiser:
    """The state from which a later fit continues, as if there had been no break."""

    seed: int  # With the epoch's number, it decides that epoch's shuffle and noise.
    epochs: int = 0
    steps: int = 0
    rows_seen: int = 0
    rate_divisor: float = 1.0  # raised by learning_rate="adaptive"
    best_loss: float = np.inf
    stalled_epochs: int = 0
    method: int = SGD
    moments: list[list[list[Array]]] = field(default_factory=list)  # each as [coefs, intercepts]

    _stored = stored(
        "seed",
        "epochs",
        "steps",
        "best_loss",
        "method",
        "moments",
        "rows_seen",
        "rate_divisor",
        "stalled_epochs",
    )


class Epoch(NamedTuple):
    """The record of one epoch, or of one step of L-BFGS."""

    loss: float
    gradient_norms: Array  # for each layer, without the weight decay
    validation_loss: float | None = None
    validation_score: float | None = None


class TrainingResult(NamedTuple):
    """The trained weights, and how they were reached."""

    weights: Weights
    optimiser: Optimiser
    history: list[Epoch]
    monitored_loss: float  # of these weights
    converged: bool  # False if training stopped at a limit on its iterations


def random_weights(
    sizes: list[int], activation: int, dtype: type, rng: np.random.Generator
) -> Weights:
    """Return uniform starting weights (Glorot and Bengio, 2010), on scikit-learn's scale."""
    weights = Weights([], [])
    for inputs, outputs in pairwise(sizes):
        bound = np.sqrt((2 if activation == LOGISTIC else 6) / (inputs + outputs))
        weights.coefs.append(rng.uniform(-bound, bound, (inputs, outputs)).astype(dtype))
        weights.intercepts.append(rng.uniform(-bound, bound, outputs).astype(dtype))
    return weights


def train(task: Task, start: Weights, optimiser: Optimiser, settings: Settings) -> TrainingResult:
    """Return the result of training from ``start``. Neither it nor ``optimiser`` is changed."""
    solve = _train_by_lbfgs if settings.solver == "lbfgs" else _train_by_minibatches
    with np.errstate(all="ignore"):  # An overflow is reported as divergence.
        result = solve(task, start, replace(optimiser), settings)
    if not all(np.isfinite(part).all() for parts in result.weights for part in parts):
        raise _divergence_error(settings, len(result.history))
    return result


def _divergence_error(settings: Settings, epoch: int) -> InputError:
    remedy = "scale the columns and the target"
    if settings.solver != "lbfgs":
        remedy = f"lower learning_rate_init from {settings.learning_rate_init:g}, or {remedy}"
    return InputError(
        f"training diverged in epoch {epoch}: the loss or the weights overflowed; {remedy}"
    )


def _stack_for(task: Task, start: Weights, rows: int) -> Stack:
    """Return a stack with the weights ``start``, and room for ``rows`` of the task's rows."""
    return Stack(start, task.activations, rows, sparse_input=task.reads_sparse(len(start.coefs[0])))


def _train_by_minibatches(
    task: Task, start: Weights, state: Optimiser, settings: Settings
) -> TrainingResult:
    """Run epochs of Adam or SGD. If rows are held out, the best epoch's weights are kept."""
    stack = _stack_for(task, start, task.slots(settings.batch_size))
    method = _update_method(settings)
    if state.method != method:  # One method's moments mean nothing to another.
        state.method, state.moments, state.steps = method, [], 0
    for section, moments in enumerate(state.moments, 1):
        stack.put(Weights(*moments), section)

    def validation_loss() -> float:
        batches = task.full_batch(task.held_out, settings.batch_size)
        losses, _ = run_batches(stack, task.inputs, task.targets, batches, loss=task.loss)
        return float(losses.sum())

    history: list[Epoch] = []
    best_weights, converged = start, False
    validates = len(task.held_out) > 0
    if validates and state.epochs:  # A warm start has to beat the weights that it starts from.
        state.best_loss = validation_loss()
    while len(history) < settings.max_iter and not converged:
        epoch = _run_epoch(stack, task, state, settings, len(history))
        if not np.isfinite(epoch.loss + epoch.gradient_norms.sum()):
            raise _divergence_error(settings, state.epochs)
        monitored = epoch.loss
        if validates:
            monitored, weights = validation_loss(), stack.get()
            score = task.score(weights, task.held_out) if task.score else -monitored
            epoch = epoch._replace(validation_loss=monitored, validation_score=score)
            if monitored < state.best_loss:
                best_weights = weights
        history.append(epoch)
        converged = _track_convergence(state, monitored, settings)
        converged |= settings.anneal and len(history) == settings.max_iter
        if settings.verbose:
            held_out = f", held out {monitored:.6g}" if validates else ""
            print(f"epoch {state.epochs}: loss {epoch.loss:.6g}{held_out}")
    state.moments = [list(stack.get(section)) for section in _MOMENT_SECTIONS[method]]
    if validates:
        return TrainingResult(best_weights, state, history, state.best_loss, converged)
    return TrainingResult(stack.get(), state, history, history[-1].loss, converged)


def _update_method(settings: Settings) -> int:
    if settings.solver == "adam":
        return ADAM
    if not settings.momentum:
        return SGD
    return NESTEROV if settings.nesterovs_momentum else MOMENTUM


def _run_epoch(stack: Stack, task: Task, state: Optimiser, settings: Settings, done: int) -> Epoch:
    """Take one epoch's steps, advance ``state``, and return its record. ``done`` came before it."""
    rng = np.random.default_rng([state.seed, state.epochs])
    batches, totals = task.minibatches(settings.batch_size, settings.shuffle, rng)
    n_batches = len(totals)
    rates = np.full(n_batches, settings.learning_rate_init / state.rate_divisor)
    if settings.anneal:
        progress = (done + (np.arange(n_batches) + 0.5) / n_batches) / settings.max_iter
        rates *= np.minimum(progress / _WARM_UP, (1 + np.cos(np.pi * progress)) / 2)
    betas = settings.momentum, 0.0
    if state.method == ADAM:
        betas = settings.beta_1, settings.beta_2
        # Adam's moments start at zero. The correction for that bias is folded into the rates.
        step_numbers = state.steps + 1 + np.arange(n_batches)
        rates *= np.sqrt(1 - settings.beta_2**step_numbers) / (1 - settings.beta_1**step_numbers)
    elif settings.learning_rate == "invscaling":
        rates /= (state.rows_seen + 1) ** settings.power_t
    steps = Steps(state.method, rates, settings.alpha / totals, *betas, settings.epsilon)
    if settings.corruption == "mask":
        noise = Noise(settings.dropout, masking=settings.noise, key=new_key(rng))
    else:
        noise = Noise(settings.dropout, input_std=settings.noise, key=new_key(rng))
    losses, gradient_squares = run_batches(
        stack, task.inputs, task.targets, batches, steps, noise, task.loss
    )
    state.epochs += 1
    state.steps += n_batches
    state.rows_seen += len(batches.rows)
    return Epoch(float(losses @ totals / totals.sum()), np.sqrt(gradient_squares / n_batches))


def _track_convergence(state: Optimiser, loss: float, settings: Settings) -> bool:
    """Record an epoch's monitored loss in ``state``, and return whether training should stop."""
    improved = loss < state.best_loss - settings.tol
    state.stalled_epochs = 0 if improved else state.stalled_epochs + 1
    state.best_loss = min(state.best_loss, loss)
    if state.stalled_epochs <= settings.n_iter_no_change or settings.anneal:
        return False
    state.stalled_epochs = 0
    is_adaptive = settings.solver == "sgd" and settings.learning_rate == "adaptive"
    if is_adaptive and settings.learning_rate_init / state.rate_divisor > _MIN_ADAPTIVE_RATE:
        state.rate_divisor *= 5
        return False
    return True


def _train_by_lbfgs(
    task: Task, start: Weights, state: Optimiser, settings: Settings
) -> TrainingResult:
    """Run L-BFGS on the weights as they lie in the stack. Its padding has no gradient."""
    size = min(_LBFGS_ROWS, len(task.rows))
    stack = _stack_for(task, start, size)
    weights = stack.buffer[: stack.section_size]
    loss_gradient = stack.buffer[stack.section_size : 2 * stack.section_size]
    # Biases and padding do not decay. Section 1 is borrowed to lay out a mask of the other weights.
    ones = [np.ones_like(coef) for coef in start.coefs]
    stack.put(Weights(ones, [np.zeros_like(biases) for biases in start.intercepts]), 1)
    decays = settings.alpha / task.weight[task.rows].sum() * loss_gradient.astype(np.float64)
    batches = task.full_batch(task.rows, size)
    unused = np.zeros(len(task.rows) // size + 1)
    steps = Steps(ACCUMULATE, rates=unused, decays=unused)
    n_evaluations = 0

    def objective(point: Array) -> tuple[float, Array]:
        nonlocal n_evaluations
        n_evaluations += 1
        weights[:] = point
        loss_gradient[:] = 0
        stack.refresh_transposes()
        losses, _ = run_batches(stack, task.inputs, task.targets, batches, steps, loss=task.loss)
        decay_gradient = decays * point
        return float(losses.sum() + decay_gradient @ point / 2), loss_gradient + decay_gradient

    history: list[Epoch] = []
    converged = True
    layer_starts = stack.layers[:, Layer._fields.index("weights")]
    for point, loss, gradient in descent(objective, weights.astype(np.float64), settings.tol):
        if not np.isfinite(loss + gradient.sum()):
            raise _divergence_error(settings, len(history))
        squares = np.add.reduceat((gradient - decays * point) ** 2, layer_starts)
        history.append(Epoch(loss, np.sqrt(squares)))
        if settings.verbose:
            print(f"step {len(history) - 1}: loss {loss:.6g}")
        if len(history) > settings.max_iter or n_evaluations >= settings.max_fun:
            converged = np.abs(gradient).max() <= settings.tol
            break
    weights[:] = point
    # The first record is of the starting point. It is kept only if no step was taken.
    return TrainingResult(stack.get(), state, history[1:] or history, loss, converged)
