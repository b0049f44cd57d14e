"""Minima at which the slope jumps, as in abs and max, by sampling the gradients all round."""

import numpy as np

from adaptfit.descent.landscape import Landscape, Point
from adaptfit.descent.monitor import Stop
from adaptfit.descent.probes import Probe, probe
from adaptfit.descent.scales import irregular
from adaptfit.descent.subproblem import solve_quadratic


def way_down_from_kink(land: Landscape, point: Point) -> Probe | None:
    """A lower point, or None where no direction is downhill for every gradient close by.

    The shortest direction that is downhill for the gradients so far either leads down, or crosses
    a kink and so gives a new gradient.
    """
    x, widths, size = point.x, land.objective.widths, len(point.x)
    span = 100 if land.objective.exact else 10_000
    radii = np.minimum(span * widths, np.maximum(widths, 1e-6 * (np.abs(x) + land.lengths)))
    cone = np.where(np.abs(land.box - x) <= radii, 0.0, [[-np.inf], [np.inf]])
    random = np.random.default_rng(0)
    # The lower of two sides, since the other may lie beyond a jump.
    away = 0.01 * (np.abs(x) + land.lengths) * irregular(size)
    beside = min(land.objective.value(land.clip(x + sign * away)) for sign in (1, -1))
    level = max(abs(point.value), max(land.top, beside) - point.value) or np.inf
    gradients, direction = [], np.zeros(size)
    for _ in range(50 + 20 * size):
        # The jitter keeps the sample, and its differences, off the kink itself.
        place = land.clip(x + radii * (direction + 0.01 * random.standard_normal(size)))
        height = land.objective.value(place)
        gradients.append(land.objective.gradient(place, height) * radii)
        # The slopes must account for the rise. Beyond a jump they say nothing about this point.
        explained = min(10 * np.abs(gradients).sum(axis=1).max(), 0.01 * level)
        if not height - point.value <= explained + 1000 * land.noise:
            break
        rows = np.array(gradients) / (np.abs(gradients).max() or 1)
        ones = np.ones(len(rows))
        answer = solve_quadratic(np.eye(size), np.zeros(size), rows, -np.inf * ones, -ones, cone)
        if answer is None or (length := np.linalg.norm(answer[0])) > 1e6:
            return None
        direction = answer[0] / length
        lower = probe(land, point, radii * direction)
        if lower.value < point.value - 10 * land.noise:
            return lower
    raise Stop(
        "stalled",
        "stalled where the objective jumps or is lost in rounding; af.search needs no slopes",
    )
