"""`adaptfit identify`"""

from pathlib import Path
from typing import Any

import click

from adaptfit.cli.options import OUTPUT, Command, output_options, table_options
from adaptfit.cli.output import emit
from adaptfit.cli.pairs import pair_options, read_pair
from adaptfit.core.errors import ConvergenceError


@click.command("identify", cls=Command)
@pair_options
@click.option(
    "--method",
    default="least-squares",
    metavar="NAME",
    help="least-squares (the default), or one pass of a filter: lms, nlms, affine, transform,"
    " newton, rls, frequency or kalman.",
)
@click.option("--step", type=float, help="The filter's step.")
@click.option("--forgetting", type=float, help="The filter's forgetting factor.")
@click.option("--past-outputs", default="0", metavar="N|auto", help="Fit an ARX model.")
@click.option("--rate", type=float, metavar="HZ", help="Samples a second.  [default: the file's]")
@click.option("--save", type=OUTPUT, metavar="MODEL", help="Keep the model for `adaptfit apply`.")
@output_options
@table_options
def command(
    files: tuple[Path, ...],
    inputs: tuple[str, ...],
    output: str | None,
    past_outputs: str,
    save: Path | None,
    as_json: bool,
    report: Path | None,
    layout: dict[str, Any],
    **settings: Any,
) -> None:
    """Find the linear system between an input and an output.

    Each FILE is a table or audio; of two, the first holds the input. A COL is a column's name,
    or a column's or channel's number from 1.
    """
    from adaptfit.tasks.identification.system import identify

    pair = read_pair(files, inputs, output, layout)
    order = int(past_outputs) if past_outputs.isdecimal() else past_outputs
    model = identify(pair.x, pair.d, past_outputs=order, progress=True, **settings)
    figures = None
    if report:
        from adaptfit.report.identification_figures import report_figures

        figures = report_figures(model, pair.x, pair.d)
    if save and model.useful:
        from adaptfit.io.archive import write_archive

        write_archive(model, save, columns=pair.columns)
    emit(model, as_json, report, notes=pair.notes, extra=pair.columns, figures=figures)
    if not model.useful:
        unsaved = f", so {save} was not written" if save else ""
        raise ConvergenceError(f"no model was found that predicts the output{unsaved}")
