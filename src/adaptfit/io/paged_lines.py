"""The lines of a long text, split on demand: as separate strings they would take far more room."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import overload

_PAGE_CHARACTERS = 8192


class PagedLines(Sequence[str]):
    """Acts as `text.split("\\n")`, for indices from 0."""

    def __init__(self, text: str) -> None:
        self._text = text
        # Where each page starts, in characters and in lines.
        self._offsets, self._firsts = [0], [0]
        while (start := self._offsets[-1]) <= len(text):
            stop = text.find("\n", start + _PAGE_CHARACTERS) + 1 or len(text) + 1
            self._offsets.append(stop)
            self._firsts.append(self._firsts[-1] + text.count("\n", start, stop - 1) + 1)
        self._open: tuple[int, list[str]] = (0, [])

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[str]:
        for first, stop in itertools.pairwise(self._firsts):
            yield from self._pages(first, stop)[1]

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1 or start >= stop:
                return [self[each] for each in range(start, stop, step)]
            first, lines = self._pages(start, stop)
            return lines[start - first : stop - first]
        first, lines = self._open
        if not first <= index < first + len(lines):
            if not 0 <= index < len(self):
                raise IndexError(index)
            first, lines = self._open = self._pages(index, index + 1)
        return lines[index - first]

    def _pages(self, start: int, stop: int) -> tuple[int, list[str]]:
        """The lines of the pages that hold these, and the index of their first."""
        low = bisect.bisect_right(self._firsts, start) - 1
        high = bisect.bisect_left(self._firsts, stop)
        text = self._text[self._offsets[low] : self._offsets[high] - 1]
        return self._firsts[low], text.split("\n")
