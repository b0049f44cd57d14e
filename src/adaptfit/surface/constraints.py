"""The bottom of a surface under penalties, linear equalities and a bound on the norm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from adaptfit.core.checks import Array, as_numbers, require_finite
from adaptfit.core.results import Result, Summary
from adaptfit.surface.measuring import Bowl
from adaptfit.surface.roots import EPSILON, column_scales, in_basis, root_of_triangle, triangulate


@dataclass(frozen=True, eq=False)
class ConstrainedOptimum(Result):
    """Weights at which C + penalties + Re λᴴ(Aw − b) + α·(‖w‖² − r²) is stationary.

    `cost` is C alone, `multipliers` is λ and `norm_multiplier` is α.
    """

    weights: Array
    cost: float | Array
    multipliers: Array
    norm_multiplier: float | Array

    def summary(self) -> Summary:
        facts = [
            (name.replace("_", " "), np.array2string(np.asarray(value), precision=6, threshold=16))
            for name, value in vars(self).items()
            if np.size(value)
        ]
        return Summary("Constrained optimum", facts=facts)


def as_equalities(equal: tuple[ArrayLike, ArrayLike] | None, size: int) -> tuple[Array, Array]:
    """A and b of Aw = b, with a row for each constraint."""
    if equal is None:
        return np.zeros((0, size)), np.zeros(0)
    if not isinstance(equal, tuple | list) or len(equal) != 2:
        raise ValueError("equal must be a pair (A, b), which stands for A @ weights = b")
    matrix, target = np.atleast_2d(as_numbers("A", equal[0])), as_numbers("b", equal[1])
    target = target.ravel() if target.ndim else target.repeat(len(matrix))
    if matrix.shape != (len(target), size):
        raise ValueError(
            f"A must be ({len(target)}, {size}), with a row for each entry of b and a column for"
            f" each weight, not {matrix.shape}"
        )
    require_finite("A", matrix)
    require_finite("b", target)
    return matrix + np.zeros(()), target + np.zeros(())


def penalty_rows(size: int, inputs: int, ridge: float, smoothness: float) -> Array:
    """Rows P with ‖Pw‖² = ridge·‖w‖² + smoothness·Σ|w[k + 1] − w[k]|²."""
    identity = np.eye(size)
    stride = inputs if inputs < size else 1  # along each delay line, or else along the columns
    terms = ((ridge, identity), (smoothness, identity[stride:] - identity[:-stride]))
    return np.vstack([identity[:0], *(np.sqrt(weight) * rows for weight, rows in terms if weight)])


def solve_constrained(
    bowl: Bowl, penalty: Array, matrix: Array, target: Array, max_norm: float | None
) -> tuple[Array, Array, Array]:
    """Weights, λ and α, with a column or an entry for each output."""
    rows = np.vstack([bowl.root.matrix, penalty])
    goal = np.vstack([bowl.root.matrix @ bowl.optimum, np.zeros((len(penalty), len(bowl.power)))])
    nearest, free = _feasible_set(matrix, target)
    # In w = nearest + free·y the two parts are orthogonal, so their squared norms add.
    reduced, remainder = in_basis(rows, free), goal - rows @ nearest
    moves = _least_squares(reduced, remainder)
    shrinkage = np.zeros(len(bowl.power))
    if max_norm is not None:
        room = max_norm**2 - np.linalg.norm(nearest) ** 2
        if room <= 0:
            raise ValueError(
                f"the equalities need a norm of {np.linalg.norm(nearest):.6g};"
                f" raise max_norm={max_norm:g} above that"
            )
        for output in np.flatnonzero(np.linalg.norm(moves, axis=0) ** 2 > room):
            moves[:, output], shrinkage[output] = _shrunk(reduced, remainder[:, output], room)
    weights = nearest + free @ moves
    gradient = 2 * (rows.conj().T @ (rows @ weights - goal) + shrinkage * weights)
    lengths = _row_lengths(matrix)
    return weights, np.linalg.lstsq((matrix / lengths).conj().T, -gradient)[0] / lengths, shrinkage


def _row_lengths(matrix: Array) -> Array:
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return np.where(lengths > 0, lengths, 1)


def _feasible_set(matrix: Array, target: Array) -> tuple[Array, Array]:
    """The shortest w with Aw = b, and an orthonormal basis of the moves that keep it so."""
    if not len(matrix):
        return np.zeros((matrix.shape[1], 1)), np.eye(matrix.shape[1])
    lengths = _row_lengths(matrix)
    matrix, target = matrix / lengths, target[:, None] / lengths
    nearest = np.linalg.lstsq(matrix, target)[0]
    if np.linalg.norm(matrix @ nearest - target) > 1e-8 * np.linalg.norm(target):
        raise ValueError("the equalities contradict each other: no weights satisfy A @ w = b")
    return nearest, linalg.null_space(matrix)


def _least_squares(rows: Array, goal: Array) -> Array:
    size = rows.shape[1]
    if not rows.size:
        return np.zeros((size, goal.shape[1]), goal.dtype)
    triangle = triangulate(np.hstack([rows, goal]))
    upper, right = triangle[:size, :size], triangle[:size, size:]
    scales = column_scales(upper.conj().T @ upper, size)
    root, whitened = root_of_triangle(upper, right, scales, 16 * size * EPSILON)
    return root.unwhiten(whitened)


def _shrunk(rows: Array, goal: Array, room: float) -> tuple[Array, float]:
    """The ridge solution whose squared norm is `room`, and its ridge."""
    left, values, adjoint = np.linalg.svd(rows, full_matrices=False)
    kept = values > EPSILON * values[0]
    pull, powers = (values * (left.conj().T @ goal))[kept], values[kept] ** 2
    ridge = 0.0
    for _ in range(200):
        # Newton on 1/‖y‖, which is concave in the ridge and so is approached from below.
        squares = np.abs(pull / (powers + ridge)) ** 2
        rise = (np.sqrt(squares.sum() / room) - 1) / np.average(
            1 / (powers + ridge), weights=squares
        )
        if rise <= EPSILON * ridge:
            break
        ridge += rise
    return adjoint[kept].conj().T @ (pull / (powers + ridge)), ridge
