"""Transform-domain LMS: each coefficient of z = T·x gets a step that suits its own power."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, check_number
from adaptfit.core.compiler import bare, inlined
from adaptfit.core.vectors import padded
from adaptfit.filters import levels, settings, sliding
from adaptfit.filters.arithmetic import add_scaled, clear, dot, energy_of, multiply, power
from adaptfit.filters.base import Filter
from adaptfit.filters.defaults import BAND_RIDGE, STEP_SHARE, band_forgetting
from adaptfit.filters.engine import Engine, Layout, aligned_zeros, line_order, padded_rows
from adaptfit.filters.stream import Port, entry_point, stream
from adaptfit.filters.transforms import apply_transform, check_transform, transform_matrix

# The sliding sums are formed anew after this many lengths of the line, or this fall in energy.
_REFRESH_LENGTHS = 256
_REFRESH_FALL = 1e-14

_CLOCK = np.dtype([("age", "i8"), ("peak", "f8"), ("weight", "f8")], align=True)


class _State(NamedTuple):
    weights: Array  # in the transform domain
    initial: Array
    levels: Array
    powers: Array  # of each coefficient
    input_powers: Array
    cosines: Array  # of each input's sliding transform
    sines: Array
    clock: Array
    table: Array  # of the sliding transform, or
    columns: Array  # of T, each padded
    gains: Array  # |T|², summed over each input's taps: what white inputs would give
    z: Array  # scratch
    direction: Array  # scratch: z over its power
    ridges: Array  # scratch
    mix: Any  # z = mix[0]·C + mix[1]·S
    pairing: float  # the share of S in the power: a real signal's spectrum is symmetric
    inputs: int
    taps: int
    step: float
    forgetting: float
    regularization: float
    automatic: bool
    guarded: bool


@bare
def _slide(state: _State, line: Array, start: int, energy: float) -> None:
    inputs, taps, clock = state.inputs, state.taps, state.clock[0]
    clock.age += 1
    clock.peak = max(clock.peak, energy)
    refresh = clock.age >= _REFRESH_LENGTHS * taps or energy < _REFRESH_FALL * clock.peak
    if refresh:
        clock.age, clock.peak = 0, energy
    for source in range(inputs):
        cosines, sines, oldest = state.cosines[source], state.sines[source], start + source
        if refresh:
            sliding.recompute(state.table, cosines, sines, line[oldest:], inputs)
        else:
            new, old = line[oldest + (taps - 1) * inputs], line[oldest - inputs]
            sliding.turn(state.table, cosines, sines, new, old)
        z, (of_cosine, of_sine) = state.z[source * taps :], state.mix
        for j in range(taps):
            z[j] = of_cosine * cosines[j] + of_sine * sines[j]


@inlined
def _set_ridges(state: _State, line: Array, start: int, share: float) -> None:
    inputs, taps, ridges = state.inputs, state.taps, state.ridges
    clear(ridges)
    for source in range(inputs):
        newest = power(line[start + (taps - 1) * inputs + source])
        state.input_powers[source] += share * (newest - state.input_powers[source])
        ridge, gains = BAND_RIDGE * state.input_powers[source], state.gains[source]
        part = ridges[source * taps :] if len(state.table) else ridges
        for j in range(len(gains)):
            part[j] += ridge * gains[j]


@bare
def _normalise(state: _State, line: Array, start: int) -> float:
    """Count z into the powers and set the direction. Returns Σ|z|²/power."""
    clock, pairing = state.clock[0], state.pairing
    z, powers, direction, ridges = state.z, state.powers, state.direction, state.ridges
    sines = state.sines.flat
    clock.weight = state.forgetting * clock.weight + 1  # so the mean is unbiased from the start
    share = 1 / clock.weight
    if state.automatic:
        _set_ridges(state, line, start, share)
    leverage, offset = 0.0, state.regularization + 1e-280
    for j in range(len(powers)):
        level = power(z[j])
        paired = level + pairing * (power(sines[j]) - level)
        powers[j] += share * (paired - powers[j])
        inverse = 1 / (powers[j] + ridges[j] + offset)
        direction[j] = z[j] * inverse
        leverage += level * inverse
    return leverage


@bare
def _advance(state: _State, line: Array, desired: Array, output: Array, adapting: bool) -> None:
    size = len(state.powers)
    for k in range(len(desired)):
        start = (k + 1) * state.inputs
        energy = energy_of(line, start, size)
        if len(state.table):
            _slide(state, line, start, energy)
        else:
            multiply(state.columns, line, start, False, state.z)
            for j in range(size if state.pairing else 0):
                state.sines[j, 0] = state.z[-j % size]
        leverage = _normalise(state, line, start) if adapting else 0.0
        for channel in range(len(state.levels)):
            weights, level = state.weights[channel], state.levels[channel]
            wanted = desired[k, channel]
            output[k, channel] = dot(weights, 0, state.z, 0, size)
            if not adapting:
                continue
            if levels.starts_over(level, wanted, output[k, channel]) and state.guarded:
                levels.restart(level, weights, state.initial[channel])
                output[k, channel] = dot(weights, 0, state.z, 0, size)
            error, rate = wanted - output[k, channel], state.step
            if level.muted and state.guarded:
                output[k, channel] = 0
            if state.guarded:  # no overshoot, and little trust in a pause
                floor = levels.floor_for(level, power(error))
                rate = min(rate, 1 / leverage) * (energy / floor if floor > energy else 1.0)
            add_scaled(weights, 0, rate * error, state.direction, 0, size, True)
            levels.observe(level, 1, energy, power(wanted), power(error))


@entry_point
def _run(state: _State, port: Port, x: Array, d: Array, adapt: Array, y: Array, e: Array) -> int:
    return stream(_advance, state, port, x, d, adapt, y, e)


class TransformLMS(Filter):
    """w′ += step·e·conj(z)/(power of z + regularization), where z = T·x and `weights` = Tᵀw′.

    step: the error settles about step·N/2 above its minimum, over N weights. Left out, 0.2/N.
    transform: "dct", "dft", "klt" (which needs `correlation`), or an invertible N×N matrix.
    forgetting: of the running powers. Left out, their memory is 100 samples, or 2·taps if more.
    regularization: left out, it follows the signals.
    """

    _entry_point = staticmethod(_run)
    _double = True

    def __init__(
        self,
        taps: int,
        step: float | None = None,
        transform: str | ArrayLike = "dct",
        *,
        correlation: ArrayLike | None = None,
        forgetting: float | None = None,
        regularization: float | None = None,
        delay: int = 0,
        weights: ArrayLike | None = None,
        missing: str = "refuse",
    ) -> None:
        self.step = None if step is None else check_number("step", step)
        self.transform = check_transform(transform, correlation)
        self.correlation = None if correlation is None else settings.as_correlation(correlation)
        self.forgetting = settings.check_forgetting(forgetting)
        self.regularization = settings.check_regularization(regularization)
        super().__init__(taps, delay, weights, missing)

    @property
    def _sliding(self) -> str | None:
        """The name of the transform, if it can be carried on from sample to sample."""
        named = isinstance(self.transform, str) and self.transform != "klt"
        return str(self.transform) if named and self.taps > 1 else None

    def _matrix(self, inputs: int) -> Array:
        settings.require_matrix_size(self.taps * inputs)
        return transform_matrix(self.transform, self.taps * inputs, self.correlation, inputs)

    def _start_arrays(self, layout: Layout, working: np.dtype[Any]) -> dict[str, Array]:
        sums = np.zeros((layout.inputs, self.taps), working)
        arrays = {
            "levels": levels.start_levels(layout.outputs, self._start is None),
            "powers": np.zeros(sums.size),
            "input_powers": np.zeros(layout.inputs),
            "cosines": sums,
            "sines": sums,
            "clock": np.zeros(1, _CLOCK),
        }
        if self._sliding:
            return arrays
        # Eigenvectors differ in sign from one machine to the next, so T is part of the state.
        matrix = self._matrix(layout.inputs)[:, line_order(self.taps, layout.inputs)]
        if working.kind != "c":
            matrix = matrix.real - matrix.imag  # of the DFT, the Hartley transform
        return arrays | {"columns": padded_rows(matrix.T, working)}

    def _kernel_state(self, engine: Engine) -> _State:
        inputs, working = engine.layout.inputs, engine.arrays["weights"].dtype
        size, automatic = self.taps * inputs, self.regularization is None
        fourier = isinstance(self.transform, str) and self.transform == "dft"
        real = working.kind != "c"
        fields = engine.fields_of(_State)
        if self._sliding:
            table = sliding.rotation_table(self._sliding, self.taps)
            gains = np.ones((inputs, self.taps))
            fields["columns"] = np.zeros((0, 0), working)
        else:
            table = np.zeros((0, 0))
            gains = np.sum(abs(fields["columns"][:, :size].reshape(-1, inputs, size)) ** 2, axis=0)
        mix = (0.5 - 0.5j, -0.5 - 0.5j) if fourier and not real else (1, 0)
        return _State(
            **fields,
            table=table,
            gains=gains,
            z=aligned_zeros(padded(size), working),
            direction=aligned_zeros(padded(size), working),
            ridges=aligned_zeros(size, float),
            mix=tuple(np.array(mix, working)),
            pairing=0.5 if fourier and real else 0.0,
            inputs=inputs,
            taps=self.taps,
            step=self.step or STEP_SHARE / size,
            forgetting=self.forgetting or band_forgetting(self.taps),
            regularization=self.regularization or 0.0,
            automatic=automatic,
            guarded=self._is_stable(size),
        )

    def _read_weights(self, engine: Engine) -> Array:
        inputs = engine.layout.inputs
        size = self.taps * inputs
        stored = engine.arrays["weights"][:, :size]
        if not self._sliding:
            taps = engine.arrays["columns"][:, :size] @ stored.T
            return taps.reshape(self.taps, inputs, -1)[::-1]
        bins = stored.reshape(-1, inputs, self.taps).T
        taps = apply_transform(self._sliding, bins, inverse=self._sliding == "dct")
        return taps if np.iscomplexobj(stored) else taps.real - taps.imag

    def _write_weights(self, engine: Engine, weights: Array) -> None:
        size = self.taps * engine.layout.inputs
        stored = engine.arrays["weights"][:, :size]
        if not self._sliding:
            taps = weights[::-1].reshape(size, -1)
            stored[...] = np.linalg.solve(engine.arrays["columns"][:, :size], taps).T
            return
        bins = apply_transform(self._sliding, weights, inverse=self._sliding == "dft")
        stored[...] = (bins if np.iscomplexobj(stored) else bins.real + bins.imag).T.reshape(
            -1, size
        )

    def _needs_complex(self) -> bool:
        given = self.correlation if isinstance(self.transform, str) else self.transform
        return not self._sliding and given is not None and bool(np.imag(given).any())

    def _is_stable(self, size: int) -> bool:
        return self.regularization is None and (self.step is None or self.step * size < 2)

    def _stable_step(self, size: int, energy: float) -> float:
        return min(STEP_SHARE / size, (self.step or 1) / 10)

    def _lookback(self) -> int:
        return self.taps

    def _cost(self, layout: Layout) -> float:
        size = self.taps * layout.inputs
        return super()._cost(layout) + size * (20 if self._sliding else size)
