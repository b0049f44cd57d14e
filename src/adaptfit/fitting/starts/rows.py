"""A small problem that stands in for the real one while starts are sought."""

import functools
from dataclasses import replace

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import Columns, Problem, SuppliedModel


def stand_in(problem: Problem, sort: bool) -> Problem:
    """A weighted problem with about the same optimum, whose costs compare between candidates."""
    if sort:
        problem = problem.subset(np.lexsort(list(problem.columns.values())[::-1]))
    y = problem.y
    weights = np.ones(len(y)) if problem.weights is None else problem.weights
    loss, scale = "squares", None
    if problem.loss == "poisson":
        weights = weights / np.sqrt(1 + _running_median(y))
    elif problem.loss != "squares" and len(y) > 1:
        smooth = _running_median(y)
        jitter = np.median(np.abs(np.diff(y)) * weights[1:])
        scale = float(2.5 * jitter + 0.02 * np.ptp(np.quantile(smooth * weights, [0.1, 0.9])))
        loss = "cauchy" if scale else "squares"
        # An outlier stands apart from its neighbours, as a feature of the curve does not.
        weights = weights / np.maximum(1, np.abs(y - smooth) * weights / (scale or np.inf)) ** 2
    if isinstance(model := problem.model, SuppliedModel) and model.jacobian is None:
        rough = functools.partial(_rough_slopes, model, problem.high)
        problem = replace(problem, model=model._replace(jacobian=rough))
    return replace(problem, weights=weights, loss=loss, loss_scale=scale or None, absolute=False)


def _rough_slopes(model: SuppliedModel, high: Array, params: Array, columns: Columns) -> Array:
    """Forward differences, at a fraction of the calls that the final fit's accurate ones take."""
    steps = 1e-8 * np.where(params, np.abs(params), 1)
    steps[params + steps > high] *= -1
    rows = len(next(iter(columns.values())))
    points = params + np.vstack([0 * steps, np.diag(steps)])
    here, *moved = (np.broadcast_to(model.values(point, columns), rows) for point in points)
    return (np.array(moved) - here).T / steps


def forgiving(problem: Problem) -> Problem:
    """With NaN where the user's function raises, as `math` does on the wild values of a search."""
    if not isinstance(model := problem.model, SuppliedModel):
        return problem

    def values(params: Array, columns: Columns) -> Array:
        try:
            return model.values(params, columns)
        except (ArithmeticError, ValueError):
            return np.array(np.nan)

    return replace(problem, model=model._replace(values=values))


def _running_median(y: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(y, 2, "reflect"), 5)
    return np.median(windows, axis=1)


def condensed(problem: Problem, rows: int, average: bool, rng: np.random.Generator) -> Problem:
    """About `rows` rows, crowded where the data changes, so that narrow features survive.

    With `average`, neighbours along a single column are merged, which also keeps weak features.
    That would erase a fast oscillation, and regular picks would alias it.
    """
    y, weights = problem.y, problem.weights
    assert weights is not None
    if len(y) <= 1.5 * rows:
        return problem
    if len(problem.columns) != 1:
        unusual = ((y - np.median(y)) * weights) ** 2
        chances = 1 + unusual / (unusual.mean() or 1)
        picks = rng.choice(len(y), rows, replace=False, p=chances / chances.sum())
        return problem.subset(np.sort(picks))
    masses = weights**2
    edges = _bins(y, masses, rows)
    small = problem.subset(rng.integers(edges[:-1], edges[1:]))
    if not average:
        return small
    mass = np.add.reduceat(masses, edges[:-1])
    ((name, x),) = problem.columns.items()
    x, y = (np.add.reduceat(masses * v, edges[:-1]) / np.where(mass, mass, 1) for v in (x, y))
    x = np.where(mass, x, small.columns[name])
    return replace(small, columns={name: x}, y=y, weights=np.sqrt(mass))


def _bins(y: Array, masses: Array, count: int) -> Array:
    """Edges of `count` bins, made by halving those that a constant fits worst."""
    edges = np.linspace(0, len(y), count // 3 + 1).astype(int)
    while len(edges) <= count:
        starts, sizes = edges[:-1], np.diff(edges)
        means = np.add.reduceat(y, starts) / sizes
        misfit = np.add.reduceat(masses * (y - means.repeat(sizes)) ** 2, starts)
        # A narrow feature soon has less misfit than a wide bin of noise, but more than its share.
        excess = (misfit / sizes - np.median(misfit / sizes)) * np.sqrt(sizes)
        for score in (misfit, excess):
            worst = np.argsort(np.where(sizes > 1, -score, np.inf), kind="stable")[: count // 40]
            edges = np.union1d(edges, starts[worst] + sizes[worst] // 2)
    return edges
