"""One call of `process`: straight to the kernel, or piece by piece, with gaps and failures."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from adaptfit.core import checks
from adaptfit.core.blocks import spans
from adaptfit.core.checks import Array
from adaptfit.core.errors import DivergenceError
from adaptfit.filters.engine import Engine

if TYPE_CHECKING:
    from adaptfit.filters.base import Filter

Shortcut = Callable[[Any, Any, Array], tuple[Array, Array] | None]


def empty_pair(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Room for the output and the error.

    As one block, it is reused from call to call. As two, glibc hands it back to the system, and
    faulting it in again takes as long as a short filter does.
    """
    both = np.empty((2, *shape), dtype)
    return both[0], both[1]


def shortcut(engine: Engine, longest: int) -> Shortcut:
    """The route for short blocks that need no conversion: a live loop pays for every line here.

    It returns None for any other input, and for a run that failed, which `Call` then explains.
    """
    run, state, port = engine.run, engine.state, engine.port
    x_shape, d_shape, dtype = engine.layout
    strides = (dtype.itemsize,) if x_shape == d_shape == () else None
    numbers = (float, dtype.type) if strides else ()
    one_x, one_d, one_output, one_error = np.empty((4, 1), dtype)

    def process(x: Any, d: Any, flags: Array) -> tuple[Array, Array] | None:
        if not (type(x) is np.ndarray is type(d) and x.dtype is dtype is d.dtype):
            if type(x) is not type(d) or type(x) not in numbers:
                return None
            one_x[0], one_d[0] = x, d
            failed = run(state, port, one_x, one_d, flags, one_output, one_error)
            return (one_output[0], one_error[0]) if failed < 0 else None
        if not x.ndim or (count := len(x)) > longest:
            return None
        if x.strides == strides == d.strides and count == len(d) < 4096:
            output, error = np.empty(count, dtype), np.empty(count, dtype)
            failed = run(state, port, x, d, flags, output, error)
        elif x.shape[1:] == x_shape and (shape := d.shape) == (count, *d_shape):
            output, error = empty_pair(shape, dtype)
            failed = run(state, port, x.ravel(), d.ravel(), flags, output.ravel(), error.ravel())
        else:
            return None
        return (output, error) if failed < 0 else None

    return process


