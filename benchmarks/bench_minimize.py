"""`minimize` beside SciPy: problems solved, and time."""

import functools
import math
import warnings

import numpy as np
import scipy.optimize

import adaptfit as af
from adaptfit.descent.objective import as_objective
from benchmarks.timing import print_table, race
from tests.descent import hock_schittkowski, more_garbow_hillstrom
from tests.descent.problems import as_function


def geometric_mean(ratios):
    return math.exp(np.mean(np.log(ratios)))


def unconstrained():
    """SciPy runs as most people call it, and also on our own compiled values and gradients."""
    solved, ratios = np.zeros(4, int), []
    for problem in more_garbow_hillstrom.PROBLEMS:
        start, function = np.array(problem.start, float), as_function(problem.formula)
        compiled = as_objective(problem.formula)
        ours = functools.partial(af.minimize, start=start, strict=False)
        theirs = functools.partial(scipy.optimize.minimize, x0=start, method="BFGS")
        runners = [
            functools.partial(ours, problem.formula),
            functools.partial(theirs, compiled.function, jac=compiled.slopes),
            functools.partial(theirs, compiled.function),
        ]
        answers = [ours(function).value, runners[0]().value, runners[1]().fun, runners[2]().fun]
        solved += [more_garbow_hillstrom.is_solved(problem, value) for value in answers]
        times = race(*runners, seconds=0, rounds=2)
        ratios.append([problem.name, 1e3 * times[0], times[1] / times[0], times[2] / times[0]])
    print_table(
        "Moré-Garbow-Hillstrom: solved of 35",
        ["function", "formula", "SciPy BFGS, exact gradient", "SciPy BFGS, differenced"],
        [solved],
    )
    means = [geometric_mean(column) for column in list(zip(*ratios, strict=True))[1:]]
    print_table(
        "A formula against SciPy's BFGS on the same compiled function",
        ["problem", "ms", "speed-up, exact gradient", "speed-up, differenced"],
        [*ratios, ["geometric mean", *means]],
    )


def growth():
    rows = []
    for size in (2, 20, 200, 2000, 20_000):
        start = np.resize([-1.2, 1.0], size) * np.linspace(1, 1.2, size)

        def cost(x):
            return np.sum(100 * (x[1::2] - x[::2] ** 2) ** 2 + (1 - x[::2]) ** 2)

        def slopes(x):
            gap = 200 * (x[1::2] - x[::2] ** 2)
            return np.column_stack([-2 * x[::2] * gap - 2 * (1 - x[::2]), gap]).ravel()

        peer = functools.partial(
            scipy.optimize.minimize, cost, start, jac=slopes, method="L-BFGS-B"
        )
        runners = [
            functools.partial(af.minimize, cost, start, gradient=slopes),
            peer,
            functools.partial(peer, options={"ftol": 0, "gtol": 1e-10}),
        ]
        ours, *theirs = race(*runners, seconds=0, rounds=2)
        rows.append([size, 1e3 * ours, f"{runners[0]().value:.0e}"])
        for runner, seconds in zip(runners[1:], theirs, strict=True):
            rows[-1] += [seconds / ours, f"{runner().fun:.0e}"]
    header = ["variables", "ms", "value", "speed-up", "its value", "run to the end", "its value"]
    print_table("Paired Rosenbrock valleys, gradient supplied, against L-BFGS-B", header, rows)


def constrained():
    rows = []
    for factor in (1.0, 1e-8, 1e8):
        counts = np.zeros(4, int)
        for original in hock_schittkowski.PROBLEMS:
            problem = original.rescaled(factor)
            cost = as_function(problem.formula)
            eq, ineq = (list(map(as_function, texts)) for texts in (problem.eq, problem.ineq))
            ours = af.minimize(
                cost, problem.start, eq=eq, ineq=ineq, bounds=problem.bounds, strict=False
            )
            conditions = [{"type": "eq", "fun": h} for h in eq]
            conditions += [{"type": "ineq", "fun": g} for g in ineq]
            theirs = scipy.optimize.minimize(
                cost, problem.start, method="SLSQP", constraints=conditions, bounds=problem.bounds
            )
            for column, x, success in ((0, ours.x, ours.converged), (2, theirs.x, theirs.success)):
                verdict = hock_schittkowski.judge(original, x)
                counts[column : column + 2] += [
                    success and verdict == v for v in ("solved", "wrong")
                ]
        rows.append([f"{factor:g}", *counts])
    print_table(
        f"Hock-Schittkowski: {len(hock_schittkowski.PROBLEMS)} problems, differenced, to 1e-6",
        ["objective times", "solved", "false successes", "SLSQP solved", "SLSQP false successes"],
        rows,
    )


def main():
    with warnings.catch_warnings(action="ignore"):
        unconstrained()
        growth()
        constrained()
