"""`fit_many`: its arguments, and the order of its passes."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from adaptfit.core.checks import Array, check_choice
from adaptfit.core.errors import Interrupted
from adaptfit.fitting.batch import cuda_driver, library
from adaptfit.fitting.batch.chunk import Chunk, Plan, Table
from adaptfit.fitting.batch.passes import Passes
from adaptfit.fitting.batch.result import ManyFits
from adaptfit.fitting.batch.stack import Stack, is_dask
from adaptfit.fitting.binding import Bound, Model, bind, traces_truly
from adaptfit.fitting.many_kernel import COUNTS
from adaptfit.fitting.options import (
    check_bounds,
    named_parameters,
    read_loss,
    read_parameters,
    read_ridge,
    read_solver,
)
from adaptfit.fitting.reporting import steps_of
from adaptfit.fitting.workspace import ITERATIONS, POINTS, Status
from adaptfit.models.formula import parse

_TOLERANCE = 3e-4
_FIRST_ITERATIONS = 200
_MAX_VARIABLES = 32  # in one array
_UNTRACEABLE = (
    "fit_many needs a formula, or a function made of NumPy's elementwise operations, with "
    "np.where in place of if; for any other function, loop over fit"
)


def fit_many(
    model: str | Callable[..., Any],
    x: Any,
    Y: Any,
    start: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    bounds: Mapping[str, tuple[Any, Any]] | None = None,
    fixed: Mapping[str, Any] | Sequence[str] | None = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    loss: str = "squares",
    loss_scale: float | None = None,
    ridge: float | Mapping[str, float] | None = None,
    mask: Any = None,
    missing: str = "skip",
    method: str = "more",
    max_iterations: int | None = None,
    tolerance: float | None = None,
    threads: int | None = None,
    device: str = "cpu",
    executor: Executor | None = None,
    progress: bool = False,
) -> ManyFits:
    """Fit a formula or a traceable function to each curve of `Y`, shaped (..., points).

    The keywords of `fit` mean the same here. `x` and `sigma` broadcast against `Y`, and each
    start, bound and fixed value against `Y.shape[:-1]`. `Y` may be memory-mapped, a Dask array,
    or with `device="cuda"` an array on the GPU. A curve that fails spoils no other.

    mask: true for the curves to fit or, with all the axes of `Y`, for the points to use.
    missing: "skip" points that are NaN, or "refuse" their curves as bad data.
    tolerance: the distance to the optimum, in standard errors, that counts as there (3e-4).
    """
    loss, loss_scale = read_loss(loss, loss_scale, sigma, absolute_sigma)
    gpu = None
    if check_choice("device", device, ("cpu", "cuda")) == "cuda":
        gpu = cuda_driver.current_gpu()
        x, start, bounds, fixed, sigma, mask = map(
            cuda_driver.fetch, (x, start, bounds, fixed, sigma, mask)
        )
    stack = _stack_of(Y, gpu is not None, executor)
    bound = _bind(model, x, stack.points, start, named_parameters(start, bounds, fixed))
    names = bound.model.names
    had_starts = _add_parameters(stack, bound, start, bounds, fixed)
    _add_points(stack, bound, sigma, mask)
    plan = Plan(
        bound.model._replace(function=None),
        loss,
        loss_scale,
        read_ridge(names, ridge),
        bool(absolute_sigma),
        check_choice("missing", missing, ("refuse", "skip")) == "skip",
        gpu=gpu,
        **read_solver(method, max_iterations, tolerance, _FIRST_ITERATIONS, _TOLERANCE),
    )
    passes = Passes(plan, stack, threads, executor, progress)
    counts = np.zeros((COUNTS, stack.fits), np.int32)
    table = Table(np.empty((2 * len(names) + 2, stack.fits)), counts)
    table.status[:] = Status.STOPPED
    try:
        if stack.fits:
            if had_starts:
                passes.over_all(Chunk.fit_as_given, table)
            else:
                passes.over_all(library.first_attempt(passes, _selected(stack)), table)
            _require_true_trace(bound.model, stack, table)
            if plan.method != "gauss-newton":
                library.retry(passes, table, had_starts, max_iterations is not None)
    except KeyboardInterrupt:
        raise Interrupted(_result(plan, stack, table)) from None
    return _result(plan, stack, table)


def _stack_of(Y: Any, for_gpu: bool, executor: Executor | None) -> Stack:
    if cuda_driver.is_device_array(Y):
        if not for_gpu:
            raise ValueError('Y is on a GPU; pass device="cuda"')
        if executor is not None:
            raise ValueError("an array on the GPU cannot go to an executor; leave one out")
        shape, Y = tuple(Y.shape), cuda_driver.as_rows(Y)
    else:
        try:
            Y = Y if is_dask(Y) or np.ma.isMaskedArray(Y) else np.asarray(Y)
        except ValueError:
            raise ValueError("the curves of Y differ in length; pad them with NaN") from None
        shape = Y.shape
    if not shape or not shape[-1] or Y.dtype.kind not in "biufcO":
        raise ValueError(f"Y must hold numbers shaped (..., points), not {Y.dtype} shaped {shape}")
    if is_dask(Y):
        if np.isnan(shape).any():
            raise ValueError("the size of Y is unknown; call Y.compute_chunk_sizes() first")
        Y = Y.rechunk({Y.ndim - 1: -1}) if Y.ndim > 1 else Y.compute()
    return Stack(shape[:-1], {"y": Y}, {})


def _bind(model: Any, x: Any, points: int, start: Any, named: set[str]) -> Bound:
    """Two axes give each fit its own x, unless the model reads them as several variables."""
    bound = None
    if isinstance(x, np.ndarray) and x.ndim == 2 and x.size <= _MAX_VARIABLES * points:
        with contextlib.suppress(ValueError):
            bound = bind(model, x, (points,), start, named)
        with contextlib.suppress(ValueError):
            plain = bind(model, x, None, start, named)
            bound = plain if plain.model.expression else bound
    bound = bound or bind(model, x, None, start, named)
    if bound.model.expression is None:
        raise ValueError(_UNTRACEABLE)
    if bound.left is not None and parse(bound.left).expression.op != "symbol":
        raise ValueError(f"fit_many takes no transformed left side; pass {bound.left} as Y")
    return bound


def _add_parameters(stack: Stack, bound: Bound, start: Any, bounds: Any, fixed: Any) -> bool:
    """Returns whether every parameter has a start."""
    names = bound.model.names
    if isinstance(start, np.ndarray) and start.ndim > 1:
        start = list(np.moveaxis(start, -1, 0))
    lists = read_parameters(names, start, bounds, fixed, bound.defaults)
    for j, (name, first, low, high) in enumerate(zip(names, *lists, strict=True)):
        stack.add(("start", j), f"the start of {name}", first)
        stack.add(("low", j), f"the lower bound of {name}", low)
        stack.add(("high", j), f"the upper bound of {name}", high)
        check_bounds(name, *(end if np.isscalar(end) else np.asarray(end) for end in (low, high)))
    return not any(np.ndim(first) == 0 and np.isnan(first) for first in lists[0])


def _add_points(stack: Stack, bound: Bound, sigma: Any, mask: Any) -> None:
    points = (stack.points,)
    for name, column in bound.columns.items():
        stack.add(("column", name), name, column, points)
    if sigma is not None:
        stack.add("sigma", "sigma", sigma, points)
        shared = stack.shared.get("sigma", np.ones((1, 1)))[0]
        if np.iscomplexobj(sigma) or (shared <= 0).any():
            row = int(np.argmax(shared.real <= 0))
            raise ValueError(f"sigma[{row}] is {shared[row]:g}; it must be real and positive")
    if mask is not None:
        mask = np.asarray(mask) != 0
        by_point = mask.ndim > len(stack.shape) or (
            mask.shape == points and stack.shape[-1:] != points
        )
        stack.add("use" if by_point else "selected", "mask", mask, points if by_point else ())


def _selected(stack: Stack) -> Array:
    mask = stack.arrays.get("selected")
    return np.flatnonzero(mask) if mask is not None and mask.any() else np.arange(stack.fits)


def _require_true_trace(model: Model, stack: Stack, table: Table) -> None:
    if model.function is not None:
        fit = int(table.status.argmin())
        keys = {name: ("column", name) for name in model.variables}
        only = Stack(
            stack.shape, {k: a for k, a in stack.arrays.items() if k in keys.values()}, stack.shared
        )
        curve = only.take(np.array([fit]))
        columns = {name: curve[key][0] * np.float64(1) for name, key in keys.items()}
        if not traces_truly(model, np.nan_to_num(table.params[:, fit], nan=1.0), columns):
            raise ValueError(_UNTRACEABLE)


def _result(plan: Plan, stack: Stack, table: Table) -> ManyFits:
    failed = np.flatnonzero(table.status > Status.UNDETERMINED)
    table.values[:, failed[table.status[failed] >= Status.UNDEFINED]] = np.nan
    table.errors[:, failed] = np.where(np.isinf(table.errors[:, failed]), np.inf, np.nan)
    shape, names = stack.shape, plan.model.names
    status = table.status.astype(np.int8).reshape(shape)
    tally = np.bincount(table.status[table.status != 0], minlength=1)
    tally[0] = stack.fits - tally.sum()
    return ManyFits(
        model=plan.model.label,
        params={name: row.reshape(shape) for name, row in zip(names, table.params, strict=True)},
        stderr={name: row.reshape(shape) for name, row in zip(names, table.errors, strict=True)},
        rss=table.values[-2].reshape(shape),
        deviance=table.cost.reshape(shape) if plan.loss == "poisson" else None,
        converged=status <= Status.UNDETERMINED,
        status=status,
        points=table.counts[POINTS].reshape(shape),
        iterations=table.counts[ITERATIONS].reshape(shape),
        counts={Status(code).name.lower(): int(count) for code, count in enumerate(tally) if count},
        loss=plan.loss,
        absolute_sigma=plan.absolute or plan.loss == "poisson",
        variables=plan.model.variables,
        _layout=plan.model.layout,
        _steps=steps_of(plan.model.expression),
    )
