"""The inputs of many fits, from which any curves can be taken without copying the rest."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from adaptfit.core.blocks import spans
from adaptfit.core.checks import Array

Selection = slice | Array
# Arrays with a first axis of one entry for each curve, or of one entry that all share.
Curves = dict[Hashable, Any]

_DEVICE_BLOCK = 65_536


def is_dask(array: Any) -> bool:
    return hasattr(array, "to_delayed")


def on_device(array: Any) -> bool:
    return hasattr(array, "copy_to_host")


class Stack:
    """`arrays` either begin with the axes `shape`, or are `shared` by all fits."""

    def __init__(self, shape: tuple[int, ...], arrays: Curves, shared: Curves) -> None:
        self.shape, self.arrays, self.shared = shape, arrays, shared
        self.fits = math.prod(shape)

    @property
    def points(self) -> int:
        *_, points = self.arrays["y"].shape
        return int(points)

    def add(self, key: Hashable, label: str, values: Any, trailing: tuple[int, ...] = ()) -> None:
        """Broadcast an argument over the fits. `trailing` is its shape for one fit."""
        if isinstance(values, int | float) and not trailing:
            self.shared[key] = np.array([values], float)
            return
        array = values if is_dask(values) else np.asanyarray(values)
        if array.dtype.kind not in "biufcO" or (array.dtype.kind == "c" and not trailing):
            raise ValueError(
                f"{label} must hold {'' if trailing else 'real '}numbers, not {array.dtype}"
            )
        if np.ma.isMaskedArray(array):
            array = np.where(np.ma.getmaskarray(array), np.nan, array)
        try:
            whole = np.broadcast_to(array, self.shape + trailing)
        except ValueError:
            raise ValueError(
                f"{label} is shaped {array.shape}, but must broadcast to {self.shape + trailing}"
            ) from None
        if math.prod(array.shape[: array.ndim - len(trailing)]) == 1:
            self.shared[key] = np.broadcast_to(
                np.asarray(array).ravel(), (1, *(trailing or (1,)))
            ).reshape(1, *trailing)
        else:
            self.arrays[key] = whole

    def take(self, selection: Selection) -> Curves:
        """By flat index. Indices rise."""
        return self.shared | {
            key: self._rows(array, selection) for key, array in self.arrays.items()
        }

    def _rows(self, array: Any, selection: Selection) -> Any:
        if on_device(array):
            return array[selection] if isinstance(selection, slice) else _fetch(array, selection)
        axes = len(self.shape)
        if not is_dask(array) and merges(array, axes):
            return array.reshape(self.fits, *array.shape[axes:])[selection]
        if isinstance(selection, slice):
            selection = np.arange(selection.start, selection.stop)
        places = np.unravel_index(selection, self.shape)
        return array.vindex[places].compute() if is_dask(array) else array[places]

    def blocks(self) -> Iterator[tuple[tuple[slice, ...], Curves]]:
        """Where each chunk of a Dask array y lies, and the arrays that belong to it."""
        y = self.arrays["y"]
        edges = [np.cumsum((0, *sizes)).tolist() for sizes in y.chunks[:-1]]
        delayed = y.to_delayed()
        for block in np.ndindex(*y.numblocks[:-1]):
            place = tuple(slice(ends[k], ends[k + 1]) for ends, k in zip(edges, block, strict=True))
            others = {key: array[place] for key, array in self.arrays.items() if key != "y"}
            yield place, others | {"y": delayed[(*block, 0)]}


def merges(array: Array, axes: int) -> bool:
    """Whether the first axes become one without a copy."""
    steps = [pair for pair in zip(array.shape[:axes], array.strides, strict=False) if pair[0] != 1]
    return all(outer[1] == inner[0] * inner[1] for outer, inner in itertools.pairwise(steps))


def _fetch(array: Any, indices: Array) -> Array:
    """Rows of a device array, a bounded stretch at a time."""
    parts = []
    for first, last in spans(0, array.shape[0], _DEVICE_BLOCK):
        inside = indices[np.searchsorted(indices, first) : np.searchsorted(indices, last)]
        if len(inside):
            low, high = int(inside[0]), int(inside[-1]) + 1
            parts.append(array[low:high].copy_to_host()[inside - low])
    return np.concatenate(parts)


def subset(arrays: Mapping[Any, Any], rows: Array, fits: int) -> dict[Any, Any]:
    """Some of `fits` curves. What they share stays shared."""
    return {key: array[rows] if len(array) == fits else array for key, array in arrays.items()}
