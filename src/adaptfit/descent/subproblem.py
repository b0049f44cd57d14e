"""Quadratic programs, solved by DAQP."""

import numpy as np

from adaptfit.core.checks import Array

_EQUALITY = 5
_NO_LIMIT = 1e30


def solve_quadratic(
    hessian: Array, gradient: Array, rows: Array, lower: Array, upper: Array, box: Array
) -> tuple[Array, Array] | None:
    """Minimise ½·dᵀ·hessian·d + gradientᵀd, with lower ≤ rows·d ≤ upper and d in the box.

    Returns d and the multipliers, those of the box first, positive at an upper limit and negative
    at a lower one; or None where no d meets the limits. DAQP's tolerances are absolute, so the
    answer should be of about unit size.
    """
    import daqp

    low = np.maximum(np.concatenate([box[0], lower]), -_NO_LIMIT)
    high = np.minimum(np.concatenate([box[1], upper]), _NO_LIMIT)
    if not np.isfinite(np.concatenate((hessian, gradient, rows, low, high), axis=None)).all():
        return None
    sense = np.where(low == high, _EQUALITY, 0).astype(np.int32)
    arrays = (np.array(part, float, order="C") for part in (hessian, gradient, rows))
    step, _, flag, details = daqp.solve(
        *arrays, high, low, sense, primal_tol=1e-10, iter_limit=1000 + 10 * len(low)
    )
    return (step, details["lam"]) if flag > 0 and np.isfinite(step).all() else None
