"""Tables of measurements, as a mapping from header to column."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from adaptfit.core.blocks import ArraySink, ArraySource, Sink, Source
from adaptfit.core.checks import Array, require_finite
from adaptfit.io.atomic import FilePath, replacing
from adaptfit.io.channels import Recording


class Table(Recording, Mapping[str, Array]):
    def __init__(self, path: FilePath, names: list[str], values: Array, has_header: bool) -> None:
        super().__init__(path, names, len(values))
        self._values, self.has_header = values, has_header

    def __getitem__(self, name: str) -> Array:
        return self._values[:, self.find(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def rate(self) -> float | None:
        steps = np.diff(self._values[:, 0])
        return 1 / steps.mean() if np.allclose(steps, steps.mean()) else None

    def signal_columns(self) -> list[int]:
        return list(range(self.rate is not None, len(self)))

    def numbers(self, index: int, missing: str = "refuse") -> Array:
        if missing == "refuse":
            require_finite(self.names[index], self._values[:, index])
        return self._values[:, index]

    def labels(self, index: int) -> Array:
        return self._values[:, index].astype(str)

    def place(self, row: int) -> str:
        return f"line {row + 1 + self.has_header}"

    def source(self, indices: Sequence[int]) -> Source:
        return ArraySource(str(self.path), self._values[:, indices], self.rate)

    @contextmanager
    def rewrite(self, path: FilePath, indices: Sequence[int]) -> Iterator[Sink]:
        sink = ArraySink(np.empty((self.samples, len(indices))))
        yield sink
        values = self._values.copy()
        values[:, indices] = sink.array
        write_table(path, dict(zip(self.names, values.T, strict=True)))


def read_table(path: FilePath, **layout: Any) -> Table:
    rows = [line.replace(",", " ").split() for line in Path(path).read_text().splitlines()]
    first = Path(path).read_text().splitlines()[0]
    if has_header := first[0].isalpha():
        names = first.split(",")
    else:
        names = [f"col{n + 1}" for n in range(len(rows[0]))]
    return Table(path, names, np.array(rows[has_header:], float), has_header)


def write_table(path: FilePath, columns: Mapping[str, Any]) -> None:
    with replacing(path) as partial:
        values = np.column_stack(list(columns.values()))
        np.savetxt(partial, values, "%s", ",", header=",".join(columns), comments="")
