"""What tables and audio files share: named columns, to read and to replace."""

import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from adaptfit.core.blocks import Sink, Source
from adaptfit.core.names import match_names
from adaptfit.io.atomic import FilePath


class Recording:
    """A file's columns or channels. `notes` tells of anything unusual in what was written."""

    noun = "column"

    def __init__(self, path: FilePath, names: Sequence[str], samples: int) -> None:
        self.path = Path(path)
        self.names = list(names)
        self.samples = samples
        self.notes: list[str] = []

    @property
    def rate(self) -> float | None:
        """Samples per second, where the file tells."""
        raise NotImplementedError

    def source(self, indices: Sequence[int]) -> Source:
        raise NotImplementedError

    def rewrite(self, path: FilePath, indices: Sequence[int]) -> AbstractContextManager[Sink]:
        """Write a copy in the same format, with these columns taken from what the sink is given."""
        raise NotImplementedError

    def write_like(self, path: FilePath, names: Sequence[str]) -> AbstractContextManager[Sink]:
        """Write new signals of this length: beside a table's columns, or as audio of their own."""
        raise NotImplementedError

    def signal_columns(self) -> list[int]:
        """The columns that hold measurements, as opposed to text, time or a row count."""
        return list(range(len(self.names)))

    def find(self, column: str | int) -> int:
        """The index of a column given by name or by its number from 1."""
        index = self._look_up(str(column))
        if index is None:
            raise ValueError(f"there is no {self.noun} {column!r}; {self.contents()}")
        return index

    def contents(self) -> str:
        """A clause for messages, that lists what there is to choose from."""
        listed = ", ".join(f"{n} {name!r}" for n, name in enumerate(self.names[:12], 1))
        more = f" and {len(self.names) - 12:,} more" if len(self.names) > 12 else ""
        return f"{self.path} has {listed}{more}"

    def select(self, columns: Iterable[str | int]) -> list[int]:
        """Like `find`, for several columns, where "1,2" is a list and "7-9" a range."""
        indices: list[int] = []
        for column in map(str, columns):
            if (index := self._look_up(column)) is not None:
                indices.append(index)
            elif "," in column:
                indices += self.select(part.strip() for part in column.split(",") if part)
            elif (span := re.fullmatch(r"(\d+)-(\d+)", column)) and int(span[1]) <= int(span[2]):
                indices += range(self.find(span[1]), self.find(span[2]) + 1)
            else:
                indices.append(self.find(column))
        return indices

    def _look_up(self, column: str) -> int | None:
        if column in self.names:
            return self.names.index(column)
        if column.isdecimal() and 1 <= int(column) <= len(self.names):
            return int(column) - 1
        name = match_names([column], self.names).get(column)
        return None if name is None else self.names.index(name)
