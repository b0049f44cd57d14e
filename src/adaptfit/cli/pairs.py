"""Choosing a system's input and output from one file or two, for `identify` and `compare`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from adaptfit.cli.options import INPUT, Callback, ListOption

if TYPE_CHECKING:
    from adaptfit.core.blocks import Source
    from adaptfit.io.channels import Recording

_PARAMETERS = (
    click.argument("files", nargs=-1, required=True, type=INPUT, metavar="FILE [FILE]"),
    click.option(
        "--input", "inputs", cls=ListOption, metavar="COL...", help="What drives the system."
    ),
    click.option("--output", metavar="COL", help="The system's measured response."),
    click.option("--taps", type=int, help="Weights for each input.  [default: from the data]"),
    click.option("--delay", type=int, help="Dead time in samples.  [default: from the data]"),
)


def pair_options(function: Callback) -> Callback:
    """Add FILE [FILE], --input, --output, --taps and --delay."""
    return functools.reduce(lambda inner, add: add(inner), reversed(_PARAMETERS), function)


@dataclass(frozen=True)
class Pair:
    """The two signals, the names of their columns, and what to tell of the choice."""

    x: "Source"
    d: "Source"
    columns: dict[str, Any]
    notes: list[str]


def read_pair(
    files: Sequence[Path], inputs: Sequence[str], output: str | None, layout: dict[str, Any]
) -> Pair:
    """Of two files, the first holds the input. What is not named is found if there is no choice."""
    from adaptfit.io.recordings import open_recording, shortened

    if len(files) > 2:
        raise ValueError(
            f"give one file, or one for the input and one for the output, not {len(files)}"
        )
    first = open_recording(files[0], **layout)
    second = first if files[-1].samefile(files[0]) else open_recording(files[-1], **layout)
    x_columns, d_column = _choose(first, second, inputs, output)
    x, d = first.source(x_columns), second.source([d_column])
    if x.rate and d.rate and abs(x.rate / d.rate - 1) > 1e-3:
        raise ValueError(
            f"{first.path} has {x.rate:,g} samples a second and {second.path} has {d.rate:,g};"
            " resample one of them"
        )
    names = {"input": [first.names[index] for index in x_columns], "output": second.names[d_column]}
    x_place, d_place = ("" if first is second else f" of {r.path}" for r in (first, second))
    notes = [f"x is {', '.join(names['input'])}{x_place}; d is {names['output']}{d_place}."]
    if x.samples != d.samples:
        samples = min(x.samples, d.samples)
        notes.append(f"The files differ in length, so the first {samples:,} samples were used.")
        x, d = shortened(x, samples), shortened(d, samples)
    return Pair(x, d, names, notes)


def _choose(
    first: "Recording", second: "Recording", inputs: Sequence[str], output: str | None
) -> tuple[list[int], int]:
    x_columns = first.select(inputs)
    if output is not None:
        d_column = second.find(output)
    else:
        free = [c for c in second.signal_columns() if first is not second or c not in x_columns]
        if len(free) != (2 if first is second and not inputs else 1):
            raise ValueError(f"choose with --input and --output; {second.contents()}")
        d_column = free[-1]
    if not inputs:
        x_columns = [c for c in first.signal_columns() if first is not second or c != d_column]
        if len(x_columns) != 1:
            raise ValueError(f"choose with --input; {first.contents()}")
    if first is second and d_column in x_columns:
        raise ValueError(f"{first.names[d_column]!r} is both --input and --output; choose another")
    return x_columns, d_column
