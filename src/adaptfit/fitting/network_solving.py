"""A network's weights by Levenberg-Marquardt, with the ridge that the data supports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import Problem, SuppliedModel
from adaptfit.fitting.solving import Callback, Outcome, linearise, solve
from adaptfit.fitting.workspace import Status
from adaptfit.models.network import Network

_FIRST_RIDGE = 1e-2
_RIDGES = (1e-9, 1e4)
_ROUND = 15  # iterations from one estimate of the ridge to the next
_MOST_ROUNDS = 12
_TRIAL_SAMPLES = 2000  # enough to rank the starts
# In standard errors. The last digits of a network's weights take long and change no prediction.
_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class Training:
    """How training ended. `error` is the RMS error, and `history` the cost at each iteration."""

    converged: bool
    message: str
    iterations: int
    error: float
    ridge: float
    history: Array = field(repr=False)


def solve_network(
    network: Network,
    x: Array,
    d: Array,
    starts: Sequence[Array],
    ridge: float | None,
    max_iterations: int,
    callback: Callback | None,
) -> tuple[Array, Training]:
    first = max(_FIRST_RIDGE * d.var() * network.steepest**2, _RIDGES[0])
    problem = _problem(network, x, d, first if ridge is None else ridge)
    if problem.ridge == 0 and d.size < network.size:
        raise ValueError(f"{d.size} values cannot fix {network.size} weights; leave ridge out")
    weights = starts[0]
    if len(starts) > 1:
        rows = np.random.default_rng(0).permutation(len(x))[: max(_TRIAL_SAMPLES, network.size)]
        trial = _problem(network, x[rows], d[rows], float(problem.ridge) * len(rows) / len(x))
        outcomes = (_solve(trial, start, 2 * _ROUND) for start in starts)
        weights = min(outcomes, key=lambda outcome: outcome.cost).params
    costs: list[float] = []

    def watch(params: Array, cost: float) -> object:
        costs.append(cost)
        return callback and callback(params, cost)

    iterations, rounds = 0, _MOST_ROUNDS if ridge is None else 0
    while True:
        left = max_iterations - iterations
        outcome = _solve(problem, weights, min(_ROUND, left) if rounds else left, watch)
        weights, iterations = outcome.params, iterations + outcome.iterations
        if not rounds or iterations >= max_iterations or outcome.status == Status.STOPPED:
            break
        better = _supported_ridge(problem, weights)
        rounds = rounds - 1 if abs(math.log(better / problem.ridge)) > 0.2 else 0
        problem = replace(problem, ridge=better)
    error = math.sqrt(np.mean(problem.residuals(weights) ** 2))
    message = _message(outcome, iterations)
    converged, ridge = bool(outcome.converged), float(problem.ridge)
    return weights.copy(), Training(converged, message, iterations, error, ridge, np.array(costs))


def _problem(network: Network, x: Array, d: Array, ridge: float) -> Problem:
    inputs = np.ascontiguousarray(x.T)
    model = SuppliedModel(
        [f"w{index}" for index in range(network.size)],
        lambda weights, _: network.signals(weights, inputs)[-1].ravel(),
        lambda weights, _: network.jacobian(weights, inputs).reshape(network.size, -1).T,
    )
    return Problem(model, {}, d.T.ravel(), ridge=ridge)


def _solve(problem: Problem, start: Array, limit: int, watch: Callback | None = None) -> Outcome:
    # The weights share one scale. Scaling by slopes would fling those of a saturated unit far.
    return solve(problem, start, limit, _TOLERANCE, "levenberg", watch)


def _supported_ridge(problem: Problem, weights: Array) -> float:
    """MacKay's update (1992): the noise variance over the variance of the weights that count."""
    triangle, _, cost = linearise(problem, weights)
    ridge, size = float(problem.ridge), weights @ weights
    used = len(weights) - ridge * np.sum(np.linalg.svd(triangle, compute_uv=False) ** -2.0)
    noise = (cost - ridge * size) / max(len(problem.y) - used, 1)
    better = noise * used / size if size else ridge
    return float(np.clip(np.clip(better, ridge / 30, ridge * 10), *_RIDGES))


def _message(outcome: Outcome, iterations: int) -> str:
    if outcome.converged:
        return f"Reached a minimum, which may be a local one, in {iterations} iterations."
    if outcome.status == Status.STOPPED:
        return f"The callback stopped training after {iterations} iterations."
    if outcome.status == Status.ITERATION_LIMIT:
        return f"The cost still fell after {iterations} iterations; call fit again to go on."
    return f"Stalled short of a verified minimum after {iterations} iterations."
