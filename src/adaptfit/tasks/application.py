"""Running a finished model over a new record."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adaptfit.core.blocks import Sink, Source, spans
from adaptfit.core.checks import Array
from adaptfit.core.progress import progress_bar
from adaptfit.core.results import Result, Summary
from adaptfit.tasks.identification.result import Identification, Model, ratio_db

_SHOWN = 2000


@dataclass(frozen=True, eq=False)
class Application(Result):
    """`predicted` is None where it went to a sink, and `residual_db` where nothing was measured.

    `_ending` holds the last samples of the first output: predicted, and measured if there are any.
    """

    model: str
    samples: int
    residual_db: float | None
    predicted: Array | None
    _ending: Array = field(repr=False)

    def summary(self) -> Summary:
        facts = [] if self.residual_db is None else [("residual", f"{self.residual_db:.1f} dB")]
        return Summary(f"{self.model} applied to {self.samples:,} samples", facts=facts)


class Predictor:
    """One way to run an identified model, a filter's present weights or a fitted formula.

    `variables` are the names of a formula's `inputs`, in the order of x's channels.
    """

    def __init__(self, saved: Any) -> None:
        self._saved, self._name = saved, type(saved).__name__
        self._models: list[Model] = []
        self.variables: list[str] = []
        if isinstance(saved, Identification):
            self._models, self._name = [saved], "ARX model" if len(saved.feedback) else "FIR model"
        elif hasattr(saved, "restore"):  # a filter, whose module is slow to import
            self._models = _frozen(saved)
        elif hasattr(saved, "variables") and hasattr(saved, "predict"):
            self.variables, self._name = list(saved.variables), saved.model
        else:
            raise ValueError(
                f"a saved {self._name} cannot be applied; give an identified model, filter or fit"
            )
        self.inputs = self._models[0].weights[0].size if self._models else len(self.variables)
        self.outputs = len(self._models) or 1

    def run(
        self,
        x: Source,
        d: Source | None = None,
        sink: Sink | None = None,
        *,
        residual: bool = False,
        progress: bool = False,
    ) -> Application:
        """Predict from `x` alone, and score against `d`. `sink` takes the output or `residual`."""
        for role, source, count in (("input", x, self.inputs), ("output", d, self.outputs)):
            if source is not None and source.channels != count:
                raise ValueError(
                    f"the model has {count} {role}(s), but {source.channels} were given"
                )
        rate = getattr(self._saved, "rate", None)
        if rate and x.rate and abs(x.rate / rate - 1) > 1e-3:
            raise ValueError(
                f"the model is for {rate:,g} samples a second and the input has {x.rate:,g};"
                " resample the input"
            )
        kept: list[Array] = []
        write = kept.append if sink is None else sink.write
        score = _Score()
        with progress_bar(progress, x.samples, "applying") as advance:
            for output in self._outputs(x):
                start = score.samples
                measured = None if d is None else d.read(start, start + len(output))
                score.add(output, measured)
                write(measured - output if residual and measured is not None else output)
                advance(len(output))
        whole = np.concatenate(kept) if kept else None
        predicted = whole[:, 0] if whole is not None and self.outputs == 1 else whole
        residual_db = None if d is None else ratio_db(score.left, score.spread)
        return Application(self._name, x.samples, residual_db, predicted, score.ending)

    def _outputs(self, x: Source) -> Iterator[Array]:
        """Blocks shaped (samples, outputs)."""
        if self._models:
            streams = (model.predict_blocks(x) for model in self._models)
            return map(np.column_stack, zip(*streams, strict=True))
        blocks = (x.read(*span).T for span in spans(0, x.samples))
        named = (dict(zip(self.variables, block, strict=True)) for block in blocks)
        return (self._saved.predict(columns)[:, None] for columns in named)


def _frozen(adaptive: Any) -> list[Model]:
    """A filter's weights as one FIR model an output, at rest before the first sample."""
    inputs = math.prod(adaptive.state.get("x", np.empty(0)).shape[1:])
    weights = adaptive.weights.reshape(adaptive.taps, inputs, -1)
    return [
        Model(adaptive.delay, 0.0, taps, np.zeros(0), np.zeros(inputs), 0.0)
        for taps in np.moveaxis(weights, 2, 0)
    ]


class _Score:
    """The energies of the residual and of d about its mean, and the last samples of both."""

    def __init__(self) -> None:
        self.samples, self.left, self.spread = 0, 0.0, 0.0
        self.ending = np.zeros((0, 1))
        self._mean: Any = 0.0

    def add(self, output: Array, measured: Array | None) -> None:
        shown = output[-_SHOWN:, :1]
        if measured is not None:
            shown = np.hstack([shown, measured[-_SHOWN:, :1]])
            self.left += float(np.sum(np.abs(measured - output) ** 2))
            # Merged by blocks about their own means, so that a large offset costs no digits.
            mean = measured.mean(axis=0, dtype=np.result_type(measured, float))
            share = len(output) / (self.samples + len(output))
            between = self.samples * share * np.abs(mean - self._mean) ** 2
            self.spread += float(np.sum(np.abs(measured - mean) ** 2) + np.sum(between))
            self._mean += share * (mean - self._mean)
        self.ending = np.vstack([self.ending, shown])[-_SHOWN:] if self.samples else shown
        self.samples += len(output)
