"""The classical random searches. Each runs until `Trials` stops it."""

import math
from typing import NoReturn

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.monitor import Stop
from adaptfit.stochastic.trials import Trials

_BLIND_BATCH = 64
# Solis and Wets's usual values for the control of the step.
_SUCCESSES_TO_GROW, _FAILURES_TO_SHRINK = 5, 3
_SMALLEST_STEP = 1e-9


def blind(trials: Trials, rng: np.random.Generator) -> NoReturn:
    while True:
        trials.costs(rng.random((_BLIND_BATCH, trials.size)))
        trials.end_iteration()


def matyas(trials: Trials, rng: np.random.Generator, step: float = 0.1) -> NoReturn:
    """Take a Gaussian step whenever it lowers the cost."""
    _find_footing(trials, rng)
    while True:
        _improves(trials, step * rng.standard_normal(trials.size))
        trials.end_iteration()


def solis_wets(
    trials: Trials,
    rng: np.random.Generator,
    step: float = 0.1,
    adapt: bool = True,
    tolerance: float | None = None,
) -> NoReturn:
    """Matyas's search with a reversed second try and a bias towards recent successes.

    With `adapt` the step follows the rate of success. Below `tolerance` the search ends. Without
    one the step starts large again, since a step that only shrinks never leaves a basin.
    """
    _find_footing(trials, rng)
    bias = np.zeros(trials.size)
    streak = 0  # successes in a row, or failures if negative
    while True:
        move = bias + step * rng.standard_normal(trials.size)
        if _improves(trials, move):
            bias, streak = 0.2 * bias + 0.4 * move, max(streak, 0) + 1
        elif _improves(trials, -move):
            bias, streak = bias - 0.4 * move, max(streak, 0) + 1
        else:
            bias, streak = 0.5 * bias, min(streak, 0) - 1
        trials.end_iteration()
        if adapt and streak in (_SUCCESSES_TO_GROW, -_FAILURES_TO_SHRINK):
            step, streak = min(2 * step, 1) if streak > 0 else step / 2, 0
            if tolerance is None:
                step = step if step > _SMALLEST_STEP else 1
            elif step < tolerance:
                raise Stop("stalled", f"the step shrank below {tolerance:g} of the box")


def _find_footing(trials: Trials, rng: np.random.Generator) -> None:
    while trials.best_value == math.inf:
        trials.cost(rng.random(trials.size))


def _improves(trials: Trials, move: Array) -> bool:
    point, before = trials.best + move, trials.best_value
    if point.min() < 0 or point.max() > 1:
        trials.reject()
        return False
    return trials.cost(point) < before
