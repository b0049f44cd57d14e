"""From the solver's memory to a `FitResult`."""

import functools
import math
from typing import Any

import numpy as np

from adaptfit.fitting import robust
from adaptfit.fitting.binding import Model
from adaptfit.fitting.origins import origin_advice
from adaptfit.fitting.posing import Rows
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.rescaling import LARGE
from adaptfit.fitting.result import FitResult
from adaptfit.fitting.solving import Outcome
from adaptfit.fitting.workspace import DISPERSION, FREEDOM, NUMBERS, RSS, Status
from adaptfit.models.graph import to_steps

_MESSAGES: dict[int, str] = {
    Status.CONVERGED: "the optimality conditions hold",
    Status.UNDETERMINED: "the optimality conditions hold, but the data does not determine {loose}",
    Status.FLAT: "the model has no slope in {loose} here; start nearer the data, or give bounds",
    Status.STALLED: "no step lowers the cost, yet this is no optimum; a parameter may be running "
    "away, so try bounds, another start or a simpler model",
    Status.ITERATION_LIMIT: "{iterations:,} iterations were not enough; a parameter may be running "
    "away, so try bounds, another start or a larger max_iterations",
    Status.STOPPED: "stopped on request",
}
_STATUS_NAMES = [status.name.lower() for status in Status]
steps_of = functools.lru_cache(maxsize=256)(to_steps)


def describe(
    model: Model, rows: Rows, problem: Problem, outcome: Outcome, **fields: Any
) -> FitResult:
    """`fields` are further ones of the result."""
    names, points = model.names, len(problem.y)
    numbers = outcome.memory[:NUMBERS].tolist()
    rss, freedom, dispersion = numbers[RSS], numbers[FREEDOM], numbers[DISPERSION]
    params, errors, root = outcome.params.tolist(), outcome.errors.tolist(), outcome.root.copy()
    if problem.loss in robust.TUNING and 0 < dispersion < math.inf and problem.loss_scale:
        residuals = problem.residuals(outcome.params)
        huber = float(robust.dispersion(problem.loss, residuals, problem.loss_scale, freedom))
        if not problem.absolute:
            errors = [e if e == math.inf else e * math.sqrt(huber / dispersion) for e in errors]
            dispersion = huber
    loose = [name for name, error in zip(names, errors, strict=True) if error == math.inf]
    if outcome.status == Status.CONVERGED:  # with no degree of freedom, no error is finite
        loose = []
    limits = list(zip(names, params, problem.low.tolist(), problem.high.tolist(), strict=True))
    absolute = problem.absolute or problem.loss == "poisson"
    misfit = outcome.cost if problem.loss == "poisson" else rss
    likelihood = misfit if absolute else points * math.log(rss / points) if rss else -math.inf
    used = points - freedom
    message = _MESSAGES[outcome.status].format(
        loose=", ".join(loose), iterations=outcome.iterations
    )
    if Status.FLAT <= outcome.status <= Status.ITERATION_LIMIT:
        message += origin_advice(problem)
    return FitResult(
        model=model.label,
        variables=model.variables,
        params=dict(zip(names, params, strict=True)),
        stderr=dict(zip(names, errors, strict=True)),
        **_covariance(root, dispersion, errors),
        rss=rss,
        cost=outcome.cost,
        points=points,
        dof=int(freedom) if freedom % 1 == 0 else freedom,
        reduced_chi2=misfit / freedom if freedom > 0 else math.nan,
        aic=likelihood + 2 * used,
        bic=likelihood + math.log(points) * used,
        converged=bool(outcome.converged),
        status=_STATUS_NAMES[outcome.status],
        message=message,
        iterations=outcome.iterations,
        evaluations=outcome.evaluations,
        undetermined=loose,
        at_bound=[name for name, value, low, high in limits if low < high and value in (low, high)],
        fixed=[name for name, _, low, high in limits if low == high],
        absolute_sigma=absolute,
        loss=problem.loss,
        loss_scale=problem.loss_scale,
        columns=rows.columns,
        y=rows.y,
        sigma=rows.sigma,
        _root=root,
        _dispersion=dispersion,
        _limits=(problem.low, problem.high),
        _ridge=problem.ridge,
        _layout=model.layout,
        _steps=None if model.expression is None else steps_of(model.expression),
        _function=model.function if model.expression is None else None,
        **fields,
    )


def _covariance(root: Any, dispersion: float, errors: list[float]) -> dict[str, Any]:
    """An undetermined parameter has infinite variance, and NaN beside any other."""
    if min(errors) > 1 / LARGE and max(errors) < LARGE:
        product = root.dot(root.T)
        size = np.sqrt(product.diagonal())
        return {"covariance": product * dispersion, "correlation": product / size / size[:, None]}
    with np.errstate(all="ignore"):
        loose = np.isinf(errors)
        product = root @ root.T
        covariance = np.where(product == 0, 0.0, product * dispersion)
        directions = root / np.hypot.reduce(root, axis=1, keepdims=True, initial=0)
        correlation = directions @ directions.T
    for matrix in (covariance, correlation):
        matrix[loose] = matrix[:, loose] = np.nan
    covariance[loose, loose] = np.inf
    return {"covariance": covariance, "correlation": correlation}
