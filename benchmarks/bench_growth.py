"""Every public function at a usual size and at ten times that: time, and memory at its peak."""

import tracemalloc
from functools import partial

import numpy as np
from scipy.signal import oaconvolve

import adaptfit as af
from benchmarks.hum_scenes import make_hum
from benchmarks.timing import print_table, race

DECAY, START = "a*exp(-x/tau) + c", {"a": 2, "tau": 1.5, "c": 0.3}


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def pair(samples):
    x = noise(samples)
    return x, oaconvolve(x, 0.9 ** np.arange(40))[:samples] + 0.05 * noise(samples, 1)


def decays(*shape):
    x = np.linspace(0, 8, shape[-1])
    return x, 3 * np.exp(-x / 2) + 0.5 + 0.05 * noise(shape)


def stream(make, x, d):
    return make(48).process(x, d)


def cancel(x, d):
    return af.cancel(d, reference=x, rate=16_000)


def train(x, d):
    return af.Perceptron(6).fit(x, d)


def ripples(x):
    return np.sum(x**2 - np.cos(6 * x))


def bowl(size):
    widths = np.linspace(1, 9, size)
    return partial(
        af.minimize,
        lambda x: widths @ np.cosh(x),
        np.ones(size),
        gradient=lambda x: widths * np.sinh(x),
    )


FILTERS = "LMS NLMS AffineProjection TransformLMS LMSNewton RLS FrequencyLMS FrequencyKalman"
# The unit, the usual size, and a function from a size to the call.
JOBS = {
    **{
        name: ("samples", 70_000, lambda n, name=name: partial(stream, getattr(af, name), *pair(n)))
        for name in FILTERS.split()
    },
    "ErrorSurface": (
        "samples",
        700_000,
        lambda n: partial(af.ErrorSurface.from_signals, *pair(n), 48),
    ),
    "simulate": ("runs", 30, lambda n: partial(af.simulate, af.NLMS(24), noise(24), 7000, runs=n)),
    "identify": ("samples", 70_000, lambda n: partial(af.identify, *pair(n))),
    "advise": ("samples", 70_000, lambda n: partial(af.advise, *pair(n))),
    "compare": ("samples", 70_000, lambda n: partial(af.compare, *pair(n))),
    "cancel": ("samples", 300_000, lambda n: partial(cancel, *pair(n))),
    "remove_hum": (
        "samples",
        70_000,
        lambda n: partial(af.remove_hum, noise(n) + make_hum(n, 700, 60, "mild"), rate=700),
    ),
    "fit": ("points", 70_000, lambda n: partial(af.fit, DECAY, *decays(n), START)),
    "fit, no starts": ("points", 70_000, lambda n: partial(af.fit, DECAY, *decays(n))),
    "fit_many": ("fits", 70_000, lambda n: partial(af.fit_many, DECAY, *decays(n, 30), START)),
    "fit_many, no starts": ("fits", 70_000, lambda n: partial(af.fit_many, DECAY, *decays(n, 30))),
    "Perceptron": ("samples", 3000, lambda n: partial(train, *decays(n))),
    "gaussian_rbf": (
        "samples",
        30_000,
        lambda n: partial(af.bases.gaussian_rbf, noise((n, 2)), 20),
    ),
    "minimize": ("variables", 3000, bowl),
    "search": ("calls", 7000, lambda n: partial(af.search, ripples, [(-4, 5)] * 7, budget=n)),
    "evolve": (
        "strings",
        300,
        lambda n: partial(af.evolve, partial(np.sum, axis=1), 96, population=n, vectorized=True),
    ),
}


def megabytes(run):
    """The peak of what Python, NumPy and the kernels allocate, results included."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def rows():
    for name, (unit, size, make) in JOBS.items():
        runners = make(size), make(10 * size)
        usual, tenfold = race(*runners, seconds=0.1, rounds=1)
        small, large = map(megabytes, runners)
        yield name, f"{size:,} {unit}", usual * 1e3, tenfold / usual, small, large / small


def main():
    header = ["function", "size", "ms", "× at ten times the size", "MB", "× at ten times the size"]
    print_table("Growth", header, rows())
