"""How far predicted learning curves lie from ensembles, at 10% misadjustment and 32 taps."""

import numpy as np
from scipy import linalg, optimize

import adaptfit as af
from benchmarks.timing import print_table

TAPS = 32
FILTERS = {
    "LMS": lambda step, R: af.LMS(TAPS, step / TAPS),
    "NLMS": lambda step, R: af.NLMS(TAPS, step),
    "LMS/Newton, R given": lambda step, R: af.LMSNewton(TAPS, step, R),
    "LMS/Newton, R estimated": lambda step, R: af.LMSNewton(TAPS, step),
    "transform-domain LMS": lambda step, R: af.TransformLMS(TAPS, step / TAPS),
    "RLS": lambda step, R: af.RLS(TAPS, 1 - step / TAPS),
}


def gaps(ensemble, block):
    measured, predicted = (
        c.reshape(-1, block).mean(1) for c in (ensemble.curve, ensemble.predicted)
    )
    return np.abs(10 * np.log10(measured / predicted))


def worst_gaps(name, pole):
    """Along the curve in blocks of 50 samples, for four random responses, and when settled."""
    make, R = FILTERS[name], linalg.toeplitz(pole ** np.arange(TAPS))
    surface = af.ErrorSurface(R, np.zeros(TAPS), 1)
    step = optimize.brentq(lambda s: surface.misadjustment(make(s, R)) - 0.1, 0.04, 0.4, xtol=1e-4)
    filter, rng = make(step, R), np.random.default_rng(0)
    systems = rng.standard_normal((4, TAPS)) * np.exp(
        np.outer([0, -1, -2, -3], np.arange(TAPS) / TAPS)
    )
    first = int(name in ("RLS", "LMS/Newton, R estimated"))  # rough until R is determined
    along = [
        gaps(af.simulate(filter, h, 2500, pole=pole, runs=1000), 50)[first:].max() for h in systems
    ]
    settled = gaps(af.simulate(filter, systems[0], 100_000, pole=pole, runs=10), 50_000)[1]
    return f"{min(along):.1f} to {max(along):.1f}", f"{settled:.2f}"


def main():
    rows = ([name, *worst_gaps(name, 0), *worst_gaps(name, 0.9)] for name in FILTERS)
    header = ["filter", "white, along", "white, settled", "AR(1), along", "AR(1), settled"]
    print_table("Prediction against ensemble, dB", header, rows)
