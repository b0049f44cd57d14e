"""A global search along every axis at once, which settles a cost whose variables barely interact.

Each axis follows Brent-STEP (Baudiš and Pošík, 2015): take the vertex of a parabola through three
neighbours if it promises a gain, or else halve the interval that could most easily hide one.
"""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.stochastic.trials import Trials

_FIRST_POINTS = 8
_STAGE = 16
_STAGES = 10


def scan_axes(trials: Trials) -> None:
    """Scan the lines through the best point, for as long as their best moves add up."""
    base, base_value = trials.best, trials.best_value
    n = len(base)
    axes = np.arange(n)
    if trials.left < 2 * (_FIRST_POINTS + _STAGE) * n:
        return

    def along_axes(places: Array) -> Array:
        points = np.tile(base, (n, 1))
        points[axes, axes] = places
        return np.minimum(trials.costs(points) - base_value, 1e150)

    grid = (base + np.arange(_FIRST_POINTS)[:, None] / _FIRST_POINTS) % 1
    places = np.vstack([base, grid[1:], np.zeros(n), np.ones(n)]).T
    gains = np.array([np.zeros(n), *map(along_axes, places.T[1:])]).T
    for _ in range(_STAGES):
        for turn in range(_STAGE):
            order = places.argsort(axis=1)
            places, gains = places[axes[:, None], order], gains[axes[:, None], order]
            chosen = _next_places(places, gains, halve=turn % 4 == 3)
            places = np.column_stack([places, chosen])
            gains = np.column_stack([gains, along_axes(chosen)])
        trials.end_iteration()
        promised = gains.min(axis=1).sum()
        together = trials.cost(places[axes, gains.argmin(axis=1)]) - base_value
        if promised < 0 and together > 0.5 * promised:
            return
        if promised == 0 and not _adds_up(trials, places, gains, base_value):
            return
        if trials.left < trials.budget / 2:
            return


def _adds_up(trials: Trials, places: Array, gains: Array, base_value: float) -> bool:
    apart = gains[:, -1].sum()
    return bool(abs(trials.cost(places[:, -1]) - base_value - apart) < 1e-3 * apart)


def _next_places(places: Array, gains: Array, halve: bool) -> Array:
    rows = np.arange(len(places))
    heights = gains - gains.min(axis=1, keepdims=True)
    margin = 1e-9 * np.median(heights, axis=1, keepdims=True)
    widths = np.diff(places)
    with np.errstate(all="ignore"):
        roots = np.sqrt(heights + 1e6 * margin)
        curvature = np.where(widths > 1e-12, (roots[:, 1:] + roots[:, :-1]) / widths, np.inf)
        easiest = curvature.argmin(axis=1)
        middles = places[rows, easiest] + widths[rows, easiest] / 2
        if halve:
            return middles
        slopes = np.diff(heights) / widths
        left, right = slopes[:, :-1], slopes[:, 1:]
        bend = (right - left) / (widths[:, :-1] + widths[:, 1:])
        shift = -(left / bend + widths[:, :-1]) / 2
        lowest = np.where((left < 0) & (right > 0), heights[:, 1:-1] - bend * shift**2, np.inf)
    dip = lowest.argmin(axis=1)
    promising = lowest[rows, dip] < -margin[:, 0]
    return np.where(promising, places[rows, dip + 1] + shift[rows, dip], middles)
