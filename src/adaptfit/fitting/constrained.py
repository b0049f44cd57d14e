"""Fits under equalities and inequalities: SQP on the cost, from the free fit and its mirrors."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.errors import Interrupted
from adaptfit.descent.constraints import Constraints
from adaptfit.descent.monitor import Monitor
from adaptfit.descent.objective import Objective
from adaptfit.descent.run import Run
from adaptfit.descent.solution import Solution
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.result import FitResult
from adaptfit.fitting.solving import Outcome, linearise, settings_of, solve
from adaptfit.fitting.workspace import DISPERSION, FREEDOM, RANK, RSS, Status

_MIRRORS = 40
_STARTS = 4
_REPORTED = ("multipliers", "active", "kkt_residual")


class _Cost:
    """The cost of a fit and its derivatives, all from one pass over the data."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._last: tuple[bytes, tuple[Array, Array, float]] | None = None

    def _model(self, params: Array) -> tuple[Array, Array, float]:
        if self._last is None or self._last[0] != params.tobytes():
            self._last = params.tobytes(), linearise(self.problem, params)
        return self._last[1]

    def value(self, params: Array) -> float:
        return self._model(params)[2]

    def gradient(self, params: Array) -> Array:
        triangle, projected, _ = self._model(params)
        return -2 * projected @ triangle

    def curvature(self, params: Array) -> Array | None:
        """Gauss-Newton's Hessian, or None where a parameter has no effect."""
        triangle = self._model(params)[0]
        hessian = 2 * triangle.T @ triangle
        fixed = self.problem.low == self.problem.high
        hessian[fixed, fixed] += 1
        return hessian + 1e-14 * np.diag(np.diag(hessian)) if np.diag(hessian).all() else None


