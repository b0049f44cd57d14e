"""Checks of the settings that several filters take."""

import math

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, as_numbers, check_number, require_finite

# For the filters that hold a square matrix over one output's weights.
MAX_MATRIX_SIZE = 4096


def check_regularization(value: float | None, ends: str = "[)") -> float | None:
    return None if value is None else check_number("regularization", value, 0, math.inf, ends)


def check_forgetting(value: float | None) -> float | None:
    return None if value is None else check_number("forgetting", value, 0, 1, "(]")


def require_matrix_size(size: int) -> None:
    if size > MAX_MATRIX_SIZE:
        raise ValueError(
            f"this filter holds a matrix over its taps × inputs, at most {MAX_MATRIX_SIZE}, not "
            f"{size}; use NLMS or FrequencyKalman"
        )


def as_square(name: str, values: ArrayLike) -> Array:
    """A finite square matrix, in double precision."""
    matrix = as_numbers(name, values)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not shaped {matrix.shape}")
    require_matrix_size(len(matrix))
    require_finite(name, matrix)
    return matrix.astype(np.promote_types(matrix.dtype, np.float64))


def as_correlation(values: ArrayLike) -> Array:
    matrix = as_square("correlation", values)
    scale = np.sqrt(abs(matrix.diagonal()))
    unit = matrix / np.outer(*[np.where(scale > 0, scale, 1)] * 2)
    if abs(unit - unit.conj().T).max() > 1e-5 or np.linalg.eigvalsh(unit)[0] < -1e-5 * len(unit):
        raise ValueError("correlation must be Hermitian and positive semidefinite: E[conj(x)·xᵀ]")
    return matrix


def require_size(name: str, matrix: Array, size: int) -> None:
    if len(matrix) != size:
        raise ValueError(f"{name} has {len(matrix)} rows, but taps × inputs is {size}")
