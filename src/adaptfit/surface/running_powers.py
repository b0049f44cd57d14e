"""What running power estimates do to transform-domain LMS on a delay line.

Theory divides each band by its true power. A running estimate P is correlated with the older
samples in the line and not with the newest, so to second order tap j learns at the relative rate

    1 + Var(P) − Σ uₜ·(1 − t/taps), summed over t ≤ j,

where uₜ is the weight of the sample t steps back in P. A response that lies in the early taps is
thus learnt up to a sixth faster, which comes to several decibels along the curve.
"""

from dataclasses import dataclass

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.surface.moments import Recursion

# Dividing by a running power also evens out each band's slow swings in energy, which delay the
# ensemble. That acts as a step larger by this times step·taps. The factor is fitted to ensembles.
SMOOTHING_GAIN = 0.25


@dataclass(frozen=True, eq=False)
class RunningPowers(Recursion):
    """The classical recursion, with the initial error decaying at each tap's own rate."""

    step: float
    forgetting: float
    taps: int
    basis: Array
    R: Array

    def excess(self, error: Array, floor: float, samples: int) -> Array:
        counts = np.unique(np.geomspace(1, max(samples, 1), 200).round())
        rates = np.abs(1 - self.step * self.powers)
        modes = error * np.exp(np.minimum(np.outer(counts, np.log(rates + 1e-300)), 100))
        shares = np.abs(modes) ** 2 * self.powers + np.finfo(float).tiny
        speed = self.step * (shares @ self.powers) / shares.sum(axis=1)
        gained = np.cumsum(
            self._extra_rates(counts) * (speed * np.diff(counts, prepend=0))[:, None], 0
        )
        lead = np.exp(-np.clip(gained, -5, 5)).repeat(len(self.R) // self.taps, axis=1)
        weights = modes @ self.basis.T * lead
        ratio = np.vecdot(weights, weights @ self.R.T).real / shares.sum(axis=1)
        transient = super().excess(error, 0.0, samples)
        noise = super().excess(0 * error, floor, samples)
        return noise + transient * np.interp(np.arange(samples), np.r_[0, counts], np.r_[1, ratio])

    def _extra_rates(self, counts: Array) -> Array:
        """The relative rates less 1, shaped (counts, taps), after these numbers of samples."""
        decay, lag = max(-np.log(self.forgetting), 1e-15), np.arange(self.taps)
        overlap, fading = 1 - lag / self.taps, np.exp(-decay * lag)
        total = np.expm1(-decay * counts[:, None]) / np.expm1(-decay)
        pairs = np.expm1(-2 * decay * np.maximum(counts[:, None] - lag, 0)) / np.expm1(-2 * decay)
        variance = (pairs / total**2) @ (np.where(lag, 2, 1) * fading * overlap**2)
        shared = np.cumsum((lag < counts[:, None]) * fading * overlap, axis=1) / total
        return variance[:, None] - shared
