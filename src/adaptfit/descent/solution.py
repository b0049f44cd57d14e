"""The one result of `minimize`, `search` and `evolve`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from adaptfit.core.checks import Array
from adaptfit.core.results import Result, Summary

_ROWS_SHOWN = 30


@dataclass(frozen=True, eq=False)
class Solution(Result):
    """The best point found, and how far to trust it.

    `status` is one word for why the run ended, such as "converged", "limit", "stopped",
    "stalled", "infeasible" or "unbounded", and `message` says the same in full. `params` is `x`
    by name, where the variables have names.

    With bounds or constraints, `multipliers` has the arrays "eq", "ineq", "lower" and "upper" that
    make ∇f + Σ eq·∇h − Σ ineq·∇g − lower + upper vanish, and `active` names those that hold with
    equality. `kkt_residual` has no units; `violation` has those of the worst constraint.

    With `history=True`, `path` holds the point at the start and after each iteration, and
    `history` the value there.
    """

    x: Array
    value: float
    converged: bool
    status: str
    message: str
    method: str
    evaluations: int
    iterations: int
    maximized: bool = False
    params: dict[str, float] = field(default_factory=dict)
    derivatives: str | None = None
    multipliers: dict[str, Array] = field(default_factory=dict)
    active: list[str] = field(default_factory=list)
    kkt_residual: float | None = None
    violation: float | None = None
    notes: list[str] = field(default_factory=list)
    path: Array | None = field(default=None, repr=False)
    history: Array | None = field(default=None, repr=False)
    bounds: Array | None = field(default=None, repr=False)
    constraint_names: list[str] = field(default_factory=list, repr=False)
    # Only figures call these. They hold the user's code, so they are neither saved nor pickled.
    _function: Callable[[Array], float] | None = field(default=None, repr=False)
    _constraints: Callable[[Array], Array] | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_function": None, "_constraints": None}

    @property
    def names(self) -> list[str]:
        return list(self.params) or [f"x[{index}]" for index in range(len(self.x))]

    def summary(self) -> Summary:
        goal = "maximum" if self.maximized else "minimum"
        title = f"{goal.capitalize()} found" if self.converged else f"No verified {goal}"
        facts = [("value", f"{self.value:.10g}")]
        if self.x.dtype == bool:
            facts.append(("bits", "".join("01"[int(bit)] for bit in self.x)))
        facts += [
            (f"active: {name}", f"multiplier {multiplier:.7g}")
            for name, multiplier in self._active_multipliers()[:_ROWS_SHOWN]
        ]
        if self.kkt_residual is not None:
            facts.append(("KKT residual", f"{self.kkt_residual:.2g}"))
        if self.violation:
            facts.append(("constraint violation", f"{self.violation:.2g}"))
        derivatives = f", {self.derivatives} derivatives" if self.derivatives else ""
        facts.append(("method", self.method + derivatives))
        facts.append(("work", f"{self.iterations:,} iterations, {self.evaluations:,} evaluations"))
        message = self.message[:1].upper() + self.message[1:].rstrip(".") + "."
        return Summary(title, self._table(), facts, [message, *self.notes])

    def _table(self) -> list[tuple[str, str]]:
        if self.x.dtype == bool:
            return []
        rows = [(name, f"{value:.9g}") for name, value in zip(self.names, self.x, strict=True)]
        if len(rows) > _ROWS_SHOWN:
            rows[_ROWS_SHOWN:] = [("...", f"{len(rows) - _ROWS_SHOWN:,} more")]
        return [("variable", "value"), *rows]

    def _active_multipliers(self) -> list[tuple[str, float]]:
        if not self.multipliers:
            return []
        values = [value for part in self.multipliers.values() for value in part]
        by_name = dict(zip(self.constraint_names, values, strict=True))
        return [(name, by_name[name]) for name in self.active]
