"""The default search: descend while that pays, and search at random when it stalls.

After a first descent and a scan of the axes, two kinds of run take turns: descents from new places,
which suit a few broad basins, and adapted Gaussians of growing population, which see through
ripples, creases and noise. The kind that found the best point gets more of the budget.
"""

import math
from typing import NoReturn

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.stochastic.axis_scan import scan_axes
from adaptfit.stochastic.covariance import AdaptedGaussian, usual_population
from adaptfit.stochastic.short_descent import descend, verify
from adaptfit.stochastic.trials import Trials

# Shares of the budget: for descents while they trail and while they lead, and for the last polish.
_TRAILING, _LEADING, _RESERVE = 0.15, 0.5, 0.12
# Standard deviations, as fractions of the box.
_WIDE, _NEAR, _POLISH = 0.2, 0.03, 1e-3
# First steps of descents. Quasi-Newton updates mend one that is too long far sooner than one that
# is too short, but only a short one stays in its basin.
_BOLD, _CAUTIOUS = 100, 0.05
# Generations over which a Gaussian's progress is judged.
_RECENT = 5


def hybrid(trials: Trials, rng: np.random.Generator) -> NoReturn:
    _open(trials, rng)
    population = usual_population(trials.size)
    on_descents = on_gaussians = gaussians = 0
    descents_lead, polished = True, math.inf
    while True:
        left, best = trials.left, trials.best_value
        share = _LEADING if descents_lead and gaussians > 1 else _TRAILING
        if left < _RESERVE * trials.budget and not trials.settled and best < polished:
            _polish(trials, rng)
            polished = trials.best_value
        elif on_descents < share * (on_descents + on_gaussians):
            _hop(trials, rng)
            on_descents += left - trials.left
            descents_lead |= _gained(trials, best)
        else:
            population = min(population * (2 if gaussians else 4), 2**12)
            _adapt(trials, _next_gaussian(trials, rng, population, first=not gaussians), rng)
            on_gaussians += left - trials.left
            gaussians += 1
            descents_lead &= not _gained(trials, best)


def _gained(trials: Trials, before: float) -> bool:
    return trials.best_value < before - 1e-9 * abs(before)


def _open(trials: Trials, rng: np.random.Generator) -> None:
    count = max(1, min(4 * trials.size, trials.budget // 10))
    trials.costs(rng.random((count, trials.size)))
    while trials.best_value == math.inf:
        trials.costs(rng.random((count, trials.size)))
    descend(trials, trials.best, trials.best_value, _BOLD)
    verify(trials)
    best = trials.best_value
    scan_axes(trials)
    if _gained(trials, best):
        descend(trials, trials.best, trials.best_value, _BOLD)
        verify(trials)


def _hop(trials: Trials, rng: np.random.Generator) -> None:
    """Descend from the best of a few points, drawn near the best so far or anywhere."""
    shape, best = (min(trials.size, 20), trials.size), trials.best_value
    if rng.random() < 0.5:
        points = trials.best + 10 ** rng.uniform(-1.5, -0.5) * rng.standard_normal(shape)
        points = np.abs(points - 2 * np.rint(points / 2))  # reflected at the walls
    else:
        points = rng.random(shape)
    values = trials.costs(points)
    descend(trials, points[values.argmin()], values.min(), _CAUTIOUS)
    if _gained(trials, best):
        verify(trials)


def _polish(trials: Trials, rng: np.random.Generator) -> None:
    descend(trials, trials.best, trials.best_value, _BOLD)
    verify(trials)
    if not trials.settled:
        _adapt(trials, AdaptedGaussian(trials.best, _POLISH, usual_population(trials.size)), rng)


def _next_gaussian(
    trials: Trials, rng: np.random.Generator, population: int, first: bool
) -> AdaptedGaussian:
    # A run needs about this many generations to contract.
    affordable = trials.left // (60 + 25 * trials.size)
    size = max(usual_population(trials.size), min(population, affordable))
    if first:
        return AdaptedGaussian(trials.best, _WIDE, size)
    if 3 * size < population and trials.left < trials.budget / 2:
        return AdaptedGaussian(trials.best, _NEAR, size)
    return AdaptedGaussian(rng.uniform(0.1, 0.9, trials.size), _WIDE, size)


def _adapt(trials: Trials, gaussian: AdaptedGaussian, rng: np.random.Generator) -> None:
    """Run until the Gaussian has contracted, stagnates, or can no longer beat the best value."""
    rival = trials.best_value
    stagnation = 30 + 90 * trials.size // gaussian.population
    bests: list[float] = []
    medians: list[float] = []
    record, record_age = (math.inf, math.inf), 0
    while record_age < stagnation:
        best, median = _generation(trials, gaussian, rng)
        bests, medians = [best, *bests[: _RECENT - 1]], [median, *medians[: _RECENT - 1]]
        record_age = 0 if best < record[0] or median < record[1] else record_age + 1
        record = min(best, record[0]), min(median, record[1])
        if gaussian.generations < _RECENT:
            continue
        low, spread = min(bests), max(medians) - min(bests)
        if gaussian.degenerate or not spread > 1e-13 * abs(low):
            if low <= trials.best_value + 1e-12 * abs(low) or trials.best_value < rival:
                trials.verified = trials.best_value
            return
        late = trials.left < _RESERVE * trials.budget and not trials.settled
        if spread < 0.03 * (low - rival) or (late and low > rival and gaussian.reach > _NEAR):
            return


def _generation(
    trials: Trials, gaussian: AdaptedGaussian, rng: np.random.Generator
) -> tuple[float, float]:
    """Draw, rank and learn once. Returns the best and the median cost."""
    points = gaussian.draw(rng)
    inside = points.clip(0, 1)
    values = trials.costs(inside)
    order = values.argsort(kind="stable")
    best, median = float(values[order[0]]), float(values[order[len(order) // 2]])
    beyond: Array = ((points - inside) ** 2).sum(axis=1)
    if beyond.any():
        # Clipped points lose rank with their distance, or the mean would drift out of the box.
        penalty = len(order) * beyond / (trials.size * gaussian.reach**2)
        order = (order.argsort() + penalty).argsort(kind="stable")
    gaussian.learn(points[order])
    trials.end_iteration()
    return best, median
