"""The loop behind predicted learning curves, apart so that a surface alone needs no compiler."""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import kernel


@kernel
def advance(
    variances: Array, powers: Array, loss: Array, coupling: Array, drive: Array, curve: Array
) -> None:
    """Run `moments.Recursion` in place, and write Σ λᵢ·Kᵢ before each step."""
    shared = np.empty(len(coupling))
    for k in range(len(curve)):
        for j in range(len(coupling)):
            total = 0.0
            for i in range(len(variances)):
                total += coupling[j, i] * variances[i]
            shared[j] = total
        excess = 0.0
        for i in range(len(variances)):
            excess += powers[i] * variances[i]
            variances[i] += drive[i] - loss[i] * variances[i]
        curve[k] = excess
        for j in range(len(coupling)):
            for i in range(len(variances)):
                variances[i] += shared[j] * coupling[j, i]
