"""How far predicted learning curves lie from ensembles, at 10% misadjustment."""

import numpy as np
from scipy import linalg, optimize

import adaptfit as af
from benchmarks.timing import print_table

FILTERS = {
    "LMS": lambda step, R: af.LMS(len(R), step / len(R)),
    "NLMS": lambda step, R: af.NLMS(len(R), step),
    "LMS/Newton, R given": lambda step, R: af.LMSNewton(len(R), step, R),
    "LMS/Newton, R estimated": lambda step, R: af.LMSNewton(len(R), step),
    "transform-domain LMS": lambda step, R: af.TransformLMS(len(R), step / len(R)),
    "RLS": lambda step, R: af.RLS(len(R), 1 - step / len(R)),
}


def gaps(ensemble, block):
    measured, predicted = (
        c.reshape(-1, block).mean(1) for c in (ensemble.curve, ensemble.predicted)
    )
    return np.abs(10 * np.log10(measured / predicted))


def worst_gaps(name, taps, pole):
    """Along the curve in blocks of 50 samples, for four random responses, and when settled."""
    make, R = FILTERS[name], linalg.toeplitz(pole ** np.arange(taps))
    surface = af.ErrorSurface(R, np.zeros(taps), 1)
    step = optimize.brentq(lambda s: surface.misadjustment(make(s, R)) - 0.1, 0.04, 0.4, xtol=1e-4)
    filter, rng = make(step, R), np.random.default_rng(0)
    systems = rng.standard_normal((4, taps)) * np.exp(
        np.outer([0, -1, -2, -3], np.arange(taps) / taps)
    )
    first = int(name in ("RLS", "LMS/Newton, R estimated"))  # rough until R is determined
    along = [
        gaps(af.simulate(filter, h, 2500, pole=pole, runs=1000), 50)[first:].max() for h in systems
    ]
    settled = gaps(af.simulate(filter, systems[0], 100_000, pole=pole, runs=10), 50_000)[1]
    return f"{min(along):.1f} to {max(along):.1f}; {settled:.2f}"


def main():
    inputs = (32, 0), (32, 0.9), (8, 0), (8, 0.9)
    header = ["filter", *(f"{taps} taps, pole {pole}" for taps, pole in inputs)]
    rows = ([name, *(worst_gaps(name, *each) for each in inputs)] for name in FILTERS)
    print_table("Prediction against ensemble, dB: along the curve; settled", header, rows)
