"""Fitting one chunk of curves, in whichever thread or process it is sent to."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting import robust
from adaptfit.fitting.batch import cuda_driver
from adaptfit.fitting.batch.stack import Curves, on_device, subset
from adaptfit.fitting.binding import Model, as_double
from adaptfit.fitting.forms import forms_of
from adaptfit.fitting.many_kernel import COUNTS, Batch
from adaptfit.fitting.posing import real_columns, real_model, real_rows
from adaptfit.fitting.problem import GraphModel, Problem
from adaptfit.fitting.rescaling import is_extreme
from adaptfit.fitting.solving import Outcome, pack_settings, solve, solve_batch
from adaptfit.fitting.workspace import COST, NUMBERS, POINTS, RSS, STATUS, Status
from adaptfit.models.calculus import is_linear
from adaptfit.models.graph import Node
from adaptfit.models.rows import row_code

# Longer curves, or larger models, fill the lanes with their own points and go one at a time.
_MAX_POINTS, _MAX_PARAMETERS = 2048, 40


class Table(NamedTuple):
    """Results with a column for each fit, as `many_kernel.store_fit` writes them."""

    values: Array
    counts: Array

    @classmethod
    def blank(cls, n: int, fits: int, status: Status) -> "Table":
        counts = np.zeros((COUNTS, fits), np.int32)
        counts[STATUS] = status
        return cls(np.full((2 * n + 2, fits), np.nan), counts)

    @property
    def params(self) -> Array:
        return self.values[: len(self.values) // 2 - 1]

    @property
    def errors(self) -> Array:
        return self.values[len(self.values) // 2 - 1 : -2]

    @property
    def cost(self) -> Array:
        return self.values[-1]

    @property
    def status(self) -> Array:
        return self.counts[STATUS]

    def take(self, fits: Any) -> "Table":
        return Table(self.values[:, fits], self.counts[:, fits])

    def put(self, fits: Any, other: "Table") -> None:
        self.values[:, fits], self.counts[:, fits] = other

    def beats(self, other: "Table") -> Array:
        """Where these fits are clearly better, or as good and nearer to being verified."""
        usable = self.status < Status.UNDEFINED
        with np.errstate(invalid="ignore"):
            lower = (self.cost < other.cost * (1 - 1e-4)) | (other.status >= Status.UNDEFINED)
            return usable & (
                lower | ((self.status < other.status) & (self.cost <= other.cost * (1 + 1e-4)))
            )


def as_table(outcome: Outcome) -> Table:
    numbers = outcome.memory[:NUMBERS]
    values = np.concatenate([outcome.params, outcome.errors, numbers[[RSS, COST]]])
    counts = [outcome.status, numbers[POINTS], outcome.iterations, outcome.evaluations]
    return Table(values[:, None], np.array(counts, np.int32)[:, None])


@dataclass(frozen=True)
class Plan:
    """What all the fits of one call share."""

    model: Model
    loss: str
    loss_scale: float | None
    ridge: float | Array
    absolute: bool
    skip: bool
    method: str
    tolerance: float
    max_iterations: int
    gpu: int | None  # its number, as every thread has to choose it anew

    @property
    def expression(self) -> Node:
        assert self.model.expression
        return self.model.expression

    @property
    def finds_scale(self) -> bool:
        return self.loss in robust.TUNING and self.loss_scale is None


class Chunk:
    """Curves as real numbers, ready for the solver."""

    def __init__(self, plan: Plan, curves: Curves) -> None:
        self.plan = plan
        names = plan.model.names
        y = curves["y"]
        # The GPU reads narrow types as they are, which halves what has to be copied.
        raw = (
            plan.gpu is not None
            and y.dtype.kind in "fiu"
            and y.dtype.isnative
            and y.dtype.char not in "eg"
        )
        y = y if raw and not np.ma.isMaskedArray(y) else as_double("Y", _on_host(y))
        is_complex = y.dtype.kind == "c"
        given = {name: as_double(name, curves["column", name]) for name in plan.model.variables}
        start, low, high = (_by_parameter(curves, k, len(names)) for k in ("start", "low", "high"))
        weights = _weights(curves, given, y, plan.skip)
        if not (room := low <= high).all():  # NaN, as in a map from an earlier fit
            weights = np.where(room.all(axis=1, keepdims=True), weights, -1.0)
        columns = real_columns(given, is_complex)
        model = real_model(plan.model, columns, is_complex)
        assert isinstance(model, GraphModel)
        self.model, self.keys, self.fits = model, tuple(columns), y.shape[0]
        self.batch = Batch(
            real_rows(y),
            np.tile(weights, 2) if is_complex else weights,
            np.stack(np.broadcast_arrays(*columns.values()), 1),
            start,
            low,
            high,
            np.sqrt(np.broadcast_to(plan.ridge, (1, len(names)))),
            np.array([plan.loss_scale or 0.0]),
        )

    def fit_as_given(self) -> Table:
        return self.tidy(self.fit(), borrowed=False)

    def fit(self, start: Array | None = None, rows: Array | None = None, **options: Any) -> Table:
        """Fit the curves, or those at `rows`, under the plan's loss."""
        batch = self.batch if rows is None else self.rows(self.batch, rows)
        batch = batch if start is None else batch._replace(start=start)
        if self.plan.finds_scale:
            return self._fit_finding_scale(batch._replace(y=_on_host(batch.y)), **options)
        table = self.solve(batch, **options)
        if self.plan.loss in robust.TUNING:
            self._set_robust_errors(batch._replace(y=_on_host(batch.y)), table)
        return table

    def tidy(self, table: Table, borrowed: bool) -> Table:
        """Put the fits in their usual form. What a user's own start led to keeps its order."""
        if not table.cost.all():
            self._flag_constant_curves(table)
        if np.any(self.plan.ridge):  # which tells the forms apart
            return table
        forms = forms_of(self.model, self.keys)
        limits = self.batch.start.T, self.batch.low.T, self.batch.high.T
        with np.errstate(all="ignore"):
            forms.fix_signs(table.params, *limits)
            if borrowed:
                forms.fix_phases(table.params, *limits)
                forms.fix_order(table.params, table.errors, *limits)
        return table

    def _flag_constant_curves(self, table: Table) -> None:
        """A saturated pixel has no shape, though some shape always fits its rounding errors."""
        exact = np.flatnonzero((table.cost == 0) & (table.status <= Status.UNDETERMINED))
        batch = self.rows(self.batch, exact)
        free = itertools.compress(self.model.names, (batch.low < batch.high).any(axis=0))
        if len(exact) and not is_linear(self.model.expression, list(free)):
            y = np.where(batch.weights != 0, batch.y, np.nan)
            table.status[exact[np.nanmin(y, axis=1) == np.nanmax(y, axis=1)]] = Status.FLAT

    @staticmethod
    def rows(batch: Batch, rows: Array) -> Batch:
        arrays = batch._asdict() | {"y": _on_host(batch.y)}
        return Batch(**subset(arrays, rows, batch.y.shape[0]))._replace(ridge=batch.ridge)

    def solve(self, batch: Batch, **options: Any) -> Table:
        plan, (fits, points) = self.plan, batch.y.shape
        chosen: dict[str, Any] = {
            "method": plan.method,
            "tolerance": plan.tolerance,
            "max_iterations": plan.max_iterations,
        } | options
        loss = chosen.pop("loss", plan.loss)
        code = row_code(self.model.expression, self.model.names, self.keys)
        settings = pack_settings(loss, plan.absolute, **chosen)
        if plan.gpu is not None:
            table = Table(*cuda_driver.solve_batch(code, batch, settings, plan.gpu))
        elif points <= _MAX_POINTS and len(self.model.names) <= _MAX_PARAMETERS:
            table = Table(*solve_batch(code, batch, settings))
        else:
            table = Table.blank(len(self.model.names), fits, Status.STOPPED)
        # Parameters of extreme size need the units that only a single fit is given.
        failed = np.flatnonzero(table.status)
        extreme = is_extreme(batch.start[failed % len(batch.start)]).any(axis=1)
        for fit in failed[extreme | (table.status[failed] == Status.STOPPED)].tolist():
            batch = batch._replace(y=_on_host(batch.y))
            start = batch.start[fit % len(batch.start)]
            table.put([fit], as_table(solve(self.problem(batch, fit, loss), start, **chosen)))
        return table

    def problem(self, batch: Batch, fit: int, loss: str) -> Problem:
        """One curve, with its missing points still in it."""
        y, weights, columns, _, low, high, _, scale = (array[fit % len(array)] for array in batch)
        named = dict(zip(self.keys, columns, strict=True))
        return Problem(
            self.model,
            named,
            y.astype(float),
            weights,
            low,
            high,
            loss,
            scale,
            self.plan.ridge,
            self.plan.absolute,
        )

    def _residuals(self, batch: Batch, params: Array) -> Array:
        columns = dict(zip(self.keys, batch.columns.swapaxes(0, 1), strict=True))
        with np.errstate(all="ignore"):
            plain = batch.y - self.model.values(params[:, :, None], columns)
            return np.where(batch.weights != 0, plain * batch.weights, np.nan)

    def _settled_spread(self, batch: Batch, loss: str) -> tuple[Array, Array]:
        fits = len(batch.y)
        params = np.array(
            np.broadcast_to(batch.start.clip(batch.low, batch.high), (fits, batch.start.shape[1]))
        )
        spread, unsettled = np.full(fits, np.inf), np.arange(fits)
        for _ in range(robust.SCALE_ROUNDS):
            part = self.rows(batch, unsettled)
            free = np.count_nonzero(part.low < part.high, axis=1)
            with np.errstate(invalid="ignore"):
                new = robust.spread(
                    self._residuals(part, params[unsettled].T), free, part.y * part.weights
                )
                moved = np.abs(new - spread[unsettled]) > robust.SCALE_TOLERANCE * new
            spread[unsettled], unsettled = new, unsettled[moved]
            if not len(unsettled):
                break
            scale = robust.ROUND_TUNING[loss] * spread[unsettled]
            part = self.rows(batch, unsettled)._replace(start=params[unsettled], loss_scale=scale)
            params[unsettled] = self.solve(part, loss=loss, **robust.ROUND_OPTIONS).params.T
        return spread, params

    def _fit_finding_scale(self, batch: Batch, **options: Any) -> Table:
        """`solving.with_loss_scale` for each curve, and then the fit."""
        spread, params = self._settled_spread(batch, "huber")
        if self.plan.loss in robust.REDESCENDING:
            tighter, other = self._settled_spread(batch, "cauchy")
            taken = tighter < robust.TIGHTER * spread
            spread[taken], params[taken] = tighter[taken], other[taken]
        batch = batch._replace(start=params, loss_scale=robust.TUNING[self.plan.loss] * spread)
        table = self.solve(batch, **options)
        self._set_robust_errors(batch, table)
        with np.errstate(all="ignore"):  # a cost that compares between attempts
            table.cost[:] = np.sign(table.cost) * spread**2 * table.counts[POINTS]
        return table

    def _set_robust_errors(self, batch: Batch, table: Table) -> None:
        if self.plan.absolute:
            return
        freedom = table.counts[POINTS] - np.count_nonzero(batch.low < batch.high, axis=1)
        with np.errstate(all="ignore"):
            residuals = self._residuals(batch, table.params)
            huber = robust.dispersion(self.plan.loss, residuals, batch.loss_scale, freedom)
            factor = np.sqrt(huber * freedom / table.values[-2])
            np.multiply(
                table.errors, factor, out=table.errors, where=(factor > 0) & (table.errors > 0)
            )


def _on_host(array: Any) -> Array:
    return array.copy_to_host() if on_device(array) else array


def _weights(curves: Curves, columns: dict[str, Array], y: Array, skip: bool) -> Array:
    """0 leaves a point out. −1 marks the curve as bad data, and so does NaN unless y is missing."""
    weights = np.ones((1, y.shape[1]))
    missing = 0.0 if skip else -1.0
    if "sigma" in curves:
        sigma = as_double("sigma", curves["sigma"])
        with np.errstate(divide="ignore"):
            weights = np.where(sigma > 0, 1 / sigma, np.where(sigma == sigma, np.nan, missing))
    for column in columns.values():
        if not np.isfinite(column).all():
            weights = np.where(
                np.isfinite(column), weights, np.where(np.isnan(column), missing, np.nan)
            )
    if not skip or y.dtype.kind == "c":
        weights = np.where(np.isnan(_on_host(y)), missing, weights)
    if "use" in curves:
        weights = np.where(curves["use"], weights, 0.0)
    return weights


def _by_parameter(curves: Curves, kind: str, n: int) -> Array:
    parts = [curves[kind, j] for j in range(n)]
    table = np.empty((max(map(len, parts)), n))
    for j, part in enumerate(parts):
        table[:, j] = part
    return table
