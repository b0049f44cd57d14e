"""The solver's memory and its settings, as laid out for every kind of machine."""

import enum
from typing import Any, NamedTuple

METHODS = ("more", "marquardt", "levenberg", "gauss-newton")
MORE, MARQUARDT, LEVENBERG, GAUSS_NEWTON = range(4)

LOSSES = ("squares", "poisson", "huber", "soft_l1", "cauchy", "tukey")
SQUARES, POISSON, HUBER, SOFT_L1, CAUCHY, TUKEY = range(6)

# Places in the array of settings. RANK is the relative accuracy of the slopes.
METHOD, LOSS, TOLERANCE, RANK, MAX_ITERATIONS, ABSOLUTE = range(6)


class Status(enum.IntEnum):
    """Why a fit ended. The first two mean that the optimality conditions hold."""

    CONVERGED = 0
    UNDETERMINED = 1
    FLAT = 2
    STALLED = 3
    ITERATION_LIMIT = 4
    UNDEFINED = 5
    BAD_DATA = 6
    TOO_FEW_POINTS = 7
    MASKED = 8
    STOPPED = 9


# Kernels hold a status as a float, like everything else in a lane.
CONVERGED, UNDETERMINED, FLAT, STALLED, ITERATION_LIMIT, UNDEFINED, BAD_DATA, TOO_FEW_POINTS = map(
    float, range(8)
)
RUNNING = -1.0

# Places in `State.numbers`. SUM_ values build up while a trial point is evaluated.
NUMBERS = 20
(
    STATUS,
    POINTS,
    ITERATIONS,
    EVALUATIONS,
    COST,
    RSS,
    FREEDOM,  # points less the parameters that the data determines
    DISPERSION,  # the variance of a weighted residual
    OFFSET,  # how far the Gauss-Newton step would move the residuals
    RADIUS,
    NOISE,  # length of the rounding error in the residuals
    SLACK,  # what a stall may put down to rounding
    IDLE,  # failed steps since the cost last fell by more than its rounding error
    NEAR_BOUND,  # whether a bound cut the step that led to the current point
    CUT,  # whether one cut the step under trial
    SUM_COST,
    SUM_SQUARES,
    SUM_DATA,
    SUM_POINTS,
    LOSS_SCALE,
) = range(NUMBERS)


class State(NamedTuple):
    """Parts of one stretch of memory, for a fit of `n` parameters.

    A triangle is [R z] in n rows of n + 1, from QR of the weighted slopes beside the residuals.
    """

    n: int
    numbers: Any
    trial: Any
    low: Any
    high: Any
    ridge: Any  # square root of each parameter's penalty
    point: Any
    error: Any
    norm: Any  # of each column of slopes
    scale: Any
    step: Any
    pinned: Any
    scratch: Any
    fresh: Any  # the triangle at `trial`
    factor: Any  # the triangle at `point`
    reduced: Any  # `factor` without pinned and dependent columns
    damped: Any  # `reduced` with damping; at the end, a square root of the covariance
    spare: Any


VECTORS, TRIANGLES = 11, 5
# The order of the first vectors, for the drivers that fill and read them.
TRIAL, LOW, HIGH, RIDGE, POINT, ERROR = range(6)


def state_size(n: int) -> int:
    return NUMBERS + VECTORS * n + TRIANGLES * n * (n + 1)
