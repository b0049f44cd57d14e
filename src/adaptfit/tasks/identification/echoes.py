"""The lags at which d follows x, from the cross-correlation of the two after whitening."""

import math

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.surface import lags
from adaptfit.tasks.identification.colour import whitened
from adaptfit.tasks.identification.estimate import Estimate
from adaptfit.tasks.identification.record import Record, Window

MAX_LAG = 65_536
_VALUES = 1 << 20


class Echoes:
    """Looks at a lively stretch of the record, which it holds in memory."""

    def __init__(self, record: Record) -> None:
        start, stop = record.liveliest(max(_VALUES // record.inputs, 1 << 14))
        self._x, self._d = record.x.read(start, stop), record.d.read(start, stop)[:, 0]
        self._record, samples = record, stop - start
        before, after = min(MAX_LAG, samples // 4), min(MAX_LAG, 3 * samples // 4)
        self._lags = np.arange(-before, after + 1)
        self._line = np.pad(
            np.column_stack(list(map(whitened, self._x.T))), ((after, before), (0, 0))
        )
        self._residual, self._strength = self._d, self._significant(self._d)

    def look_past(self, window: Window) -> None:
        """Keep only what a model on this window leaves. A strong echo has false ones around it."""
        excerpt = (
            Record.of(self._x, self._d) if len(self._d) < self._record.samples else self._record
        )
        residual = np.zeros(len(self._d), np.result_type(self._x, self._d))
        blocks = [block for _, block, _ in Estimate.fit(excerpt, window).residuals()]
        residual[slice(*excerpt.rows(window))] = np.concatenate(blocks)
        above_rounding = np.linalg.norm(residual) > 1e-6 * np.linalg.norm(self._d)
        outside = (self._lags < window.delay) | (self._lags >= window.delay + window.taps)
        self._strength = self._significant(residual) * outside * above_rounding
        self._residual = residual

    def remainder(self) -> Record:
        """x beside what is left of d."""
        return Record.of(self._x, self._residual)

    def strongest(self, low: float, high: float = math.inf) -> tuple[int, int] | None:
        """The span of the strongest echo between these lags, if there is any."""
        strength = self._strength * ((low <= self._lags) & (self._lags < high))
        if not strength.any():
            return None
        # A periodic input repeats every echo, so the one nearest to zero lag counts.
        strong = self._lags[strength >= strength.max() / 2]
        peak = strong[np.abs(strong).argmin()]
        near = self._lags[(strength > 0) & (self._lags >= peak - 64) & (self._lags < peak + 128)]
        return int(near[0]), int(near[-1]) + 1

    def _significant(self, d: Array) -> Array:
        """The squared correlation at each lag in standard errors; 0 where chance explains it."""
        count = len(self._lags)
        squares = np.abs(lags.correlate(self._line, whitened(d)[:, None]).reshape(count, -1)) ** 2
        strength = squares / (len(d) - np.abs(self._lags))[:, None]
        # Bursts, as in speech, scatter further than steady noise. 0.455 is the median of χ²(1).
        strength /= np.maximum(np.median(strength, axis=0) / 0.455, 1)
        surprise = math.log(1000 * strength.size)
        found = np.zeros(count, bool)
        for width in (1, min(32, count)):
            # The Laurent-Massart bound on χ²(width), for single taps and for spread-out responses.
            sums = [np.convolve(column, np.ones(width), "same") for column in strength.T]
            found |= np.max(sums, axis=0) > width + 2 * math.sqrt(width * surprise) + 2 * surprise
        return strength.max(axis=1) * found
