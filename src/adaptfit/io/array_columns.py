"""The columns of a NumPy .npy file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from adaptfit.core.checks import Array, as_numbers
from adaptfit.io.cells import Kind
from adaptfit.io.shape import MAX_COLUMNS


def map_array(path: Path) -> Array:
    """The array in a .npy file, left on disk."""
    try:
        # Mapping refuses pickles, and a header that promises more than the file holds.
        return np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is truncated or not a plain .npy array: {error}") from None


def with_fields(names: list[str], columns: list[Array]) -> Array:
    return np.rec.fromarrays(columns, [(n, c.dtype) for n, c in zip(names, columns, strict=True)])


class ArrayColumns:
    """An array shaped (rows,) or (rows, columns), or one with named fields."""

    def __init__(self, path: Path) -> None:
        self.array = np.array(map_array(path))
        shape, fields = self.array.shape, self.array.dtype.names
        if len(shape) not in ((1,) if fields else (1, 2)) or not self.array.size:
            raise ValueError(f"{path} must be shaped (rows,) or (rows, columns), not {shape}")
        if shape[-1] > MAX_COLUMNS and len(shape) == 2:
            raise ValueError(
                f"{path} has {shape[1]:,} columns; the limit is {MAX_COLUMNS:,}. Transpose it"
            )
        self.rows = range(shape[0])
        self.columns = [self.array[f] for f in fields or ()] or list(
            self.array.reshape(shape[0], -1).T
        )
        self.names = list(fields or [""] * len(self.columns))
        self.kinds = [Kind.NUMBER if c.dtype.kind in "biufc" else Kind.TEXT for c in self.columns]

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def labels(self, index: int) -> list[str]:
        return self.columns[index].astype(str).tolist()

    def numbers(self, index: int) -> Array:
        return as_numbers(f"column {index + 1}", self.columns[index])

    def replaced(self, new: Mapping[int, Array]) -> Array:
        """The array with new columns. Whole numbers widen to hold them, and float32 stays."""
        columns = list(self.columns)
        for index, values in new.items():
            old = columns[index].dtype
            columns[index] = values.astype(old) if old.kind == values.dtype.kind else values
        if self.array.dtype.names:
            return with_fields(self.names, columns)
        return np.column_stack(columns).reshape(self.array.shape)
