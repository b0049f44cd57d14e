"""A least-squares problem with real numbers only, checked and ready for the solver."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.models.graph import Node, evaluate
from adaptfit.models.lane_math import WIDTH
from adaptfit.models.lanes import aligned_zeros
from adaptfit.models.rows import RowCode, row_code

Columns = Mapping[str, Array]


class GraphModel(NamedTuple):
    """A real expression in the parameters and the columns."""

    names: tuple[str, ...]
    expression: Node

    def values(self, params: Array, columns: Columns) -> Any:
        return evaluate(
            [self.expression], dict(zip(self.names, params, strict=True)) | dict(columns)
        )[0]


class SuppliedModel(NamedTuple):
    """Functions of (params, columns). Without a Jacobian (rows, parameters) it is differenced."""

    names: Sequence[str]
    values: Callable[[Array, Columns], Array]
    jacobian: Callable[[Array, Columns], Array] | None = None
    expression: None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise Σ loss(weights·(y − model)) + Σ ridge·params² between `low` and `high`.

    A fixed parameter has low == high. A robust loss with no scale estimates its own; for
    Poisson data `loss_scale` stands in for counts of 0. With `absolute`,
    the weights are taken as true inverse standard deviations.
    """

    model: GraphModel | SuppliedModel
    columns: dict[str, Array]
    y: Array
    weights: Array | None = None
    low: Array = None  # type: ignore[assignment]
    high: Array = None  # type: ignore[assignment]
    loss: str = "squares"
    loss_scale: float | None = None
    ridge: float | Array = 0.0
    absolute: bool = False

    def __post_init__(self) -> None:
        for name, limit in (("low", -np.inf), ("high", np.inf)):
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.full(len(self.names), limit))

    @property
    def names(self) -> Sequence[str]:
        return self.model.names

    @property
    def expression(self) -> Node | None:
        return self.model.expression

    @property
    def code(self) -> RowCode:
        return row_code(self.expression, self.names, tuple(self.columns))

    @functools.cached_property
    def data(self) -> Array:
        """What the kernel reads: the model's columns or slopes, then y and the weights."""
        count = len(self.names) + 1 if self.expression is None else len(self.columns)
        points = len(self.y)
        padded = max(1, -(-points // WIDTH)) * WIDTH
        data = aligned_zeros((count + 2) * padded).reshape(-1, padded)
        if self.expression is not None:
            for place, column in enumerate(self.columns.values()):
                data[place, :points] = column
        data[-2, :points] = self.y
        data[-1, :points] = 1.0 if self.weights is None else self.weights
        return data

    def predict(self, params: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self.model.values(params, self.columns), self.y.shape)

    def residuals(self, params: Array) -> Array:
        """Weighted."""
        plain = self.y - self.predict(params)
        return plain if self.weights is None else plain * self.weights

    def subset(self, rows: Any) -> "Problem":
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
        )
