"""The best linear parameters for many candidates at once, and the cost that each then has."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.starts.structure import Structure
from adaptfit.models.graph import evaluate


def named(problem: Problem, points: Array) -> dict[str, Any]:
    """Columns, and parameters shaped (candidates, 1), or as numbers where all candidates agree."""
    points = np.atleast_2d(points)
    same = (points == points[0]).all(axis=0)
    parameters = {
        name: points[0, j] if same[j] else points[:, j, None]
        for j, name in enumerate(problem.names)
    }
    return parameters | problem.columns


class Projection:
    """For weighted squares. `linear` are the places of the parameters that are solved for."""

    def __init__(self, problem: Problem, structure: Structure | None, linear: Array) -> None:
        self.problem, self.structure, self.linear = problem, structure, linear

    def complete(self, points: Array, spare: Sequence[Array] = ()) -> tuple[Array, Array]:
        """The points with their linear parameters solved for, and their costs.

        Any multiple of the `spare` columns may be added for free. The slopes of parameters that
        will move afterwards make the costs those that a step would reach.
        """
        problem, weights = self.problem, self.problem.weights
        assert weights is not None
        offset, columns = self.columns(points)
        target = np.atleast_2d((problem.y - offset) * weights)
        target = np.broadcast_to(target, (len(target), len(weights)))
        columns = [column * weights for column in (*columns, *spare)]
        shared = np.array([column.ndim == 1 for column in columns], bool)
        common, common_size = _normalised([c for c in columns if c.ndim == 1], weights.shape)
        own, own_size = _normalised([c for c in columns if c.ndim > 1], (len(points), len(weights)))
        if not np.isfinite(common).all():
            return points, np.full(len(points), np.inf)

        # The shared columns are factored once, and taken out of everything else.
        left, singular, right = np.linalg.svd(common.T, full_matrices=False)
        kept = singular > 1e-11 * singular[:1]
        left, inverse = left[:, kept], right[kept] / singular[kept, None]
        flat = own.reshape(-1, len(weights))
        apart = (flat - flat @ left @ left.T).reshape(own.shape)
        rest = target - target @ left @ left.T
        sizes = _least_squares(apart, rest)
        places = self.linear[~shared[: len(self.linear)]]
        low, high = problem.low[places] * own_size, problem.high[places] * own_size
        sizes = sizes.clip(low, high)
        costs = ((rest - (sizes[:, None] @ apart)[:, 0]) ** 2).sum(axis=1)

        points = points.copy()
        points[:, places] = sizes / own_size
        places = self.linear[shared[: len(self.linear)]]
        others = (target - (sizes[:, None] @ own)[:, 0]) @ left @ inverse / common_size
        points[:, places] = others[:, : len(places)]
        valid = np.isfinite(points).all(axis=1) & np.isfinite(costs)
        return points.clip(problem.low, problem.high), np.where(valid, costs, np.inf)

    def columns(self, points: Array) -> tuple[Any, list[Any]]:
        """The model without its linear parameters, and the column that each of those multiplies."""
        points = points.copy()
        points[:, self.linear] = 0
        if structure := self.structure:
            offset, *columns = evaluate(
                [structure.offset, *structure.basis], named(self.problem, points)
            )
            return offset, columns
        offset, columns = self._predict(points), []
        # As large as the offset, so that the difference keeps its digits.
        step = 1 + np.nan_to_num(np.abs(offset).max(axis=1), posinf=0)
        for place in self.linear:
            points[:, place] = step
            columns.append((self._predict(points) - offset) / step[:, None])
            points[:, place] = 0
        return offset, columns

    def _predict(self, points: Array) -> Array:
        return np.array([self.problem.predict(point) for point in points])


def _normalised(columns: list[Array], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Columns shaped (..., columns, rows), each divided by its largest entry, and the divisors."""
    stacked = np.empty((*shape[:-1], len(columns), shape[-1]))
    for index, column in enumerate(columns):
        stacked[..., index, :] = column
    size = np.abs(stacked).max(axis=-1)
    size[size < 1e-290] = np.inf
    stacked /= size[..., None]
    return stacked, np.minimum(size, 1e300)


def _least_squares(columns: Array, target: Array) -> Array:
    """By normal equations with a little damping. Only a start depends on their accuracy."""
    gram = columns @ columns.swapaxes(1, 2)
    gram[~np.isfinite(gram).all(axis=(1, 2))] = 0
    diagonal = np.arange(gram.shape[1])
    gram[:, diagonal, diagonal] = gram[:, diagonal, diagonal] * (1 + 1e-13) + 1e-16
    return np.linalg.solve(gram, columns @ target[..., None])[..., 0]


def linear_by_probing(problem: Problem, names: Sequence[str], probes: Array) -> list[str]:
    """Those of `names` in which a model without a formula is linear at every probe."""
    linear: list[str] = []
    for name in names if len(probes) else ():
        moves = probes * np.isin(problem.names, [*linear, name])
        curves = np.array(
            [[problem.predict(point) for point in probes + share * moves] for share in (-1, 0, 1.5)]
        )
        bend = np.abs(1.5 * curves[0] - 2.5 * curves[1] + curves[2])
        if (bend <= 1e-10 * np.abs(curves).max(axis=0)).all() and np.isfinite(curves).all():
            linear.append(name)
    return linear
