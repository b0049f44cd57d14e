"""A short proof for the usual case: exact slopes, no bound nearby, and a round, smooth bowl."""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.landscape import EPSILON, Landscape, Point
from adaptfit.descent.scales import MANY_VARIABLES, irregular


def conjugate_axes(land: Landscape, point: Point) -> tuple[Array, Array] | None:
    """U with U·Uᵀ the inverse Hessian, and the widths of the differences that gave it.

    None unless the slopes are exact, no bound is near and the Hessian is clearly positive.
    """
    objective, (x, _, gradient) = land.objective, point
    if not objective.exact or len(x) > MANY_VARIABLES:
        return None
    widths = (x + 3e-8 * (np.abs(x) + 0.01 * land.lengths)) - x
    if land.bounded and (np.abs(land.box - x) < 1e4 * widths).any():
        return None
    hessian = (objective.gradients(x + np.diag(widths)) - gradient) / widths[:, None]
    scales = hessian.diagonal() ** -0.5
    hessian *= scales * scales[:, None]
    # The lack of symmetry shows the error of the differences. It is NaN for a negative diagonal.
    if not (error := (hessian - hessian.T).max()) < 0.1:
        return None
    bends, axes = np.linalg.eigh(hessian)
    if bends[0] < max(1e-10, 10 * error):
        return None
    return axes * scales[:, None] / np.sqrt(bends), widths


def plain_minimum(land: Landscape, point: Point) -> tuple[Array, float] | None:
    """The minimum to which Newton's steps settle, or None where the case is not that plain."""
    if (found := conjugate_axes(land, point)) is None:
        return None
    objective, (x, value, gradient), (directions, widths) = land.objective, point, found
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
    # With a wrong gradient, a kink, an inflection or a bowl narrower than the widths, the values
    # would not rise as predicted.
    weights = irregular(len(x))
    across = directions.dot(weights)
    reach = max((1e6 * EPSILON * abs(value)) ** 0.5, 3 / np.abs(across / widths).max())
    lowest, rise = objective.value(x), 0.5 * reach**2 * weights.dot(weights)
    for sign in (reach, -reach):
        height = objective.value(land.clip(x + sign * across))
        if not abs(height - lowest - rise) < 0.02 * rise / len(x):
            return None
    return (x, lowest) if lowest <= value + 0.01 * rise else None
