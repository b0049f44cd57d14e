"""`fit_many` beside a loop over `curve_fit`, standard errors included."""

import numpy as np
from scipy.optimize import curve_fit

import adaptfit as af
from adaptfit.core.threads import thread_count
from benchmarks.bench_fit import as_function
from benchmarks.timing import print_table, race

LOOPED = 200


def spots(rng, fits):
    """After Gpufit's benchmark: a round Gaussian on 5×5 pixels, with a start for each fit."""
    truth = {
        "a": 500,
        "u": rng.uniform(1.5, 2.5, fits),
        "v": rng.uniform(1.5, 2.5, fits),
        "s": 1,
        "c": 10,
    }
    start = {name: value * rng.uniform(0.8, 1.2, fits) for name, value in truth.items()}
    x = tuple(axis.ravel() for axis in np.meshgrid(np.arange(5.0), np.arange(5.0)))
    return "a*exp(-((x1 - u)**2 + (x2 - v)**2)/(2*s**2)) + c", x, truth, start, 10


def recoveries(rng, fits):
    truth = {
        "a": rng.uniform(800, 1200, fits),
        "b": rng.uniform(1600, 2200, fits),
        "t1": rng.uniform(0.3, 2, fits),
    }
    return "a - b*exp(-x/t1)", np.geomspace(0.05, 5, 12), truth, {"a": 1000, "b": 2000, "t1": 1}, 20


def double_peaks(rng, fits):
    start = {"a": 5, "m": 80, "s": 10, "b": 3, "n": 150, "t": 15, "c": 1}
    truth = {name: value * rng.uniform(0.95, 1.05, fits) for name, value in start.items()}
    formula = "a*exp(-(x - m)**2/(2*s**2)) + b*exp(-(x - n)**2/(2*t**2)) + c"
    return formula, np.arange(256.0), truth, start, 0.2


def measure(label, make, fits):
    rng = np.random.default_rng(0)
    formula, x, truth, start, noise = make(rng, fits)
    function = as_function(formula, ["x1", "x2"] if isinstance(x, tuple) else ["x"], truth)
    Y = function(x, *(np.asarray(value)[..., None] for value in truth.values()))
    Y += rng.normal(0, noise, Y.shape)
    starts = np.column_stack([np.broadcast_to(value, fits)[:LOOPED] for value in start.values()])
    stacked = np.array(x)

    def loop():
        for y, first in zip(Y, starts, strict=False):
            np.sqrt(np.diag(curve_fit(function, stacked, y, first)[1]))

    one, every, looped = race(
        lambda: af.fit_many(formula, x, Y, start, threads=1),
        lambda: af.fit_many(formula, x, Y, start),
        loop,
    )
    converged = af.fit_many(formula, x, Y, start).converged.mean()
    rate, peer = fits / one, LOOPED / looped
    return label, f"{fits:,}", rate, peer, rate / peer, one / every / thread_count(), converged


def main():
    jobs = [("5×5 spot", spots, fits) for fits in (1000, 100_000, 1_000_000)]
    jobs += [("inversion recovery", recoveries, fits) for fits in (1000, 100_000, 1_000_000)]
    jobs += [("double peak", double_peaks, 20_000)]
    header = (
        "model",
        "fits",
        "fits/s, one core",
        "curve_fit",
        "speed-up",
        f"share of linear scaling on {thread_count()} cores",
        "converged",
    )
    print_table("Many fits", header, [measure(*job) for job in jobs])
