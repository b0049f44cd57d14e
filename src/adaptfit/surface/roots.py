"""Square roots A of a correlation matrix, R = AᴴA, and the minimum-norm solutions they give.

Rank and condition are judged with the columns at equal power, so they do not depend on units.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from adaptfit.core.checks import Array
from adaptfit.core.threads import factorise

EPSILON = float(np.finfo(float).eps)
# Up to this many columns, QR one column at a time is faster than in blocks.
_NARROW = 64


@dataclass(frozen=True, eq=False)
class Root:
    """`matrix` is (rank, size): upper triangular, or else with its pseudo-inverse in `inverse`."""

    matrix: Array
    condition: float
    inverse: Array | None = None

    def whiten(self, p: Array) -> Array:
        """The b with Aᴴb = p."""
        if self.inverse is not None:
            return self.inverse.conj().T @ p
        lower = self.matrix.T
        return linalg.solve_triangular(lower, p.conj(), lower=True, check_finite=False).conj()

    def unwhiten(self, b: Array) -> Array:
        """The shortest w with Aw = b."""
        if self.inverse is not None:
            return self.inverse @ b
        return linalg.solve_triangular(self.matrix, b, check_finite=False)

    def solve(self, p: Array) -> Array:
        """The shortest w with Rw = p."""
        return self.unwhiten(self.whiten(p))


def column_scales(gram: Array, inputs: int) -> Array:
    """The level of each column. The taps of one input share theirs, as they share their units."""
    power = gram.diagonal().real.reshape(-1, inputs).max(axis=0)
    return np.tile(np.sqrt(np.where(power > 0, power, 1)), len(gram) // inputs)


def root_of_gram(gram: Array, scales: Array, resolution: float = EPSILON) -> Root:
    """Factor a Hermitian matrix whose entries are known to the relative `resolution`."""
    cutoff = 4 * len(gram) * resolution
    scaled = gram * (1 / scales)
    scaled *= (1 / scales)[:, None]
    largest = np.linalg.norm(scaled)
    factorize, estimate = linalg.get_lapack_funcs(("potrf", "pocon"), (scaled,))
    # LAPACK reads the transpose without a copy, and its lower factor is then Aᵀ.
    lower, failed = factorize(scaled.T, lower=True, overwrite_a=True)
    if not failed and (reciprocal := estimate(lower, largest, uplo="L")[0]) > 10 * cutoff:
        return Root(np.multiply(lower.T, scales, out=lower.T), reciprocal**-0.5)
    powers, axes = factorise(np.linalg.eigh, gram / np.outer(scales, scales))
    if powers[0] < -max(1e-6, cutoff) * max(powers[-1], 0):
        raise ValueError("R must be positive semidefinite, but it has a negative eigenvalue")
    kept = powers > max(cutoff * powers[-1], -2 * powers[0])
    return _truncated(np.sqrt(powers[kept]), axes[:, kept], axes[:, ~kept], scales)


def root_of_triangle(
    upper: Array, right: Array, scales: Array, cutoff: float
) -> tuple[Root, Array]:
    """The root of upperᴴ·upper, and `right` in its rows. `cutoff` is a ratio of singular values."""
    scaled = upper / scales
    # A triangle is its own LU factorisation.
    reciprocal = linalg.get_lapack_funcs("gecon", (scaled,))(scaled, np.linalg.norm(scaled, 1))[0]
    if reciprocal > 10 * len(upper) * cutoff:
        return Root(upper, 1 / reciprocal), right
    left, values, adjoint = factorise(np.linalg.svd, scaled)
    kept, axes = values > cutoff * values[0], adjoint.conj().T
    if kept.all():
        return Root(upper, float(values[0] / values[-1])), right
    root = _truncated(values[kept], axes[:, kept], axes[:, ~kept], scales)
    return root, left[:, kept].conj().T @ right


def _truncated(values: Array, axes: Array, null: Array, scales: Array) -> Root:
    inverse = axes / values / scales[:, None]
    condition = float(values.max() / values.min()) if len(values) else 1.0
    # Rounding noise in the null space would be magnified in a column of small units.
    involved = np.linalg.norm(null, axis=1, keepdims=True) > 16 * len(scales) * EPSILON
    flat = involved * np.linalg.qr(null * involved / scales[:, None]).Q
    inverse -= flat @ (flat.conj().T @ inverse)
    return Root((axes * values).conj().T * scales, condition, inverse)


def in_basis(rows: Array, basis: Array) -> Array:
    """rows·basis, with exact zeros in any column that only rounding has filled.

    Such a column must not pass for a signal in small units.
    """
    product = rows @ basis
    noise = 16 * len(basis) * EPSILON * (np.linalg.norm(rows, axis=0) @ np.abs(basis))
    return product * (np.linalg.norm(product, axis=0) > noise)


def triangulate(matrix: Array) -> Array:
    """The square R of matrix = QR, with rows of zeros where `matrix` has too few."""
    width = matrix.shape[1]
    plain, blocked = linalg.get_lapack_funcs(("geqrf", "geqrt"), (matrix,))
    if width <= _NARROW:
        packed = plain(matrix, overwrite_a=True)[0]
    else:
        packed = blocked(min(32, len(matrix)), matrix, overwrite_a=True)[0]
    upper = np.zeros((width, width), matrix.dtype)
    upper[: len(packed)] = np.triu(packed[:width])
    return upper


def digits_left(relative_error: float) -> float:
    return max(0.0, -math.log10(max(relative_error, EPSILON)))
