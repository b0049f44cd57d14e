"""Cross-validation of many nested linear models from one pass over a record."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from adaptfit.core.checks import Array
from adaptfit.surface.lags import LagSums
from adaptfit.surface.roots import EPSILON
from adaptfit.tasks.identification.record import Record, Window


@dataclass(frozen=True, eq=False)
class Products:
    """The inner products of the columns [1, X, d] over some rows. `total` is the sum of d."""

    sums: LagSums
    total: complex

    @classmethod
    def of(cls, lines: Iterable[tuple[Array, Array]], taps: int) -> "Products":
        sums, total = LagSums(taps), 0.0
        for line, d in lines:
            sums.add(line, d)
            total += d[:, 0].sum()
        return cls(sums, total)

    def matrix(self, columns: Array) -> Array:
        """For the given columns of X."""
        sums, count = self.sums, len(columns)
        cross = sums.cross[columns]
        gram = sums.gram(taps=1 + int(columns.max()) * sums.taps // len(sums.cross))
        matrix = np.empty((count + 2, count + 2), cross.dtype)
        # A slice is many times quicker than a gather.
        order = 1 if columns[0] == 0 else -1
        whole = np.array_equal(columns, np.arange(len(gram))[::order])
        matrix[1:-1, 1:-1] = gram[::order, ::order] if whole else gram[np.ix_(columns, columns)]
        matrix[:, 0] = np.r_[sums.samples, cross[:, 1], np.conj(self.total)]
        matrix[:, -1] = np.r_[self.total, cross[:, 0], sums.energy[0]]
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
            return Products.of(
                (b for span in spans for b in record.lines(window, *span)), window.depth
            )

        self._parts = [products(spans[fold::count]) for fold in range(count)]
        parts = [products([(rows[0], start)]), *self._parts] if start > rows[0] else self._parts
        self._whole = Products(
            LagSums.of_run([part.sums for part in parts]), sum(part.total for part in parts)
        )
        self._channels = record.inputs + bool(window.past_outputs)
        self._single_event = record.single_event
        self.samples = rows[1] - start

    def errors(self, columns: Array, sizes: Array) -> Array:
        """Squared errors shaped (folds, sizes), of an offset and the first `sizes` of `columns`.

        One Cholesky factor of the training rows serves every size.
        """
        whole = self._whole.matrix(columns)
        energies, errors = self._energies(whole, columns), []
        for part in self._parts:
            held = part.matrix(columns)
            weights = _nested_weights(whole, 0 if self._single_event else held, energies, sizes)
            errors.append(np.vecdot(weights.T, (held @ weights).T).real)
        return np.maximum(errors, EPSILON * energies[-1] / len(self._parts))

    def _energies(self, whole: Array, columns: Array) -> Array:
        """For each column, the energy of its signal, which sets the size of its rounding errors."""
        energy = whole.diagonal().real.copy()
        for channel in range(self._channels):
            taps = 1 + np.flatnonzero(columns % self._channels == channel)
            energy[taps] = energy[taps].max(initial=0)
        return np.where(energy > 0, energy, 1)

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


def _nested_weights(whole: Array, held: Array | int, energies: Array, sizes: Array) -> Array:
    """For each size a column (weights, −1), whose product with [1, X, d] is minus the residual."""
    count = len(whole) - 1
    # A ridge just above the rounding errors lets singular inputs through.
    for ridge in count * EPSILON * 100.0 ** np.arange(1, 9):
        training = whole - held
        cross = training[-1, :-1].copy()
        training[-1], training[:, -1] = 0, 0  # so that d stays out of the factor, without a copy
        training.flat[:: count + 2] += ridge * energies
        # LAPACK reads the transpose, which is the conjugate system, in place.
        factorize = linalg.get_lapack_funcs("potrf", (training,))
        lower, failed = factorize(training.T, lower=True, overwrite_a=True, clean=False)
        if not failed:
            break
    whitened = linalg.solve_triangular(lower, np.r_[cross, 0], lower=True, check_finite=False)
    truncated = whitened * (np.arange(count + 1) <= sizes[:, None])
    weights = linalg.solve_triangular(lower, truncated.T, lower=True, trans="C", check_finite=False)
    weights[-1] = -1
    return weights.conj()
