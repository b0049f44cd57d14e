"""What the two frequency-domain filters share: their memory, and the way to and from taps."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, check_count
from adaptfit.filters.base import Filter
from adaptfit.filters.engine import Engine, Layout, aligned_zeros
from adaptfit.filters.frequency import update
from adaptfit.filters.frequency.blocks import LOUDNESS, Blocks
from adaptfit.filters.frequency.transform import transform_rows, twiddles
from adaptfit.filters.frequency.update import Belief, State, leakage_window

MAX_BLOCK = 1 << 16


class FrequencyFilter(Filter):
    """A subclass defines `_rule`."""

    _entry_point = staticmethod(update.run)

    def __init__(
        self, taps: int, block: int | None, delay: int, weights: ArrayLike | None, missing: str
    ) -> None:
        super().__init__(taps, delay, weights, missing)
        if block is None:
            block = min(max(32, 1 << ((self.taps - 1) // 8).bit_length()), 1024)
        self.block = check_count("block", block, high=MAX_BLOCK)

    def _rule(self) -> tuple[float, float, float]:
        """`Belief`'s step, regularization and process noise."""
        raise NotImplementedError

    @property
    def _frame(self) -> int:
        return max(8, 1 << (2 * self.block - 1).bit_length())

    @property
    def _partitions(self) -> int:
        return math.ceil(self.taps / self.block)

    def _lookback(self) -> int:
        return self._frame

    def _index_limits(self) -> dict[str, tuple[int, ...]]:
        return {"place": (self.block, self._partitions)}

    def _cost(self, layout: Layout) -> float:
        transforms = 4.0 * self._partitions * layout.inputs * layout.outputs
        return transforms * self._frame * math.log2(self._frame) / self.block

    def _start_arrays(self, layout: Layout, working: np.dtype[Any]) -> dict[str, Array]:
        inputs, outputs, partitions = layout.inputs, layout.outputs, self._partitions
        real, count = np.finfo(working).dtype, partitions * inputs
        row = self._frame * (2 if working.kind == "c" else 1)
        return {
            "weights": np.zeros((outputs, count, row), real),
            "spectra": np.zeros((partitions, inputs, row), real),
            "emphasised": np.zeros((partitions, inputs, row), real),
            "errors": np.zeros((outputs, row), real),
            "taught": np.zeros(self.block, real),
            "place": np.zeros(2, np.int64),
            "moments": np.zeros(2),
            "loudness": np.zeros(outputs, LOUDNESS),
            "variances": np.full((outputs, count, row // 2), self._rule()[1] >= 0, real),
            "evidence": np.zeros((outputs, count, 4, row // 2), real),
            "sleep": np.zeros((outputs, count), np.int64),
            "noise": np.zeros((outputs, row // 2), real),
        }

    def _table(self, row: int, real: np.dtype[Any]) -> Array:
        return twiddles(row // 2, row == self._frame, real)

    def _kernel_state(self, engine: Engine) -> State:
        row, real = engine.arrays["weights"].shape[-1], engine.arrays["weights"].dtype
        blocks = Blocks(
            **engine.fields_of(Blocks),
            scratch=aligned_zeros((4, row), real),
            table=self._table(row, real),
            taps=self.taps,
            frame=self._frame,
        )
        # Sums of its reciprocals must stay finite.
        tiny = real.type(1e6 * np.finfo(real).tiny)
        leakage = np.resize(leakage_window(self.block, self._frame) / (row // 2), row).astype(real)
        step, regularization, process_noise = self._rule()
        belief = Belief(
            **engine.fields_of(Belief),
            leakage=leakage,
            step=step,
            regularization=regularization,
            process_noise=process_noise,
            tiny=tiny,
        )
        dtype = engine.layout.dtype
        return State(blocks, belief, dtype.type(1j if dtype.kind == "c" else 0), self._frame)

    def _read_weights(self, engine: Engine) -> Array:
        frames = engine.arrays["weights"].copy()
        outputs, _, row = frames.shape
        transform_rows(frames.reshape(-1, row), self._table(row, frames.dtype), True)
        pieces = frames.reshape(outputs, self._partitions, -1, row // self._frame, self._frame)
        parts = pieces[..., : self.block].transpose(3, 1, 4, 2, 0) / (row // 2)
        taps = parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]
        return taps.reshape(-1, engine.layout.inputs, outputs)[: self.taps]

    def _write_weights(self, engine: Engine, weights: Array) -> None:
        spectra = engine.arrays["weights"]
        outputs, _, row = spectra.shape
        taps = np.zeros((self._partitions * self.block, *weights.shape[1:]), engine.layout.dtype)
        taps[: self.taps] = weights
        pieces = taps.view(spectra.dtype).reshape(
            self._partitions, self.block, -1, outputs, row // self._frame
        )
        frames = spectra.reshape(outputs, self._partitions, -1, row // self._frame, self._frame)
        frames[...] = 0
        frames[..., : self.block] = pieces.transpose(3, 0, 2, 4, 1)
        transform_rows(spectra.reshape(-1, row), self._table(row, spectra.dtype), False)

    def _engine_for(self, layout: Layout) -> Engine:
        old = self._engine
        if old is None or old.layout.dtype.kind == layout.dtype.kind:
            return super()._engine_for(layout)
        engine = type(self)(**self.settings)._engine_for(layout)
        engine.adopt(_as_complex(old.export()))
        return engine


def _as_complex(state: dict[str, Array]) -> dict[str, Array]:
    """A real filter's state with the bins that it left out: its own, mirrored and conjugated."""

    def mirrored(values: Array, sign: int = 1) -> Array:
        return np.concatenate([values, sign * values[..., ::-1]], axis=-1)

    wide = {name: mirrored(state[name]) for name in ("variances", "evidence", "noise")}
    wide["evidence"][:, :, 1] = mirrored(state["evidence"][:, :, 1], -1)
    for name in ("weights", "spectra", "emphasised"):
        real, imag = np.split(state[name], 2, axis=-1)
        wide[name] = np.concatenate([mirrored(real), mirrored(imag, -1)], axis=-1)
    return state | wide | {"errors": np.hstack([state["errors"], 0 * state["errors"]])}
