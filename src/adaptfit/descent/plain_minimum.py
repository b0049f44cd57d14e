"""A short proof for the usual case: exact slopes, no bound nearby, and a round, smooth bowl."""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.landscape import EPSILON, Landscape, Point
from adaptfit.descent.scales import MANY_VARIABLES
from adaptfit.descent.survey import irregular


def plain_minimum(land: Landscape, point: Point) -> tuple[Array, float] | None:
    """The minimum to which Newton's steps settle, or None where the case is not that plain."""
    objective, (x, value, gradient) = land.objective, point
    if objective.derivatives != "exact" or len(x) > MANY_VARIABLES:
        return None
    widths = (x + 3e-8 * (np.abs(x) + 0.01 * land.lengths)) - x
    if land.bounded and (np.abs(land.box - x) < 1e4 * widths).any():
        return None
    hessian = (objective.gradients(x + np.diag(widths)) - gradient) / widths[:, None]
    if not (hessian.diagonal().min() > 0 and np.isfinite(hessian).all()):
        return None
    scales = hessian.diagonal() ** -0.5
    hessian *= scales * scales[:, None]
    bends, axes = np.linalg.eigh(hessian)
    # The lack of symmetry shows the error of the differences.
    if bends[0] < max(1e-10, 30 * np.abs(hessian - hessian.T).max()):
        return None
    # Along each column the objective rises by ½, and the columns are conjugate.
    directions = axes * scales[:, None] / np.sqrt(bends)
    for _ in range(4):
        slopes = gradient.dot(directions)
        step = -directions.dot(slopes)
        x = x + step
        if land.negligible(point, step, 0.5 * slopes.dot(slopes)):
            break
        if (np.abs(step) > 1e3 * widths).any():
            return None
        gradient = objective.gradient(x)
    else:
        return None
    # A kink, an inflection or a bowl narrower than the widths would not rise as predicted.
    weights = irregular(len(x))
    across = directions.dot(weights)
    reach = max((1e6 * EPSILON * abs(value)) ** 0.5, 3 / np.abs(across / widths).max())
    lowest, rise = objective.value(x), 0.5 * reach**2 * weights.dot(weights)
    for sign in (reach, -reach):
        height = objective.value(land.clip(x + sign * across))
        if not abs(height - lowest - rise) < 0.02 * rise / len(x):
            return None
    return (x, lowest) if lowest <= value + 0.01 * rise else None
