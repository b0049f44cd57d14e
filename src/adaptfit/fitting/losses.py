"""Each loss as reweighted least squares, so that the solver knows of one kind of problem only."""

from math import fabs, log1p, nan, sqrt
from typing import Any

from adaptfit.core.checks import Array
from adaptfit.core.compiler import inlined, kernel
from adaptfit.fitting.triangles import part
from adaptfit.fitting.workspace import (
    CAUCHY,
    HUBER,
    LOSS,
    LOSS_SCALE,
    POISSON,
    SOFT_L1,
    SQUARES,
    SUM_COST,
    SUM_DATA,
    SUM_POINTS,
    SUM_SQUARES,
    State,
)
from adaptfit.models.lanes import any_lane, fold, where, zero_like


@part
def weigh(s: State, settings: Any, rows: Any, count: int, y: Any, weights: Any) -> None:
    """Turn a block's slopes and values into weighted slopes and residuals, and add up its cost.

    A point is left out where its weight is 0 or y is NaN. Data that no model could fit, such as
    a negative count or weight, leaves SUM_DATA without a finite value.
    """
    n, loss = s.n, settings[LOSS]
    cost = squares = data = points = zero_like(rows)
    for i in range(count):
        used = (weights[i] < 0.0) | ((weights[i] != 0.0) & (y[i] == y[i]))
        weight, value = weights[i], rows[n * count + i]
        residual = weight * (y[i] - value)
        size = where(weight > 0.0, fabs(weight * y[i]), nan)
        term = residual * residual
        squares += where(used, term, 0.0)
        if loss != SQUARES:
            if loss == POISSON:
                size = where(weight > 0.0, sqrt(y[i]), nan)
                term, weight, residual = _poisson(y[i], value, s.numbers[LOSS_SCALE])
            else:
                term, factor = _robust(loss, residual, s.numbers[LOSS_SCALE])
                weight, residual = weight * factor, residual * factor
        cost += where(used, term, 0.0)
        data += where(used, size, 0.0)
        points += where(used, 1.0, 0.0)
        rows[n * count + i] = where(used, residual, 0.0)
        if any_lane(where(used, weight, 0.0) != 1.0):
            for j in range(n):
                rows[j * count + i] = where(used, weight * rows[j * count + i], 0.0)
    for j in range(n):
        # A fixed parameter's slope is of no use, and may be infinite.
        if any_lane(s.low[j] == s.high[j]):
            for i in range(j * count, (j + 1) * count):
                rows[i] = where(s.low[j] == s.high[j], 0.0, rows[i])
    s.numbers[SUM_COST] += fold(cost, s.numbers)
    s.numbers[SUM_SQUARES] += fold(squares, s.numbers)
    s.numbers[SUM_DATA] += fold(data, s.numbers)
    s.numbers[SUM_POINTS] += fold(points, s.numbers)


@inlined
def _poisson(counts: Any, mean: Any, barrier: Any) -> tuple[Any, Any, Any]:
    """The deviance, the weight 1/√mean of Fisher's scoring, and the weighted residual.

    `barrier` stands in for a count of 0. Close to it, its own curvature sets the weight.
    """
    mean = where((counts == 0.0) & (mean == 0.0), 1e-20, mean)  # so that a barrier is finite
    # An empty bin cannot tell a mean of 1e-9 from one of 1e-3, whatever its Fisher information.
    variance = where((counts == 0.0) & (mean < 1e-3), 1e-3, mean)
    stiff = (counts == 0.0) & (mean * mean < barrier * variance)
    counts = where(counts == 0.0, barrier, counts)
    excess = counts - mean
    # log1p keeps the digits near the optimum. The floor is for a count lost in the mean's rounding.
    share = excess / mean
    share = where(share <= -1.0, -1.0 + 2.0**-53, share)
    deviance = 2.0 * (where(counts > 0.0, counts * log1p(share), 0.0) - excess)
    variance = where(stiff, mean * (mean / barrier), variance)
    # One row of far greater weight would make all columns look alike. The gradient is kept.
    deviation = sqrt(where(variance > 1e-12, variance, 1e-12))
    weight, residual = 1.0 / deviation, where(counts > 0.0, share, -1.0) * deviation
    return where(mean >= 0.0, fabs(deviance), nan), weight, residual


@inlined
def _robust(loss: float, residual: Any, scale: Any) -> tuple[Any, Any]:
    """scale²·ρ(u) and √ρ′(u), for u = (residual/scale)²."""
    u = (residual / scale) * (residual / scale)
    if loss == HUBER:
        rho, slope = where(u <= 1.0, u, 2.0 * sqrt(u) - 1.0), where(u <= 1.0, 1.0, 1.0 / sqrt(u))
    elif loss == SOFT_L1:
        rho, slope = 2.0 * u / (1.0 + sqrt(1.0 + u)), 1.0 / sqrt(1.0 + u)
    elif loss == CAUCHY:
        rho, slope = log1p(u), 1.0 / (1.0 + u)
    else:
        u = where(u > 1.0, 1.0, u)
        rho, slope = u * (1.0 - u + u * u / 3.0), (1.0 - u) * (1.0 - u)
    return scale * scale * rho, sqrt(slope)


@kernel
def to_robust_weights(loss: float, residuals: Array) -> None:
    """Replace residuals, in units of the loss's scale, by the weights that their squares get."""
    for i in range(len(residuals)):
        residuals[i] = _robust(loss, residuals[i], 1.0)[1] ** 2
