"""An identified model, and what was measured about it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.blocks import Source, as_source
from adaptfit.core.checks import Array
from adaptfit.core.results import Result, Summary
from adaptfit.surface import lags
from adaptfit.surface.quadratic import paired_sources
from adaptfit.tasks.identification.record import read_at_rest

_BINS, _CLOSE_UP = 1000, 500


def ratio_db(power: float, reference: float) -> float:
    return 10 * math.log10(max(power / reference, 1e-32)) if reference > 0 else 0.0


@dataclass(eq=False)
class Trace:
    """What the figures need of a residual, in a size that does not grow with the record.

    `sums` holds the count and the energies of d and of the residual in bins of equal length, and
    `late` the same over the second half. d comes with its mean removed.
    """

    samples: int
    position: int
    sums: Array
    late: Array
    close_up: Array

    @classmethod
    def starting(cls, samples: int, first: int) -> "Trace":
        bins = min(_BINS, max(samples // 10, 1))
        return cls(samples, first, np.zeros((3, bins)), np.zeros(3), np.zeros((2, 0)))

    def add(self, d: Array, residual: Array) -> None:
        bins = self.sums.shape[1]
        places = np.arange(self.position, self.position + len(d)) * bins // self.samples
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        powers = np.stack([np.ones(len(d)), np.abs(d) ** 2, np.abs(residual) ** 2])
        self.sums[:, places[starts]] += np.add.reduceat(powers, starts, axis=1)
        self.late += powers[:, max(self.samples // 2 - self.position, 0) :].sum(axis=1)
        newest = np.stack([d[-_CLOSE_UP:], residual[-_CLOSE_UP:]])
        self.close_up = np.hstack([self.close_up, newest])[:, -_CLOSE_UP:]
        self.position += len(d)

    @property
    def output_power(self) -> float:
        """Of d over the second half, about its mean over the whole record."""
        return float(self.late[1] / max(self.late[0], 1))

    @property
    def residual_db(self) -> float:
        return ratio_db(self.late[2], self.late[1])


@dataclass(frozen=True, eq=False)
class Model:
    """d[k] ≈ offset + Σⱼ weights[j]·x[k − delay − j] + Σⱼ feedback[j]·d[k − 1 − j].

    Before the first sample, x is taken to hold `resting_input` and d `resting_output`.
    """

    delay: int
    offset: Any
    weights: Array
    feedback: Array
    resting_input: Array
    resting_output: Any

    def predict(self, x: ArrayLike | Source, d: ArrayLike | Source | None = None) -> Array:
        """The output for `x`. An ARX model runs freely, or one step ahead of a measured `d`."""
        return np.concatenate([np.zeros(0), *self.predict_blocks(x, d)])

    def predict_blocks(
        self, x: ArrayLike | Source, d: ArrayLike | Source | None = None
    ) -> Iterator[Array]:
        """`predict`, a block at a time."""
        inputs, output = (as_source("x", x), None) if d is None else paired_sources(x, d)
        if inputs.channels != self.weights[0].size:
            raise ValueError(
                f"x has {inputs.channels} channels; the model takes {self.weights[0].size}"
            )
        if output is not None and output.channels != 1:
            raise ValueError(f"d has {output.channels} channels; the model has one output")
        past = np.full(len(self.feedback), self.resting_output)
        return self.run(inputs, output, 0, inputs.samples, past)

    def run(
        self, x: Source, d: Source | None, start: int, stop: int, past: Array
    ) -> Iterator[Array]:
        """Outputs `start` to `stop`. Without `d`, `past` holds the ones before, oldest first."""
        taps, order = len(self.weights), len(self.feedback)
        for first, last in lags.row_spans(taps, x.channels, start, stop):
            line = read_at_rest(
                x, first - self.delay - taps + 1, last - self.delay, self.resting_input
            )
            output = self.offset + lags.convolve(line, self.weights.reshape(-1, 1))[:, 0]
            if order and d is not None:
                measured = read_at_rest(d, first - order, last - 1, self.resting_output)
                output = output + lags.convolve(measured, self.feedback[:, None])[:, 0]
            elif order:
                output = self._fed_back(output, past)
                past = np.r_[past, output][-order:]
            yield output

    def _fed_back(self, drive: Array, past: Array) -> Array:
        from scipy.signal import lfilter, lfiltic

        denominator = np.r_[1, -self.feedback]
        with np.errstate(all="ignore"):
            return lfilter([1], denominator, drive, zi=lfiltic([1], denominator, past[::-1]))[0]

    def frequency_response(self, frequencies: ArrayLike) -> Array:
        """The complex gain of each input, at frequencies in cycles a sample."""
        inverse_z = np.exp(-2j * np.pi * np.asarray(frequencies))
        polyval = np.polynomial.polynomial.polyval
        common = inverse_z**self.delay / polyval(inverse_z, np.r_[1, -self.feedback])
        return (polyval(inverse_z, self.weights) * common).T


@dataclass(frozen=True, eq=False)
class Identification(Model, Result):
    """A model with its uncertainty. The figures in dB compare residual and output over the second
    half of the record: `residual_db` one step ahead on samples that the weights had not seen,
    `fitted_db` with the final weights, and `simulation_db` from x alone.
    """

    method: str
    settings: dict[str, float]
    taps: int
    samples: int
    rate: float | None
    useful: bool
    residual_db: float
    fitted_db: float
    simulation_db: float
    stderr: Array | None
    feedback_stderr: Array | None
    offset_stderr: float | None
    notes: list[str]
    _trace: Trace = field(repr=False)

    def summary(self) -> Summary:
        seconds = f" ({self.delay / self.rate:.4g} s)" if self.rate else ""
        spread = "" if self.offset_stderr is None else f" ± {self.offset_stderr:.2g}"
        facts = [
            ("taps", f"{self.taps:,}"),
            ("delay", f"{self.delay:,} samples{seconds}"),
            ("offset", f"{self.offset:.6g}{spread}"),
            ("steady gain", ", ".join(f"{gain:.4g}" for gain in self._gains())),
        ]
        facts += [(name, f"{value:.12g}") for name, value in self.settings.items()]
        if order := len(self.feedback):
            facts.insert(1, ("past outputs", str(order)))
            facts.append(("one-step residual, unseen samples", f"{self.residual_db:.1f} dB"))
            facts.append(("one-step residual, final weights", f"{self.fitted_db:.1f} dB"))
            facts.append(("free-simulation residual", f"{self.simulation_db:.1f} dB"))
        else:
            facts.append(("residual, unseen samples", f"{self.residual_db:.1f} dB"))
            facts.append(("residual, final weights", f"{self.fitted_db:.1f} dB"))
        title = f"{'ARX' if order else 'FIR'} model by {self.method}, from {self.samples:,} samples"
        return Summary(title, self._table(), facts, self.notes)

    def _gains(self) -> Array:
        with np.errstate(all="ignore"):
            return np.ravel(self.weights.sum(axis=0) / (1 - self.feedback.sum()))

    def _table(self, most: int = 12) -> list[list[str]]:
        """The weights, or the largest of them."""
        names = [f"x{index + 1}" for index in range(self.weights[0].size)]
        names = names if len(names) > 1 else ["x"]
        terms = [(name, self.delay + lag) for lag in range(self.taps) for name in names]
        terms += [("d", lag + 1) for lag in range(len(self.feedback))]
        values = np.r_[self.weights.ravel(), self.feedback]
        errors = None if self.stderr is None else np.r_[self.stderr.ravel(), self.feedback_stderr]
        table = [["term" if len(terms) <= most else "largest terms", "weight"]]
        table[0] += [] if errors is None else ["stderr"]
        for index in np.sort(np.argsort(-np.abs(values), kind="stable")[:most]):
            name, lag = terms[index]
            table.append([f"{name}[k{-lag:+}]" if lag else f"{name}[k]", f"{values[index]:.6g}"])
            table[-1] += [] if errors is None else [f"{errors[index]:.2g}"]
        return table
