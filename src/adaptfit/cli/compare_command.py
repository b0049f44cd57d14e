"""`adaptfit compare`"""

from pathlib import Path
from typing import Any

import click

from adaptfit.cli.options import Command, ListOption, output_options, table_options
from adaptfit.cli.output import emit
from adaptfit.cli.pairs import pair_options, read_pair


@click.command("compare", cls=Command)
@pair_options
@click.option(
    "--method",
    "methods",
    cls=ListOption,
    metavar="NAME...",
    help="Race only these of lms, nlms, affine, transform, newton, rls, frequency and kalman.",
)
@click.option("--samples", type=int, help="Race over this many samples.")
@output_options
@table_options
def command(
    files: tuple[Path, ...],
    inputs: tuple[str, ...],
    output: str | None,
    methods: tuple[str, ...],
    as_json: bool,
    report: Path | None,
    layout: dict[str, Any],
    **settings: Any,
) -> None:
    """Race the adaptive filters on a record.

    Prints each one's floor, time to converge and cost per sample. Each FILE is a table or audio;
    of two, the first holds the input. A COL is a column's name, or its number from 1.
    """
    from adaptfit.tasks.comparison import compare

    pair = read_pair(files, inputs, output, layout)
    names = [name for listed in methods for name in listed.split(",")]
    comparison = compare(pair.x, pair.d, methods=names or None, progress=True, **settings)
    drawn = None
    if report:
        from adaptfit.report.comparison_figures import figures

        drawn = figures(comparison)
    emit(comparison, as_json, report, notes=pair.notes, extra=pair.columns, figures=drawn)
