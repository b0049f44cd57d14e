"""A filter's memory, laid out for signals of one shape and type and bound to its kernel."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numba
import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.vectors import LANES, padded
from adaptfit.filters.stream import TRACK, Port

_CACHE_LINE = 64
_CHUNK_VALUES = 1024  # of x or d at a time, so that all passes over them hit the first cache

_COMPILED: dict[tuple[Any, np.dtype[Any]], Callable[..., int]] = {}


class Layout(NamedTuple):
    """The shapes of one sample of x and of d, and the type of the results."""

    x_shape: tuple[int, ...]
    d_shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def inputs(self) -> int:
        return math.prod(self.x_shape)

    @property
    def outputs(self) -> int:
        return math.prod(self.d_shape)

    @property
    def loudest(self) -> float:
        """The largest sample whose sums of squares are sure to stay finite."""
        return 1e15 if self.dtype.char in "fF" else 1e60


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line: a vector that straddles two loads at half the speed."""
    size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def padded_rows(matrix: Array, dtype: np.dtype[Any]) -> Array:
    """The matrix with each row filled up to whole vectors."""
    rows = aligned_zeros((len(matrix), padded(matrix.shape[1])), dtype)
    rows[:, : matrix.shape[1]] = matrix if dtype.kind == "c" else matrix.real
    return rows


def line_order(taps: int, inputs: int) -> Array:
    """For each place in a regressor of the line, the place in one output's `weights.ravel()`."""
    return np.arange(taps * inputs).reshape(taps, inputs)[::-1].ravel()


class Engine:
    """Holds the state's arrays in one block, so that a single copy can undo a call."""

    def __init__(
        self,
        layout: Layout,
        working: np.dtype[Any],
        arrays: Mapping[str, Array],
        past: int,
        runaway: float,
        start_gain: float,
    ) -> None:
        self.layout = layout
        self.gaps = np.zeros(0, np.int64)  # where x was missing, while that is in the line
        memories, self.arrays = _pack({**arrays, "track": np.zeros(1, TRACK)})
        self.initial = np.zeros(arrays["weights"].shape, arrays["weights"].dtype)
        inputs, outputs = layout.inputs, layout.outputs
        chunk = max(LANES, _CHUNK_VALUES // max(inputs, outputs) // LANES * LANES)
        capacity = (past + max(past, chunk)) * inputs
        self.port = Port(
            memories=memories,
            track=self.arrays["track"],
            line=aligned_zeros(capacity + 4 * (inputs + LANES), working),
            cursor=np.array([past * inputs]),
            saved_line=np.zeros(past * inputs, working),
            chunks=aligned_zeros((2, chunk, outputs), working),
            inputs=inputs,
            capacity=capacity,
            loudest=layout.loudest**2,
            runaway=runaway,
            start_gain=start_gain,
        )

    def fields_of(self, state_type: Any) -> dict[str, Any]:
        """The arrays that a kernel's named tuple has a field for."""
        arrays = self.arrays | {"initial": self.initial}
        return {name: array for name, array in arrays.items() if name in state_type._fields}

    def bind(self, entry_point: Any, state: Any) -> None:
        """Compile for these types once. Calls then skip Numba's dispatch, and its type checks.

        So the types in `state` must follow from the layout's type alone, and `run` must get
        C-contiguous, one-dimensional arrays of that type.
        """
        self.state = state
        dtype = self.layout.dtype
        key = entry_point, dtype
        if key not in _COMPILED:
            result = numba.from_dtype(dtype)[::1]
            signal, flags = result.copy(readonly=True), numba.boolean[::1].copy(readonly=True)
            held = numba.typeof(state), numba.typeof(self.port)
            _COMPILED[key] = entry_point.compile((*held, signal, signal, flags, result, result))
        self.run = _COMPILED[key]

    @property
    def samples(self) -> int:
        return int(self.port.track["samples"][0])

    @property
    def past(self) -> Array:
        """A view of the latest inputs, shaped (samples, inputs), oldest first."""
        port = self.port
        return port.line[port.cursor[0] - len(port.saved_line) : port.cursor[0]].reshape(
            -1, port.inputs
        )

    def export(self) -> dict[str, Array]:
        arrays = self.arrays | {"past": self.past, "gaps": self.gaps}
        return {name: array.copy() for name, array in arrays.items()}

    def adopt(self, saved: Mapping[str, Array]) -> None:
        """Take over what `export` gave, from an engine of this type or a narrower one."""
        for name, array in (self.arrays | {"past": self.past}).items():
            if name not in saved or saved[name].shape != array.shape:
                raise ValueError(f"the stored state's {name!r} does not fit the filter's settings")
            array[...] = saved[name]
        self.gaps = np.array(saved["gaps"], np.int64)

    @contextmanager
    def undone_on_failure(self, several_runs: bool) -> Iterator[None]:
        """A single `run` undoes itself; several need a copy of the state before the first."""
        saved = self.export() if several_runs else None
        try:
            yield
        except BaseException:
            if saved:
                self.adopt(saved)
            raise


def _pack(arrays: Mapping[str, Array]) -> tuple[Array, dict[str, Array]]:
    sizes = [-(-array.nbytes // _CACHE_LINE) * _CACHE_LINE for array in arrays.values()]
    memories = aligned_zeros((2, sum(sizes)), np.uint8)
    views, start = {}, 0
    for (name, array), size in zip(arrays.items(), sizes, strict=True):
        views[name] = (
            memories[0, start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        )
        views[name][...] = array
        start += size
    return memories.view(np.int64), views
