"""`fit` without starting values, beside `curve_fit` from ones: problems solved, and time."""

import json
import time
import warnings

import numpy as np
from scipy.optimize import curve_fit

import adaptfit as af
from adaptfit.models.formula import parse
from adaptfit.models.graph import evaluate
from benchmarks.timing import DATA, print_table
from tests.fitting.laboratory import KINDS, Case, make_case


def from_ones(case):
    expression = parse(case.formula).expression
    weights = 1 if case.sigma is None else 1 / case.sigma

    def residuals(_, *values):
        (curve,) = evaluate([expression], case.columns | dict(zip(case.truth, values, strict=True)))
        return ((curve - case.y) * weights).view(float)

    ones = np.ones(len(case.truth))
    with warnings.catch_warnings(action="ignore"):
        try:
            found, _ = curve_fit(residuals, None, np.zeros(len(residuals(None, *ones))), ones)
        except RuntimeError:
            return np.inf
        return np.sum(residuals(None, *found) ** 2)


def row(label, cases):
    ours = theirs = 0
    seconds = []
    for case in cases:
        problem = case.formula, case.columns, case.y
        goal = af.fit(*problem, case.truth, sigma=case.sigma, strict=False).rss * (1 + 1e-6)
        goal += 1e-24 * np.sum(np.abs(case.y / (1 if case.sigma is None else case.sigma)) ** 2)
        begun = time.perf_counter()
        result = af.fit(*problem, sigma=case.sigma, strict=False)
        seconds.append(time.perf_counter() - begun)
        ours += result.converged and result.rss <= goal
        theirs += len(case.y) < 10_000 and from_ones(case) <= goal
    return label, len(seconds), ours, theirs, float(np.median(seconds)), max(seconds)


def nist_cases():
    for problem in json.loads((DATA / "nist" / "problems.json").read_text()):
        y = np.log(problem["y"]) if problem.get("log_y") else np.array(problem["y"])
        columns = {name: np.array(problem[name]) for name in problem["variables"]}
        truth = {f"b{k}": value for k, value in enumerate(problem["certified"], 1)}
        yield Case(problem["formula"], columns, y, truth, None)


def rows(seeds):
    if DATA.is_dir():
        yield row("NIST", nist_cases())
    for kind, names in KINDS.items():
        yield row(kind, (make_case(f"{kind}: {name}", seed) for name in names for seed in seeds))
    for more in (10, 100, 1000):
        names = "peaks: three on a slope", "oscillations: ring-down", "rates: three lifetimes"
        label, count, ours, _, *seconds = row(
            f"{more} times the rows", (make_case(name, 0, more) for name in names)
        )
        yield label, count, ours, "not run", *seconds


def main(seeds=(0, 1)):
    print_table(
        "Fits without starting values, with each formula already compiled",
        ["problems", "count", "fit solves", "curve_fit solves", "median seconds", "most seconds"],
        rows(seeds),
    )
