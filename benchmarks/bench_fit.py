"""`fit` beside SciPy's `curve_fit`, each at its own default settings."""

import json
import subprocess
import sys
import uuid
import warnings

import numpy as np
from scipy.optimize import curve_fit

import adaptfit as af
from benchmarks.timing import DATA, print_table, race


def as_function(formula, variables, names):
    """The NumPy function that a user of curve_fit would write."""
    for place, variable in enumerate(variables if len(variables) > 1 else ()):
        formula = formula.replace(variable, f"x[{place}]")
    return eval(f"lambda x, {', '.join(names)}: {formula}", vars(np))


def peer(function, x, y, start):
    try:
        return curve_fit(function, x, y, start)[0]
    except RuntimeError:
        return np.full(len(start), np.nan)


def digits(found, certified):
    error = np.abs(np.array(list(found)) / certified - 1).max()
    return float(np.nan_to_num(np.clip(-np.log10(error + 1e-99), 0, 11)))


def nist_run(problem, start):
    names = [f"b{k + 1}" for k in range(len(start))]
    x = np.squeeze([problem[name] for name in problem["variables"]]).astype(float)
    y = np.log(problem["y"]) if problem["log_y"] else np.array(problem["y"], float)
    function = as_function(problem["formula"], problem["variables"], names)
    named = dict(zip(names, start, strict=True))
    runners = (
        lambda: af.fit(problem["formula"], x, y, named).params.values(),
        lambda: af.fit(function, x, y, named).params.values(),
        lambda: peer(function, x, y, start),
    )
    return race(*runners, seconds=0.03), [digits(run(), problem["certified"]) for run in runners]


def nist():
    problems = json.loads((DATA / "nist" / "problems.json").read_text())
    runs = [nist_run(problem, problem[key]) for problem in problems for key in ("start1", "start2")]
    times, scores = np.array(runs).transpose(1, 2, 0)
    typical = np.exp(np.log(times).mean(axis=1))
    labels = ("fit, formula", "fit, function", "curve_fit")
    rows = [
        (label, int(np.sum(score >= 6)), score.mean(), time * 1e6, typical[-1] / time)
        for label, score, time in zip(labels, scores, typical, strict=True)
    ]
    header = ("", "runs to 6 digits", "mean digits", "µs, geometric mean", "speed-up")
    print_table("NIST's 54 runs", header, rows)


def compare(label, formula, x, truth, rounds=3):
    rng = np.random.default_rng(0)
    function = as_function(formula, ["x"], truth)
    y = function(x, **truth) + rng.normal(0, 0.05, len(x))
    start = {name: value + 0.2 * rng.uniform(-1, 1) for name, value in truth.items()}
    ours, theirs = race(
        lambda: af.fit(formula, x, y, start),
        lambda: peer(function, x, y, list(start.values())),
        rounds=rounds,
    )
    return label, ours * 1e3, theirs * 1e3, theirs / ours


def sizes():
    decay = {"a": 3, "tau": 2, "c": 0.5}
    rows = [
        compare(f"{points:,} points", "a*exp(-x/tau) + c", np.linspace(0, 8, points), decay)
        for points in (20, 1000, 100_000, 1_000_000)
    ]
    for peaks, points in ((6, 500), (66, 3000)):
        terms = [f"a{k}*exp(-((x - m{k})/w{k})**2)" for k in range(peaks)]
        truth = {"c": 1, "d": 0.5}
        for k in range(peaks):
            truth |= {f"a{k}": 2 + k % 3, f"m{k}": 5 * k + 3, f"w{k}": 1.2}
        formula, x = " + ".join([*terms, "c + d*x/100"]), np.linspace(0, 5 * peaks, points)
        rows.append(compare(f"{len(truth)} parameters, {points:,} points", formula, x, truth, 1))
    print_table("One fit", ("", "fit, ms", "curve_fit, ms", "speed-up"), rows)


FIRST_CALL = """
import time, numpy as np, adaptfit as af
x = np.linspace(1, 2, 50)
for formula in ("a + b*x", {formula!r}):
    start = time.perf_counter()
    af.fit(formula, x, x, (1, 1), max_iterations=9, strict=False)
    print(time.perf_counter() - start)
"""


def first_call():
    steps = "".join(f"{'+-'[digit < '8']} x " for digit in uuid.uuid4().hex)
    script = FIRST_CALL.format(formula=f"a*exp(-b*x) + (x {steps})")
    new, cached = (
        [float(t) for t in subprocess.check_output([sys.executable, "-c", script]).split()]
        for _ in range(2)
    )
    rows = [
        ("first fit of a process, with imports", cached[0]),
        ("a formula never seen before", new[1]),
        ("a formula from the disk cache", cached[1]),
    ]
    print_table("First calls", ("", "seconds"), rows)


def main():
    with warnings.catch_warnings(action="ignore"):
        if DATA.is_dir():
            nist()
        sizes()
    first_call()
