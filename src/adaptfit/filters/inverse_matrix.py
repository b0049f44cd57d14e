"""Operations on P, the inverse correlation matrix of RLS, four samples at a time.

P[r, c] is stored at [r // LANES, c, r % LANES], so that a pass runs through memory in order.
`gains` holds four padded vectors, and `shares` a number for each.
"""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare, inlined
from adaptfit.core.vectors import LANES, item, load, multiply_add, padded, store, zeros

BLOCK = 4


def scaled_identity(size: int, variance: float, dtype: np.dtype) -> Array:
    inverse = np.zeros((padded(size) // LANES, size, LANES), dtype)
    i = np.arange(size)
    inverse[i // LANES, i, i % LANES] = variance
    return inverse


@inlined
def diagonal(inverse: Array, i: int) -> float:
    return inverse[i // LANES, i, i % LANES].real


@inlined
def multiply(inverse: Array, regressors: Array, gains: Array) -> None:
    """gains[j] ← P·conj(regressors[j])."""
    size, width = inverse.shape[1], gains.shape[1]
    for rows in range(0, width, LANES):
        a = b = c = d = zeros(gains)
        for column in range(size):
            part = load(inverse, rows * size + column * LANES)
            a = multiply_add(item(regressors, column).conjugate(), part, a)
            b = multiply_add(item(regressors, width + column).conjugate(), part, b)
            c = multiply_add(item(regressors, 2 * width + column).conjugate(), part, c)
            d = multiply_add(item(regressors, 3 * width + column).conjugate(), part, d)
        store(gains, rows, a)
        store(gains, width + rows, b)
        store(gains, 2 * width + rows, c)
        store(gains, 3 * width + rows, d)


@bare
def downdate(inverse: Array, gains: Array, shares: Array) -> None:
    """P ← P − Σ gain·share·gainᴴ."""
    size, width, none = inverse.shape[1], gains.shape[1], zeros(gains)
    for rows in range(0, width, LANES):
        a = multiply_add(-shares[0], load(gains, rows), none)
        b = multiply_add(-shares[1], load(gains, width + rows), none)
        c = multiply_add(-shares[2], load(gains, 2 * width + rows), none)
        d = multiply_add(-shares[3], load(gains, 3 * width + rows), none)
        for column in range(size):
            at = rows * size + column * LANES
            part = load(inverse, at)
            part = multiply_add(item(gains, column).conjugate(), a, part)
            part = multiply_add(item(gains, width + column).conjugate(), b, part)
            part = multiply_add(item(gains, 2 * width + column).conjugate(), c, part)
            part = multiply_add(item(gains, 3 * width + column).conjugate(), d, part)
            store(inverse, at, part)


@bare
def restrain(inverse: Array, gains: Array, shares: Array, i: int, variance: float) -> None:
    """Count in a measurement of weight i alone, so precise that P[i, i] falls to `variance`.

    Its gain is left as gains[0]·shares[0].
    """
    size, before, coupled = inverse.shape[1], diagonal(inverse, i), False
    kept = variance / before
    for r in range(size):
        gains[0, r] = inverse[r // LANES, i, r % LANES]
        coupled |= r != i and gains[0, r] != 0
    shares[0] = (1 - kept) / before
    shares[1] = shares[2] = shares[3] = 0.0
    if coupled:
        downdate(inverse, gains, shares)
    for r in range(size):  # subtraction would cancel every digit of these
        inverse[r // LANES, i, r % LANES] = kept * gains[0, r]
        inverse[i // LANES, r, i % LANES] = kept * gains[0, r].conjugate()


@bare
def make_hermitian(inverse: Array, scale: float) -> None:
    for r in range(inverse.shape[1]):
        for c in range(r + 1):
            lower, upper = inverse[r // LANES, c, r % LANES], inverse[c // LANES, r, c % LANES]
            mean = (lower + upper.conjugate()) * (scale / 2)
            inverse[r // LANES, c, r % LANES] = mean
            inverse[c // LANES, r, c % LANES] = mean.conjugate()
