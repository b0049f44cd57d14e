"""Least-squares weights and offset for a chosen window, with their standard errors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from adaptfit.core.blocks import spans
from adaptfit.core.checks import Array
from adaptfit.surface import lags, measuring
from adaptfit.surface.roots import column_scales
from adaptfit.tasks.identification import colour
from adaptfit.tasks.identification.folds import Products
from adaptfit.tasks.identification.record import Record, Window


@dataclass(frozen=True, eq=False)
class Estimate:
    """d ≈ constant + X·weights, on the centred signals. `weights` follow `Window.columns`."""

    record: Record
    window: Window
    weights: Array
    constant: complex
    _bowl: measuring.Bowl

    @classmethod
    def fit(cls, record: Record, window: Window) -> "Estimate":
        """Regress d and a column of ones on X; the offset links what is left of the two."""
        rows = record.rows(window)
        resolution = float(np.finfo(record.x.source.read(0, 1).dtype).eps)
        if window.past_outputs:
            bowl = measuring.measure(lambda: _written_out(record, window), 1, resolution)
        else:
            bowl = measuring.measure(lambda: record.lines(window, *rows), window.taps, resolution)
        on_d, on_ones = bowl.optimum.T
        mean = sum(record.d.read(*span).sum() for span in spans(*rows)) / (rows[1] - rows[0])
        constant = (mean - np.vdot(bowl.p[:, 1], on_d)) * _offset_leverage(bowl)
        return cls(record, window, on_d - constant * on_ones, constant, bowl)

    @property
    def rank(self) -> int:
        return len(self._bowl.root.matrix)

    @property
    def _means(self) -> Array:
        record, window = self.record, self.window
        feedback = np.repeat(record.d.mean, window.past_outputs)
        return np.r_[np.tile(record.x.mean, window.taps), feedback]

    @property
    def offset(self) -> complex:
        """The constant for the signals as they were given."""
        return (self.constant + self.record.d.mean[0] - self._means @ self.weights).item()

    @property
    def _levels(self) -> tuple[Array, complex]:
        """What to take from x and d so that a filter without an offset of its own can fit them.

        A negligible mean stays in x, since removing it would fill the silences.
        """
        x_level = self.record.x.mean
        power = self._bowl.R.diagonal().real[: len(x_level)]
        x_level = np.where(np.abs(x_level) ** 2 > 0.01 * power, x_level, 0)
        return x_level, self.offset + np.tile(x_level, self.window.taps) @ self.weights

    def levelled(self, start: int, stop: int) -> tuple[Array, Array]:
        """Delayed x, and d, without their offsets and in the shapes that the user gave."""
        record, (x_level, d_level) = self.record, self._levels
        x = record.x.read(start - self.window.delay, stop - self.window.delay)
        x += record.x.mean - x_level
        d = lags.in_double(record.d.source.read(start, stop)[:, 0]) - d_level
        return x.reshape(len(x), *record.input_shape), d

    def offset_for(self, weights: Array) -> complex:
        """The offset that goes with weights learnt on `levelled` signals."""
        x_level, d_level = self._levels
        return (d_level - np.tile(x_level, self.window.taps) @ weights).item()

    def residuals(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield d, its one-step prediction error and the loudness of x, in `record.rows`."""
        record, window = self.record, self.window
        channels = record.inputs + bool(window.past_outputs)
        spread = np.zeros((window.depth * channels, 1), self.weights.dtype)
        spread[window.columns(record.inputs), 0] = self.weights
        levels = column_scales(self._bowl.R[: record.inputs, : record.inputs], record.inputs)
        for line, d in record.lines(window, *record.rows(window)):
            loudness = lags.row_energies(line[:, : record.inputs] / levels, window.depth)
            yield d[:, 0], d[:, 0] - self.constant - lags.convolve(line, spread)[:, 0], loudness

    def standard_errors(self, correlation: Array) -> tuple[Array, float]:
        """Of the weights and of the offset, given the autocorrelation sums of the residual.

        With noise of covariance Σ they come from (XᴴX)⁻¹·XᴴΣX·(XᴴX)⁻¹. XᴴΣX is the product
        matrix of the input after the filter that shapes white noise into the residual.
        """
        bowl, size = self._bowl, len(self.weights)
        samples = bowl.samples or 0
        # (XᴴX/samples)⁻¹ = root·rootᴴ, for the columns [1, X].
        first = np.r_[1, -bowl.optimum[:, 1]] * np.sqrt(_offset_leverage(bowl))
        inverse = bowl.root.unwhiten(np.eye(self.rank))
        root = np.column_stack([first, np.pad(inverse, ((1, 0), (0, 0)))])
        wanted = np.vstack([root[1:], np.r_[1, -self._means] @ root])
        variances = np.sum(np.abs(wanted) ** 2, axis=1)
        whitener, share = colour.whitener(correlation, samples)
        if len(whitener) > 1 and not self.window.past_outputs:
            shaping = colour.shaping_filter(whitener)
            columns = np.arange(size)
            shaped = Products.of(self._shaped(shaping), self.window.taps).matrix(columns)[:-1, :-1]
            shaped[0] *= shaping.sum().conj()
            shaped[:, 0] *= shaping.sum()
            influence = wanted @ root.conj().T
            coloured = np.vecdot(influence, influence @ shaped).real / samples
            # The quietest frequency bounds it below, should rounding cancel.
            variances = share * np.maximum(coloured, variances / np.abs(whitener).sum() ** 2)
        freedom = samples - self.rank - 1
        errors = np.sqrt(variances * correlation[0].real / samples / max(freedom, 1))
        if self.rank < size:
            kept = np.einsum("ij,ji->i", inverse, bowl.root.matrix)
            errors[:-1][np.abs(kept - 1) > 1e-6] = np.inf
        errors = errors if freedom > 0 else errors + np.inf
        return errors[:-1], float(errors[-1])

    def _shaped(self, shaping: Array) -> Iterator[tuple[Array, Array]]:
        record, window = self.record, self.window
        for start, stop in lags.row_spans(window.taps, 1, *record.rows(window)):
            line = record.line(window, start - len(shaping) + 1, stop)
            columns = [lags.convolve(column[:, None], shaping[:, None]) for column in line.T]
            yield np.hstack(columns), np.ones((stop - start, 2))


def _offset_leverage(bowl: measuring.Bowl) -> float:
    """1 over the power of what X leaves of a constant; 0 where X can supply the offset itself."""
    return 1 / float(bowl.minimum[1]) if bowl.minimum[1] > 1e-12 else 0.0


def _written_out(record: Record, window: Window) -> Iterator[tuple[Array, Array]]:
    """The regressors as a matrix, for QR: past outputs are close to dependent."""
    size = max(256, (1 << 20) // window.size(record.inputs))
    for span in spans(*record.rows(window), size):
        for line, d in record.lines(window, *span):
            yield lags.rows(line, window.depth)[:, window.columns(record.inputs)], d