class Call:
    def __init__(self, x: Any, d: Any, adapt: Any, skip: bool) -> None:
        x, d = _as_array("x", x), _as_array("d", d)
        # A bare number for d is one sample, of one input or of a row of them.
        self._bare = d.ndim == 0
        if self._bare:
            x, d = x[None] if x.ndim < 2 else x, d[None]
        for name, signal in (("x", x), ("d", d)):
            checks.as_signal(name, signal[:0] if signal.ndim in (1, 2) else signal)
        checks.require_same_length(x, d)
        self.x, self.d, self.samples, self._skip = x, d, len(d), skip
        self.dtype = np.promote_types(
            *(a.dtype if a.dtype.kind in "fc" else np.float64 for a in (x, d))
        )
        self._flags = _as_flags(adapt, self.samples)

    def allocate(self, dtype: np.dtype[Any]) -> None:
        self._output, self._error = empty_pair(self.d.shape, dtype)

    def results(self) -> tuple[Array, Array]:
        return (self._output[0], self._error[0]) if self._bare else (self._output, self._error)

    def pieces(self, longest: int, seen: int, stride: int | None) -> Iterator[tuple[int, int]]:
        """Spans of the call that also end at every `stride`-th sample of the stream."""
        start = 0
        while start < self.samples:
            count = min(longest, stride - (seen + start) % stride) if stride else longest
            yield start, (start := min(start + count, self.samples))

    def feed(self, owner: "Filter", engine: Engine, start: int, stop: int) -> None:
        x, d = (np.ascontiguousarray(a[start:stop], engine.layout.dtype) for a in (self.x, self.d))
        flags = self._flags[start:stop] if len(self._flags) > 1 else self._flags
        gaps, absent = engine.gaps, None
        now = engine.samples
        if self._skip:
            x, lost = _fill_gaps(x)
            d, absent = _fill_gaps(d)
            gaps = np.append(gaps, now + np.flatnonzero(_any_in_row(lost)))
            flags = flags & ~_any_in_row(absent)
        if len(gaps):  # no learning while a gap in x is among the taps
            newest = np.arange(now, now + len(d)) - owner.delay
            reached, passed = (np.searchsorted(gaps, newest - n, "right") for n in (0, owner.taps))
            flags = flags & (reached == passed)
            gaps = gaps[passed[-1] :]
        output, error = self._output[start:stop], self._error[start:stop]
        signals = x.ravel(), d.ravel(), np.ascontiguousarray(flags), output.ravel(), error.ravel()
        if (failed := engine.run(engine.state, engine.port, *signals)) >= 0:
            self._explain(owner, engine, start + failed)
        engine.gaps = gaps
        if absent is not None:
            error[absent] = np.nan

    def _explain(self, owner: "Filter", engine: Engine, sample: int) -> NoReturn:
        loudest = engine.layout.loudest
        for start, stop in spans(0, self.samples):
            for name, block in (("x", self.x[start:stop]), ("d", self.d[start:stop])):
                if not self._skip:
                    remedy = 'fill the gap, or carry on over it with missing="skip"'
                    checks.require_finite(name, block, remedy, offset=start)
                if (too_loud := _any_in_row(abs(_fill_gaps(block)[0]) > loudest)).any():
                    raise ValueError(
                        f"{name}[{start + too_loud.argmax()}] is past {loudest:g}, the limit for "
                        f"{engine.layout.dtype} samples; use larger units"
                    )
        size = owner.taps * engine.layout.inputs
        step = float(f"{owner._stable_step(size, self._peak_energy(engine, owner.taps)):.2g}")
        raise DivergenceError(
            f"{owner!r} diverged at sample {sample} and keeps its earlier state; "
            f"step={step:g} would hold",
            sample,
            step,
        )

    def _peak_energy(self, engine: Engine, taps: int) -> float:
        """The most energy in any `taps` samples in a row, of this call and the past before it."""
        peak, powers = 0.0, np.sum(abs(engine.past).astype(float) ** 2, axis=1)
        for start, stop in spans(0, self.samples):
            block = _fill_gaps(self.x[start:stop])[0].reshape(stop - start, -1)
            powers = np.append(powers, np.sum(abs(block.astype(complex)) ** 2, axis=1))
            sums = np.cumsum(np.append(np.zeros(taps), powers))
            peak, powers = max(peak, np.max(sums[taps:] - sums[:-taps])), powers[-taps:]
        return peak


def _as_array(name: str, values: Any) -> Array:
    # Integers are converted a piece at a time, so that a long recording is not copied whole.
    whole_numbers = type(values) in (np.ndarray, np.memmap) and values.dtype.kind in "iub"
    return values if whole_numbers else checks.as_numbers(name, values)


def _as_flags(adapt: Any, samples: int) -> Array:
    flags = np.asarray(adapt)
    if flags.shape not in ((), (samples,)) or (flags.size and flags.dtype.kind not in "biu"):
        raise ValueError(
            f"adapt must be True, False or one such flag for each of the {samples} samples, "
            f"not {flags.dtype} shaped {flags.shape}"
        )
    return flags.astype(bool, copy=False).reshape(-1)


def _fill_gaps(block: Array) -> tuple[Array, Array]:
    """The block with zeros for NaN and infinity, and where those were."""
    absent = ~np.isfinite(block)
    return (np.where(absent, 0, block) if absent.any() else block), absent


def _any_in_row(flags: Array) -> Array:
    return np.asarray(flags.reshape(len(flags), -1).any(axis=1))
