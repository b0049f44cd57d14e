"""`adaptfit cancel`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from adaptfit.cli.options import (
    INPUT,
    OUTPUT,
    Command,
    ListOption,
    output_options,
    table_options,
)
from adaptfit.cli.output import emit

if TYPE_CHECKING:
    from adaptfit.io.channels import Recording


@click.command("cancel", cls=Command)
@click.argument("file", type=INPUT)
@click.option(
    "--reference",
    cls=ListOption,
    metavar="FILE_OR_COL...",
    help="What leaks into FILE: its own columns, other files, or FILE:COL.",
)
@click.option(
    "--hum",
    is_flag=False,
    flag_value="auto",
    metavar="[HZ]",
    help="Remove mains hum, near HZ or else near 50 or 60.",
)
@click.option("-o", "--out", type=OUTPUT, required=True, metavar="CLEANED", help="Where to write.")
@click.option(
    "--signal",
    "--column",
    "signal",
    cls=ListOption,
    metavar="COL...",
    help="What to clean.  [default: all but time and references]",
)
@click.option("--taps", type=int, metavar="N", help="The path's length.  [default: found]")
@click.option(
    "--method",
    metavar="NAME",
    help="auto (the default), or one pass of a filter: lms, nlms, affine, transform, newton, rls,"
    " frequency or kalman.",
)
@click.option("--rate", type=float, metavar="HZ", help="Samples a second.  [default: the file's]")
@output_options
@table_options
def command(
    file: Path,
    reference: tuple[str, ...],
    hum: str | None,
    out: Path,
    signal: tuple[str, ...],
    rate: float | None,
    as_json: bool,
    report: Path | None,
    layout: dict[str, Any],
    **settings: Any,
) -> None:
    """Remove echo, noise that has a reference, or mains hum.

    FILE is a table or audio, and CLEANED gets its format, rate and other columns. A COL is a
    column's name, or a column's or channel's number from 1.
    """
    from adaptfit.io.recordings import open_recording, open_signals

    settings = {name: value for name, value in settings.items() if value is not None}
    if bool(reference) == (hum is not None):
        raise click.UsageError("give either --reference or --hum")
    if hum is not None and settings:
        raise click.UsageError("--taps and --method go with --reference, not with --hum")
    recording = open_recording(file, **layout)
    references = open_signals(recording, reference, **layout)
    own = [index for other, indices in references if other is recording for index in indices]
    columns = _columns(recording, signal, own)
    source = recording.source(columns)
    result: Any
    with recording.rewrite(out, columns) as sink:
        if hum is None:
            from adaptfit.tasks.cancellation.recording import cancel

            sources = [other.source(indices) for other, indices in references]
            # --rate overrides what FILE says of itself, and so of its own columns.
            rates = [rate if other is recording else None for other, _ in references]
            result = cancel(
                source,
                reference=sources,
                rate=rate,
                reference_rate=rates,
                sink=sink,
                progress=True,
                **settings,
            )
        else:
            from adaptfit.tasks.hum.removal import remove_hum

            if rate is None and source.rate is None:
                raise ValueError(f"{file} has no time column to tell its rate; give --rate")
            result = remove_hum(
                source, rate=rate, frequency=_frequency(hum), sink=sink, progress=True
            )
    names = [recording.names[index] for index in columns]
    emit(result, as_json, report, notes=recording.notes, extra={"columns": names})


def _columns(recording: "Recording", named: tuple[str, ...], references: list[int]) -> list[int]:
    if not named:
        columns = [index for index in recording.signal_columns() if index not in references]
        if not columns:
            raise ValueError(f"no {recording.noun} is left to clean; {recording.contents()}")
        return columns
    columns = list(dict.fromkeys(recording.select(named)))
    if both := [recording.names[index] for index in columns if index in references]:
        raise ValueError(f"{both[0]!r} cannot be both cleaned and a reference")
    return columns


def _frequency(text: str) -> float | None:
    try:
        return None if text == "auto" else float(text)
    except ValueError:
        raise ValueError(f"--hum takes a frequency in Hz, not {text!r}") from None
