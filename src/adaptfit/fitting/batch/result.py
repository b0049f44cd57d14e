"""The answer of `fit_many`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.results import Result, Summary
from adaptfit.fitting.binding import Model
from adaptfit.fitting.workspace import Status
from adaptfit.models.graph import from_steps


@dataclass(frozen=True, eq=False)
class ManyFits(Result):
    """Arrays shaped like `Y` without its last axis. `counts` tallies the statuses by name.

    A fit that did not converge keeps its best point and has no finite errors. One that could not
    begin is NaN throughout.
    """

    Status = Status

    model: str
    params: dict[str, Array]
    stderr: dict[str, Array]
    rss: Array
    deviance: Array | None
    converged: Array
    status: Array
    points: Array
    iterations: Array
    counts: dict[str, int]
    loss: str
    absolute_sigma: bool
    variables: tuple[str, ...]
    _layout: str = field(repr=False)
    _steps: list[list[Any]] = field(repr=False)

    def predict(self, x: Any) -> Array:
        """Every fitted curve at `x`, shaped (..., points)."""
        layout = self._layout
        model = Model(
            self.model, tuple(self.params), self.variables, layout, from_steps(self._steps)
        )
        return np.asarray(model.values([p[..., None] for p in self.params.values()], model.read(x)))

    def summary(self) -> Summary:
        table = [("parameter", "median", "5% to 95% of fits", "median std. error")]
        good = np.asarray(self.converged)
        for name in self.params if good.any() else ():
            low, middle, high = np.quantile(self.params[name][good], [0.05, 0.5, 0.95])
            error = np.median(self.stderr[name][good])
            table.append((name, f"{middle:.5g}", f"{low:.4g} to {high:.4g}", f"{error:.2g}"))
        facts = [("fits", f"{good.size:,}")]
        facts += [(name.replace("_", " "), f"{count:,}") for name, count in self.counts.items()]
        errors = (
            "from the stated noise" if self.absolute_sigma else "scaled to each curve's residuals"
        )
        return Summary(
            f"Fits of {self.model[:200]}", table if good.any() else (), [*facts, ("errors", errors)]
        )
