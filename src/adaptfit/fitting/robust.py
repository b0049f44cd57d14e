"""The scale of a robust loss, taken from the residuals, and the variance of its estimates.

Residuals are weighted, with points on the last axis and NaN where one is missing.
"""

from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.losses import to_robust_weights
from adaptfit.fitting.workspace import LOSSES

# In standard deviations: each keeps 95% of the efficiency of least squares on Gaussian noise.
TUNING = {"huber": 1.345, "soft_l1": 1.287, "cauchy": 2.385, "tukey": 4.685}
# The scale is found under Huber's loss, which cannot mistake a missed peak for outliers. But it
# follows an outlier at the steep end of a curve, so for these losses a sharp Cauchy's is tried too,
# and kept if its residuals are clearly tighter.
REDESCENDING, TIGHTER = ("cauchy", "tukey"), 0.6
ROUND_TUNING = {"huber": TUNING["huber"], "cauchy": 1.0}
SCALE_ROUNDS = 60
SCALE_TOLERANCE = 1e-4
ROUND_OPTIONS: dict[str, Any] = {"method": "more", "max_iterations": 200, "tolerance": 1e-4}


def spread(residuals: Array, parameters: Array | int, y: Array) -> Array:
    """The noise's standard deviation by the median residual, above the rounding of weighted `y`.

    A fit can pass through as many points as it has parameters, so the smallest do not count.
    """
    sizes = np.sort(np.abs(residuals), axis=-1)
    points = np.count_nonzero(sizes == sizes, axis=-1)
    middle = np.minimum((points + np.maximum(parameters, 1) - 2) / 2, points - 1).clip(0)[..., None]
    lower, upper = (
        np.take_along_axis(sizes, f(middle).astype(int), -1) for f in (np.floor, np.ceil)
    )
    floor = 1e-13 * np.fmax.reduce(np.abs(y), axis=-1) + 1e-150
    return np.maximum((lower + upper)[..., 0] / (2 * 0.6745), floor)


def dispersion(loss: str, residuals: Array, scale: Array | float, freedom: Array | float) -> Array:
    """What multiplies (JᵀWJ)⁻¹ in Huber's covariance: mean w · Σψ²/freedom / (mean ψ′)²."""
    scaled = residuals / np.asarray(scale)[..., None]
    weights = np.stack([scaled, scaled * (1 + 1e-6)])
    to_robust_weights(float(LOSSES.index(loss)), weights.reshape(-1))
    weight, further = np.where(scaled == scaled, weights, 0.0)
    slope = np.sum(weight + (further - weight) / 1e-6, axis=-1)
    points = np.count_nonzero(scaled == scaled, axis=-1)
    squares = np.nansum((weight * residuals) ** 2, axis=-1)
    with np.errstate(all="ignore"):
        value = points * weight.sum(axis=-1) * squares / (freedom * slope**2)
    return np.where((slope > 0) & (np.asarray(freedom) > 0), value, np.inf)
