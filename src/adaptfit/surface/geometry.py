"""The shape of an error surface: its bottom, slope and principal axes."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, as_numbers, check_number
from adaptfit.core.results import Result
from adaptfit.core.threads import factorise
from adaptfit.surface import constraints
from adaptfit.surface.measuring import Bowl


@dataclass(frozen=True, eq=False, init=False)
class Geometry(Result):
    """The part of `ErrorSurface` that does not depend on how the surface is descended."""

    taps: int
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    # On a transformed surface, the matrix that turns its weights into the original ones.
    basis: Array | None = field(repr=False)
    _bowl: Bowl = field(repr=False)

    @property
    def R(self) -> Array:
        return self._bowl.R

    @property
    def p(self) -> Array:
        return self._per_output(self._bowl.p)

    @property
    def power(self) -> Any:
        return self._per_output(self._bowl.power)

    @property
    def size(self) -> int:
        """The number of weights for one output."""
        return len(self.R)

    @property
    def optimum(self) -> Array:
        """The Wiener solution, shaped as a filter's weights; the shortest one if R is singular."""
        shape = (self.taps, *self.input_shape, *self.output_shape)
        return self._bowl.optimum.reshape(shape).copy()

    @property
    def minimum(self) -> Any:
        """The Wiener floor: the cost at the optimum, for each output."""
        return self._per_output(self._bowl.minimum)

    @property
    def rank(self) -> int:
        return len(self._bowl.root.matrix)

    @property
    def digits(self) -> float:
        """An estimate of the decimal digits of `optimum` that rounding has left correct."""
        return self._bowl.digits

    @property
    def samples(self) -> int | None:
        return self._bowl.samples

    @property
    def eigenvalues(self) -> Array:
        """The eigenvalues of R, smallest first."""
        return self._principal[0]

    @property
    def axes(self) -> Array:
        """The principal axes as orthonormal columns, in the order of `eigenvalues`."""
        return self._principal[1]

    @property
    def spread(self) -> float:
        """The largest eigenvalue over the smallest; infinite if R is singular."""
        smallest, largest = self.eigenvalues[[0, -1]]
        return float(largest / smallest) if smallest > 0 else math.inf

    @cached_property
    def _principal(self) -> tuple[Array, Array]:
        values, axes = factorise(np.linalg.eigh, self.R)
        if values[0] < 1e-10 * values[-1] and self.rank:
            # The root resolves eigenvalues that are lost in the rounding of R.
            _, singular, adjoint = factorise(np.linalg.svd, self._bowl.root.matrix)
            values = np.pad(singular[::-1] ** 2, (self.size - self.rank, 0))
            axes = adjoint[::-1].conj().T
        return values, axes

    def cost(self, weights: ArrayLike) -> Any:
        """E|e|² for weights shaped as `optimum`, or flat. Leading axes give many costs at once."""
        return self._per_output(self._bowl.cost(self._as_columns("weights", weights)))

    def gradient(self, weights: ArrayLike) -> Array:
        """2·(Rw − p), in the shape of `weights`."""
        offset = self._as_columns("weights", weights) - self._bowl.optimum
        return (2 * (self.R @ offset)).reshape(np.shape(weights))

    def solve(
        self,
        *,
        ridge: float = 0.0,
        smoothness: float = 0.0,
        equal: tuple[ArrayLike, ArrayLike] | None = None,
        max_norm: float | None = None,
    ) -> constraints.ConstrainedOptimum:
        """Minimise cost + ridge·‖w‖² + smoothness·Σ|w[k + 1] − w[k]|², for each output.

        `equal=(A, b)` demands Aw = b, so (ones, 1) makes the weights sum to 1, and `max_norm`
        demands ‖w‖ ≤ max_norm.
        """
        penalty = constraints.penalty_rows(
            self.size,
            self.size // self.taps,
            check_number("ridge", ridge, ends="[)"),
            check_number("smoothness", smoothness, ends="[)"),
        )
        matrix, target = constraints.as_equalities(equal, self.size)
        bound = None if max_norm is None else check_number("max_norm", max_norm)
        weights, multipliers, shrinkage = constraints.solve_constrained(
            self._bowl, penalty, matrix, target, bound
        )
        per_output = map(self._per_output, (self._bowl.cost(weights), multipliers, shrinkage))
        return constraints.ConstrainedOptimum(weights.reshape(self.optimum.shape), *per_output)

    def _per_output(self, values: Array) -> Any:
        """Drop the last axis where d has none."""
        shaped = values if self.output_shape else values[..., 0]
        return shaped if shaped.ndim else shaped.item()

    def _as_columns(self, name: str, weights: ArrayLike) -> Array:
        array, columns = as_numbers(name, weights), self._bowl.optimum.shape
        for shape in (self.optimum.shape, (self.size, *self.output_shape), (math.prod(columns),)):
            if array.shape[-len(shape) :] == shape:
                return array.reshape(*array.shape[: -len(shape)], *columns)
        if array.size == math.prod(columns) == 1:
            return array.reshape(columns)
        raise ValueError(f"{name} must be shaped {self.optimum.shape}, or flat, not {array.shape}")
