"""The answer of `fit`, and how far to trust it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adaptfit.core.checks import Array, check_choice, check_number
from adaptfit.core.results import Result, Summary
from adaptfit.fitting import intervals
from adaptfit.fitting.binding import Model
from adaptfit.fitting.posing import Rows, pose
from adaptfit.models.graph import from_steps


@dataclass(frozen=True, eq=False)
class FitResult(Result):
    """Matrices are in the order of `params`.

    `rss` is Σ((y − model)/sigma)², and `cost` what was minimised: it adds the ridge penalty, and
    is the deviance for Poisson counts. A complex value counts as two `points`. `columns`, `y` and
    `sigma` hold the rows that were fitted. With `history=True`, `history` and `path` hold the cost
    and the parameters at the start and after each step. A fit with `eq` or `ineq` has
    `multipliers`, `active` and `kkt_residual` for its cost, as a `Solution` does.
    """

    model: str
    variables: tuple[str, ...]
    params: dict[str, float]
    stderr: dict[str, float]
    covariance: Array
    correlation: Array
    rss: float
    cost: float
    points: int
    dof: float
    reduced_chi2: float
    aic: float
    bic: float
    converged: bool
    status: str
    message: str
    iterations: int
    evaluations: int
    undetermined: list[str]
    at_bound: list[str]
    fixed: list[str]
    absolute_sigma: bool
    loss: str
    loss_scale: float | None
    columns: dict[str, Array] = field(repr=False)
    y: Array = field(repr=False)
    sigma: Array | None = field(repr=False)
    _root: Array = field(repr=False)
    _dispersion: float = field(repr=False)
    _limits: tuple[Array, Array] = field(repr=False)
    _ridge: float | Array = field(repr=False)
    _layout: str = field(repr=False)
    _steps: list[list[Any]] | None = field(repr=False)
    _function: Callable[..., Any] | None = field(repr=False)
    dropped: int = 0
    restarted: bool = False
    alternatives: list[dict[str, float]] = field(default_factory=list)
    ambiguities: list[str] = field(default_factory=list)
    multipliers: dict[str, Array] = field(default_factory=dict)
    active: list[str] = field(default_factory=list)
    kkt_residual: float | None = None
    history: Array | None = field(default=None, repr=False)
    path: Array | None = field(default=None, repr=False)

    def predict(self, x: Any = None) -> Array:
        """The model at new data, given like the fitted data or by name; or at the fitted rows."""
        model = self._model()
        columns = self.columns if x is None else model.read(x)
        shape = np.broadcast_shapes(*(column.shape for column in columns.values()))
        values = model.values(self._vector(), columns)
        if np.size(values) == math.prod(shape):
            return np.array(values).reshape(shape)
        return np.array(np.broadcast_to(values, shape))

    @property
    def residuals(self) -> Array:
        """y − model at the fitted rows, unweighted."""
        return self.y - self.predict()

    def confidence_intervals(
        self, level: float = 0.95, *, profile: bool = False
    ) -> dict[str, tuple[float, float]]:
        """Each parameter's interval, within its bounds.

        With `profile`, each end is where the cost has risen significantly although the other
        parameters were refitted. That follows a curved model, and is infinite where it must be.
        """
        reach = self._quantile(level)
        if profile and self.multipliers:
            raise ValueError("profile intervals take no account of eq and ineq; leave profile off")
        if profile:
            ends = intervals.profile(
                self._problem(), self._vector(), self.stderr, self._root, self._dispersion, reach
            )
        else:
            errors = np.array(list(self.stderr.values()))
            half = np.where(errors > 0, reach, 0) * errors
            ends = np.clip([self._vector() - half, self._vector() + half], *self._limits).T
        return {
            name: (low, high) for name, (low, high) in zip(self.params, ends.tolist(), strict=True)
        }

    def band(
        self, x: Any = None, level: float = 0.95, *, kind: str = "confidence", sigma: Any = None
    ) -> tuple[Array, Array]:
        """Lower and upper limits for the true curve, or for a new measurement ("prediction").

        After a fit with unequal sigma, a prediction band at new x needs the `sigma` there.
        For complex data the real and the imaginary part each have their own limits.
        """
        predicting = check_choice("kind", kind, ("confidence", "prediction")) == "prediction"
        curve = self.predict(x)
        columns = self.columns if x is None else self._model().read(x)
        flat = {name: np.broadcast_to(part, curve.shape).ravel() for name, part in columns.items()}
        problem = self._problem(Rows(flat, curve.ravel().astype(self.y.dtype), None))
        variance = intervals.curve_variance(problem, self._vector(), self._root)
        variance = variance.reshape(-1, *curve.shape)
        if predicting:
            variance += curve if self.loss == "poisson" else self._sigma_at(x, sigma) ** 2
        half = self._quantile(level) * np.sqrt(variance * self._dispersion)
        half = half[0] if len(half) == 1 else half[0] + 1j * half[1]
        return curve - half, curve + half

    def _sigma_at(self, x: Any, sigma: Any) -> Any:
        if sigma is not None or self.sigma is None:
            return np.asarray(1.0 if sigma is None else sigma, float)
        if x is not None and np.ptp(self.sigma):
            raise ValueError("the points had unequal sigma; give the sigma of the new ones")
        return self.sigma if x is None else self.sigma[0]

    def _quantile(self, level: float) -> float:
        level = check_number("level", level, 0, 1)
        return intervals.quantile(level, math.inf if self.absolute_sigma else self.dof)

    def _vector(self) -> Array:
        return np.array(list(self.params.values()))

    def _model(self) -> Model:
        expression = None if self._steps is None else from_steps(self._steps)
        return Model(
            self.model, tuple(self.params), self.variables, self._layout, expression, self._function
        )

    def _problem(self, rows: Rows | None = None) -> Any:
        low, high = self._limits
        return pose(
            self._model(),
            rows or Rows(self.columns, self.y, self.sigma),
            low=low,
            high=high,
            loss=self.loss,
            loss_scale=self.loss_scale,
            ridge=self._ridge,
        )

    def summary(self) -> Summary:
        table = [("parameter", "value", "std. error", "95% interval", "")]
        for name, (low, high) in self.confidence_intervals().items():
            value, error = self.params[name], self.stderr[name]
            remarks = {
                "fixed": self.fixed,
                "on a bound": self.at_bound,
                "undetermined": self.undetermined,
            }
            remark = ", ".join(text for text, names in remarks.items() if name in names)
            span = f"{rounded(low, error, value)} to {rounded(high, error, value)}"
            shown = (
                ("", "")
                if name in self.fixed
                else (rounded(error, error), span * (error < math.inf))
            )
            table.append((name, rounded(value, error), *shown, remark))
        title = self.model if len(self.model) <= 200 else self.model[:200] + "..."
        return Summary(f"Fit of {title}", table, self._facts(), self._notes())

    def _facts(self) -> list[tuple[str, str]]:
        dropped = f", after dropping {self.dropped:,} with missing values" * bool(self.dropped)
        errors = "scaled to the scatter of the residuals" + "; sigma is relative" * (
            self.sigma is not None
        )
        if self.absolute_sigma:
            errors = (
                "from Poisson statistics" if self.sigma is None else "from sigma, taken as absolute"
            )
        facts = [
            ("points", f"{self.points:,}{dropped}"),
            ("degrees of freedom", f"{round(self.dof, 1):,}"),
            ("RSS", f"{self.rss:.6g}"),
            (
                "reduced deviance" if self.loss == "poisson" else "reduced χ²",
                f"{self.reduced_chi2:.4g}",
            ),
            ("AIC", f"{self.aic:.2f}"),
            ("errors", errors),
        ]
        if self.loss_scale is not None:
            facts.append(("loss", f"{self.loss}, with scale {self.loss_scale:.3g}"))
        if self.multipliers:
            facts.append(("active constraints", "; ".join(self.active) or "none"))
        if self.kkt_residual is not None:
            facts.append(("KKT residual", f"{self.kkt_residual:.2g}"))
        outcome = "converged" if self.converged else "NOT CONVERGED"
        steps = f"{self.iterations:,} iteration{'s' * (self.iterations != 1)}"
        return [*facts, (outcome, f"{self.message} ({steps})")]

    def _notes(self) -> list[str]:
        names, notes = list(self.params), []
        strength = np.triu(np.nan_to_num(np.abs(self.correlation)), 1)
        if len(self.multipliers.get("eq", ())):
            strength[strength > 1 - 1e-12] = 0  # an equality ties these by design
        i, j = np.unravel_index(strength.argmax(), strength.shape)
        if strength[i, j] > 0.99:
            notes.append(
                f"{names[i]} and {names[j]} are strongly correlated ({self.correlation[i, j]:.4f})."
            )
        if self.dof <= 0 and not self.absolute_sigma:
            notes.append("No degree of freedom is left to estimate the errors from.")
        if self.at_bound:
            notes.append("Standard errors take no account of bounds; profile intervals do.")
        if self.restarted:
            notes.append("The given start led to no answer, so this one was found by search.")
        for other in self.alternatives:
            values = ", ".join(f"{name} = {value:.6g}" for name, value in other.items())
            notes.append(f"A different solution fits equally well: {values}.")
        return notes + self.ambiguities


def rounded(value: float, error: float, like: float | None = None) -> str:
    """To the second digit of the error, in the notation that suits `like` or else the value."""
    if not (0 < error < math.inf and math.isfinite(value)):
        return f"{value:.6g}"
    lead = math.floor(math.log10(max(abs(value if like is None else like), error)))
    last = max(math.floor(math.log10(error)) - 1, lead - 11)
    value = round(value, -last) + 0.0
    if -4 <= lead < 7:
        return f"{value:.{max(-last, 0)}f}"
    own = math.floor(math.log10(abs(value))) if value else None
    return "0" if own is None else f"{value:.{max(own - last, 0)}e}"