class ConstrainedFit:
    """`describe(outcome, **fields)` makes the result. `callback` is that of `fit`."""

    def __init__(
        self,
        problem: Problem,
        describe: Callable[..., FitResult],
        max_iterations: int,
        callback: Callable[..., object] | None,
        history: bool,
    ) -> None:
        self.problem, self.describe, self.cost = problem, describe, _Cost(problem)
        self.max_iterations, self.callback, self.history = max_iterations, callback, history
        self.box = np.array([problem.low, problem.high])

    def run(
        self, eq: Any, ineq: Any, start: Array, free: Array, rivals: Sequence[dict[str, float]]
    ) -> FitResult:
        """`free` is the optimum without the constraints, and `rivals` fit as well as it does."""
        best = None
        with np.errstate(all="ignore"):
            self.constraints = Constraints(eq, ineq, self.problem.names, free)
            others = [np.array(list(rival.values())) for rival in rivals]
            try:
                for params in self._starts(start, free, others):
                    found = self._descend(params)
                    if best is None or _is_better(found, best) or found.status == "stopped":
                        best = found
                    if found.status == "stopped" or (best.converged and not self._binds(best)):
                        break
            except Interrupted as stop:
                raise Interrupted(self._result(best or stop.result)) from None
            if best is None:
                raise ValueError("a constraint is undefined at the start and at the free fit")
            return self._result(best)

    def _binds(self, found: Solution) -> bool:
        return found.value > self.least * (1 + 1e-9)

    def _starts(self, start: Array, free: Array, rivals: list[Array]) -> Iterator[Array]:
        """A constraint often chooses among labellings or signs that fit equally well."""
        self.least = self.cost.value(free)
        known = [free, *rivals] + ([start] if np.isfinite(start).all() else [])
        yield from filter(self._is_defined, known[:1])
        extents = np.abs(free) + (free == 0)
        levels = self.constraints.values(free)
        rows = np.nan_to_num(self.constraints.jacobian(free, levels, 1e-6 * extents, self.box))
        spans = np.abs(rows) @ extents + np.nan_to_num(np.abs(levels)) + 1e-300

        def violation(params: Array) -> float:
            return float(
                np.abs(self.constraints.shortfalls(self.constraints.values(params))) @ (1 / spans)
            )

        yield from filter(self._is_defined, known[1:])
        mirrors = itertools.islice(self._mirrors(free, np.flatnonzero(rows.any(axis=0))), _MIRRORS)
        closer = [
            p for p in mirrors if violation(p) < 0.99 * violation(free) and self._is_defined(p)
        ]
        yield from sorted(closer, key=self.cost.value)[:_STARTS]

    def _mirrors(self, free: Array, involved: Array) -> Iterator[Array]:
        """Refits with one constrained parameter negated, or two of them exchanged."""
        changes = [([i], -free[[i]]) for i in involved]
        changes += [([i, j], free[[j, i]]) for i, j in itertools.combinations(involved, 2)]
        for places, values in changes:
            low, high = self.box.copy()
            if (low[places] <= values).all() and (values <= high[places]).all():
                low[places] = high[places] = values
                yield solve(replace(self.problem, low=low, high=high), free, 50, 1e-4).params

    def _is_defined(self, params: Array) -> bool:
        levels = self.constraints.values(params)
        return math.isfinite(self.cost.value(params)) and bool(np.isfinite(levels).all())

    def _descend(self, start: Array) -> Solution:
        names, callback = self.problem.names, self.callback
        objective = Objective(self.cost.value, names)
        objective.slopes, objective.derivatives = self.cost.gradient, "exact"
        monitor = Monitor(
            "sqp",
            names=names,
            max_iterations=self.max_iterations,
            callback=callback
            and (lambda x, cost: callback(dict(zip(names, x.tolist(), strict=True)), cost)),
            history=self.history,
        )
        run = Run(objective, self.constraints, self.box, monitor)
        run.solver.curvature = self.cost.curvature
        return run.solve(np.array(start), trace=False)

    def _result(self, found: Solution) -> FitResult:
        outcome = solve(self.problem, found.x, max_iterations=0)
        self._restrict_errors(outcome)
        loose = np.isinf(outcome.errors).any()
        outcome = outcome._replace(
            status=Status.UNDETERMINED if loose else Status.CONVERGED,
            iterations=found.iterations,
            evaluations=found.evaluations,
        )
        fields = {name: getattr(found, name) for name in (*_REPORTED, "path", "history")}
        # A fixed parameter is held by two bounds that the user never wrote.
        fixed = np.tile(self.box[0] == self.box[1], 2)
        unwritten = set(itertools.compress(found.constraint_names[-len(fixed) :], fixed))
        fields["active"] = [name for name in found.active if name not in unwritten]
        result = self.describe(outcome, **fields)
        if found.converged:
            return result
        return replace(result, converged=False, status=found.status, message=found.message)

    def _restrict_errors(self, outcome: Outcome) -> None:
        """Put the covariance within the equalities in place of the free one.

        Inequalities are treated like bounds, of which standard errors take no account.
        """
        problem, params, equal = self.problem, outcome.params, self.constraints.equal
        if not equal.any():
            return
        triangle = linearise(problem, params)[0]
        extents = np.abs(params) + (params == 0)
        levels = self.constraints.values(params)
        rows = self.constraints.jacobian(params, levels, 6e-6 * extents, self.box)[equal]
        norms = np.linalg.norm(triangle, axis=0)
        scales = np.where(norms > 0, 1 / norms, extents / (np.linalg.norm(triangle * extents) or 1))
        held = np.vstack([rows, np.eye(len(params))[problem.low == problem.high]]) * scales
        lengths = np.linalg.norm(held, axis=1, keepdims=True)
        _, strengths, right = np.linalg.svd(held / np.where(lengths > 0, lengths, 1))
        allowed = right[np.count_nonzero(strengths > 1e-9) :].T
        allowed[np.linalg.norm(allowed, axis=1) < 1e-14] = 0
        _, strengths, right = np.linalg.svd(triangle * scales @ allowed)
        seen = strengths > settings_of(problem, "more", 0, 0)[RANK]
        root = (allowed @ right[seen].T / strengths[seen]) * scales[:, None]
        loose = np.linalg.norm(allowed @ right[~seen].T, axis=1) > 1e-6
        variances = np.sum(root**2, axis=1)
        freedom = len(problem.y) - seen.sum() + np.sum(problem.ridge * variances * ~loose)
        memory = outcome.memory
        memory[FREEDOM] = freedom
        if not (problem.absolute or problem.loss == "poisson"):
            memory[DISPERSION] = memory[RSS] / freedom if freedom > 0 else math.inf
        outcome.root[:] = np.pad(root, ((0, 0), (0, len(params) - root.shape[1])))
        errors = np.where(variances > 0, np.sqrt(variances * memory[DISPERSION]), 0.0)
        outcome.errors[:] = np.where(loose, np.inf, errors)


def _is_better(found: Solution, best: Solution) -> bool:
    return found.converged and (not best.converged or found.value < best.value * (1 - 1e-9))
