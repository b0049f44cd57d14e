"""What every result can do: print, show in a notebook, plot and save."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Summary:
    """A result in words: a table whose first row is its header, labelled facts, and remarks."""

    title: str
    table: Sequence[Sequence[str]] = ()
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()

    def text(self) -> str:
        parts = ([self.title], _aligned(self.table), _aligned(self.facts), self.notes)
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def html(self) -> str:
        table = [_cells("td" if index else "th", row) for index, row in enumerate(self.table)]
        facts = [_cells("th", fact[:1]) + _cells("td", fact[1:]) for fact in self.facts]
        tables = (
            "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
            for rows in (table, facts)
            if rows
        )
        return _cells("h3", [self.title]) + "".join(tables) + _cells("p", self.notes)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _cells(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)


class Storable:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `adaptfit.load` reads back."""
        from adaptfit.io.archive import write_archive

        write_archive(self, path)


class Result(Storable):
    """The base of every result. Subclasses are frozen dataclasses that define `summary`."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def plot(self) -> "Figure":
        """Draw the result on a new matplotlib figure."""
        from adaptfit.report.plots import plot_result

        return plot_result(self)

    def __str__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()
