"""`adaptfit apply`"""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from adaptfit.cli.options import INPUT, OUTPUT, Command, ListOption, output_options, table_options
from adaptfit.cli.output import emit

if TYPE_CHECKING:
    from adaptfit.io.channels import Recording


@click.command("apply", cls=Command)
@click.argument("model", type=INPUT)
@click.argument("file", type=INPUT)
@click.option(
    "--input",
    "inputs",
    cls=ListOption,
    metavar="COL...",
    help="What drives the model.  [default: the columns that it was made from]",
)
@click.option(
    "--output", "outputs", cls=ListOption, metavar="COL...", help="The measured response, to score."
)
@click.option("-o", "target", type=OUTPUT, metavar="OUT", help="Write the prediction here.")
@click.option("--residual", is_flag=True, help="Write measured minus predicted instead.")
@output_options
@table_options
def command(
    model: Path,
    file: Path,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    target: Path | None,
    residual: bool,
    as_json: bool,
    report: Path | None,
    layout: dict[str, Any],
) -> None:
    """Run a saved model over a table or audio.

    MODEL comes from `identify --save`, or from the `save` of a filter or a fit. OUT is a copy of
    the table with a new column, or audio in FILE's format.
    """
    from adaptfit.io.archive import read_archive
    from adaptfit.io.recordings import open_recording
    from adaptfit.tasks.application import Predictor

    saved, columns = read_archive(model)
    predictor = Predictor(saved)
    recording = open_recording(file, **layout)
    d_columns = recording.select(outputs)
    remembered = predictor.variables or columns.get("input", [])
    x_columns = recording.select(inputs) or _inputs(
        recording, remembered, predictor.inputs, d_columns
    )
    if not outputs and predictor.outputs == 1:
        d_columns = [
            c for c in _named(recording, [columns.get("output", "")]) if c not in x_columns
        ]
    if residual and not d_columns:
        raise ValueError("--residual needs the measured response; give --output")
    x, d = recording.source(x_columns), recording.source(d_columns) if d_columns else None
    names = _new_names(recording, "residual" if residual else "predicted", predictor.outputs)
    with recording.write_like(target, names) if target else contextlib.nullcontext() as sink:
        result = predictor.run(x, d, sink, residual=residual, progress=True)
    roles = (("x", x_columns), ("d", d_columns))
    used = (f"{role} is {', '.join(recording.names[c] for c in cs)}" for role, cs in roles if cs)
    notes = ["; ".join(used) + ".", *recording.notes]
    if target or not as_json:
        notes.append(f"Wrote {target}." if target else "Give -o to write the prediction to a file.")
    emit(result, as_json, report, notes=notes)


def _named(recording: "Recording", names: list[str]) -> list[int]:
    """The columns with these names, or none unless all are there."""
    from adaptfit.core.names import match_names

    found = match_names(names, recording.names)
    return [recording.names.index(found[n]) for n in names] if set(found) == set(names) else []


def _inputs(recording: "Recording", names: list[str], count: int, taken: list[int]) -> list[int]:
    columns = _named(recording, names)
    if not columns and (count == 1 or not names):  # else their order would be a guess
        columns = [column for column in recording.signal_columns() if column not in taken]
    if len(columns) != count:
        known = f" ({', '.join(names)})" if names else ""
        raise ValueError(
            f"choose the model's {count} input{'s' * (count > 1)}{known} with --input;"
            f" {recording.contents()}"
        )
    return columns


def _new_names(recording: "Recording", name: str, count: int) -> list[str]:
    while any(taken.startswith(name) for taken in recording.names):
        name = "new " + name
    return [name] if count == 1 else [f"{name} {number + 1}" for number in range(count)]
