"""Cross-validation of many nested linear models from one pass over a record."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from scipy import linalg

from adaptfit.core.checks import Array
from adaptfit.surface.lags import LagSums
from adaptfit.surface.roots import EPSILON
from adaptfit.tasks.identification_record import Record, Window


class Products:
    """The inner products of the columns [1, X, d] over some rows."""

    def __init__(self, lines: Iterable[tuple[Array, Array]], taps: int) -> None:
        self.sums, self._total = LagSums(taps), 0.0
        for line, d in lines:
            self.sums.add(line, d)
            self._total += d[:, 0].sum()

    def matrix(self, columns: Array) -> Array:
        """For the given columns of X."""
        sums = self.sums
        cross = sums.cross[columns]
        matrix = np.empty((len(columns) + 2,) * 2, cross.dtype)
        matrix[1:-1, 1:-1] = sums.gram()[columns][:, columns]
        matrix[:, 0] = np.r_[sums.samples, cross[:, 1], np.conj(self._total)]
        matrix[:, -1] = np.r_[self._total, cross[:, 0], sums.energy[0]]
        matrix[0], matrix[-1] = matrix[:, 0].conj(), matrix[:, -1].conj()
        return matrix


class Folds:
    """Rows dealt into folds, each to be predicted by weights fitted on all the other rows.

    A fold is made of short pieces from all over the record, so that a sweep, or speech, leaves
    every frequency in the training rows. Rows before `judged_from` only train.
    """

    def __init__(
        self,
        record: Record,
        window: Window,
        rows: tuple[int, int],
        pieces: int | None = None,
        judged_from: int = 0,
    ) -> None:
        size, start = window.size(record.inputs), max(rows[0], judged_from)
        count = min(10 if size <= 512 else 4, rows[1] - start)
        pieces = pieces or min(8 * window.depth, (rows[1] - start) // 25, 1000)
        edges = np.linspace(start, rows[1], max(pieces // count, 1) * count + 1).round()
        spans = list(itertools.pairwise(edges.astype(int).tolist()))

        def products(spans: list[tuple[int, int]]) -> Products:
            return Products(
                (b for span in spans for b in record.lines(window, *span)), window.depth
            )

        self._parts = [products(spans[fold::count]) for fold in range(count)]
        self._training = [products([(rows[0], start)])] if start > rows[0] else []
        self._channels = record.inputs + bool(window.past_outputs)
        self._single_event = record.single_event
        self.samples = rows[1] - start

    def errors(self, columns: Array, sizes: Array) -> Array:
        """Squared errors shaped (folds, sizes), of an offset and the first `sizes` of `columns`.

        One Cholesky factor of the training rows serves every size.
        """
        whole = sum(part.matrix(columns) for part in self._parts + self._training)
        assert isinstance(whole, np.ndarray)
        scales = self._scales(whole, columns)
        whole *= np.outer(scales, scales)
        errors = []
        for part in self._parts:
            held = part.matrix(columns)
            held *= np.outer(scales, scales)
            weights = _nested_weights(whole if self._single_event else whole - held, sizes)
            errors.append(np.vecdot(weights.T, (held @ weights).T).real)
        return np.maximum(errors, EPSILON / len(self._parts)) / scales[-1] ** 2

    def _scales(self, whole: Array, columns: Array) -> Array:
        """Factors that bring each signal to unit energy."""
        energy = whole.diagonal().real.copy()
        for channel in range(self._channels):
            taps = 1 + np.flatnonzero(columns % self._channels == channel)
            energy[taps] = energy[taps].max(initial=0)
        return 1 / np.sqrt(np.where(energy > 0, energy, 1))

    def simplest(self, columns: Array, sizes: Array) -> int:
        """The place in `sizes` of the smallest model that is as good as any."""
        errors, samples = self.errors(columns, sizes), self.samples
        if self._single_event:
            # Nothing can be held out, so each weight pays Schwarz's price instead.
            errors = (errors + 1e-14 * errors[:, :1]) * samples ** (sizes / samples)
        totals = errors.sum(axis=0)
        best = int(totals.argmin())
        # Useless weights gain 2·ln(samples) noise powers by luck about once in a thousand records.
        # With coloured noise luck goes further, and the scatter between the folds shows how far.
        luck = 2 * math.log(samples) / samples * totals[best]
        scatter = np.std(errors - errors[:, [best]], axis=0) * math.sqrt(len(errors))
        margin = np.maximum(luck, np.minimum(2 * scatter, 0.02 * totals[best]))
        return int(np.argmax(totals <= totals[best] + margin + 1e-13 * totals[0]))


def _nested_weights(training: Array, sizes: Array) -> Array:
    """For each size a column (weights, −1), whose product with [1, X, d] is minus the residual."""
    count = len(training) - 1
    # A ridge just above the rounding errors lets singular inputs through.
    for ridge in count * EPSILON * 100.0 ** np.arange(1, 9):
        gram = training[:-1, :-1].copy(order="F")
        gram.flat[:: count + 1] += ridge
        lower, failed = linalg.get_lapack_funcs("potrf", (gram,))(
            gram, lower=True, overwrite_a=True
        )
        if not failed:
            break
    whitened = linalg.solve_triangular(lower, training[:-1, -1], lower=True, check_finite=False)
    truncated = whitened[:, None] * (np.arange(count)[:, None] <= sizes)
    weights = linalg.solve_triangular(lower, truncated, lower=True, trans="C", check_finite=False)
    return np.vstack([weights, -np.ones(len(sizes))])
