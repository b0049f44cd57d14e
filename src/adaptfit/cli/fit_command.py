"""`adaptfit fit`: a formula to a table, to each group of its rows, or to each curve of a stack."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from adaptfit.cli.options import INPUT, OUTPUT, Command, ListOption, output_options, table_options
from adaptfit.cli.output import emit
from adaptfit.core.errors import ConvergenceError

if TYPE_CHECKING:
    from adaptfit.cli.fit_inputs import Inputs
    from adaptfit.io.tables import Table

_STACK_OPTIONS = ("at", "axis", "mask")
_MANY_OPTIONS = ("threads", "device")
_SINGLE_OPTIONS = ("subject_to", "profile")


@click.command("fit", cls=Command)
@click.argument("file", type=INPUT)
@click.argument("formula")
@click.option("--start", cls=ListOption, metavar="NAME=VALUE...", help="[default: searched for]")
@click.option(
    "--bounds", "--within", cls=ListOption, metavar="NAME=LOW:HIGH...", help="An end may be empty."
)
@click.option("--fixed", "--fix", cls=ListOption, metavar="NAME=VALUE...", help="Hold these.")
@click.option("--subject-to", cls=ListOption, metavar="CONDITION...", help='Such as "a + b = 1".')
@click.option(
    "--sigma", metavar="COL", help='Relative errors of the points: a column, or as in "0.05*y".'
)
@click.option("--absolute-sigma", is_flag=True, help="Take sigma as true standard deviations.")
@click.option(
    "--loss", metavar="NAME", help="squares (default), poisson, huber, soft_l1, cauchy or tukey."
)
@click.option("--loss-scale", type=float, help="Where a robust loss sets in.  [default: found]")
@click.option("--ridge", type=float, help="Add this times each parameter squared to the cost.")
@click.option(
    "--missing",
    type=click.Choice(["refuse", "skip"]),
    help="Rows with a gap.  [default: refuse; in a stack, skip]",
)
@click.option("--method", metavar="NAME", help="more, marquardt, levenberg or gauss-newton.")
@click.option("--max-iterations", type=int, metavar="N", help="Give up after this many steps.")
@click.option("--profile", is_flag=True, help="Add 95% intervals by profile likelihood.")
@click.option("--by", cls=ListOption, metavar="COL...", help="Fit each group of rows.")
@click.option(
    "--at",
    cls=ListOption,
    metavar="NAME=VALUES...",
    help="Stack: the variable, as FIRST:LAST, as 1,2,5 or as a file.  [default: 0, 1, ...]",
)
@click.option("--axis", type=int, help="Stack: the axis of the points.  [default: the last]")
@click.option("--mask", type=INPUT, metavar="FILE.npy", help="Stack: nonzero for curves to fit.")
@click.option("--threads", type=int, metavar="N", help="For many fits.  [default: all cores]")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), help="For many fits.")
@click.option("-o", "--out", type=OUTPUT, help="Write the results: a table, or maps as .npz.")
@click.option("--save", type=OUTPUT, metavar="MODEL", help="Keep the fit for apply or af.load.")
@output_options
@table_options
def command(
    file: Path,
    formula: str,
    out: Path | None,
    save: Path | None,
    as_json: bool,
    report: Path | None,
    layout: dict[str, Any],
    **given: Any,
) -> None:
    """Fit a formula to a table, to each group of its rows, or to each curve of a .npy stack.

    Names in the formula that match a header are columns, and the others are parameters.

    \b
      adaptfit fit decay.csv "y = a*exp(-t/tau) + c" --start tau=2
      adaptfit fit Nelson.dat "log(y) = b1 - b2*x1*exp(-b3*x2)"
      adaptfit fit plate.csv "rate = top*dose/(k + dose)" --by well -o wells.csv
      adaptfit fit stack.npy "y = a*exp(-t/tau)" --at t=0:5 -o maps.npz
    """
    import numpy as np

    from adaptfit.cli.fit_inputs import names_in
    from adaptfit.io.stacks import check_maps_name, write_maps
    from adaptfit.tasks.fit_tables import result_columns

    if out is not None:
        check_maps_name(out)
    options = {k: v for k, v in given.items() if v is not None and v is not False and v != ()}
    options |= _read_parameters(names_in(formula)[1], options)
    profile = options.get("profile")
    if _is_stack(file, options):
        result, inputs = _fit_stack(file, formula, options)
    else:
        result, inputs = _fit_table(file, formula, options, layout)
    notes = _binding(inputs, list(result.params))
    extra: dict[str, Any] = {"binding": inputs.sources}
    if profile and result.converged:
        extra["profile"] = result.confidence_intervals(profile=True)
        notes += _profile_notes(result, extra["profile"])
    answered = np.any(result.converged)
    if answered and out is not None:
        write_maps(out, result_columns(result, indexed=out.suffix.lower() not in (".npz", ".npy")))
    if answered and save is not None:
        result.save(save)
    emit(result, as_json, report, notes=notes, extra=extra)
    if not answered:
        reason = getattr(result, "message", "not for any curve")
        raise ConvergenceError(f"the fit did not converge: {reason}")


def _read_parameters(names: tuple[str, ...], options: dict[str, Any]) -> dict[str, Any]:
    from adaptfit.cli.assignments import read_number, read_pairs, read_range

    readers = {"start": read_number, "bounds": read_range, "fixed": read_number}
    return {
        key: {
            name: read(text) for name, text in read_pairs(f"--{key}", options[key], names).items()
        }
        for key, read in readers.items()
        if key in options
    }


def _is_stack(file: Path, options: dict[str, Any]) -> bool:
    """With two axes a .npy file is a table, unless an option for stacks is given."""
    from adaptfit.io.array_columns import map_array

    is_array = file.suffix.lower() == ".npy"
    return is_array and (map_array(file).ndim > 2 or any(key in options for key in _STACK_OPTIONS))


def _refuse(options: dict[str, Any], keys: tuple[str, ...], job: str) -> None:
    if misplaced := [key.replace("_", "-") for key in keys if key in options]:
        raise click.UsageError(f"--{misplaced[0]} does not apply to {job}")


def _fit_stack(file: Path, formula: str, options: dict[str, Any]) -> tuple[Any, "Inputs"]:
    from adaptfit.cli.fit_inputs import from_stack
    from adaptfit.fitting.batch.curves import fit_many
    from adaptfit.io.array_columns import map_array
    from adaptfit.models.formula import split_equation

    _refuse(options, ("by", *_SINGLE_OPTIONS), "a stack")
    at, axis, sigma = (options.pop(key, None) for key in ("at", "axis", "sigma"))
    inputs = from_stack(file, formula, at or (), axis, sigma)
    if "mask" in options:
        options["mask"] = map_array(options["mask"])
    right = split_equation(formula)[1]
    result = fit_many(right, inputs.columns, inputs.y, sigma=inputs.sigma, progress=True, **options)
    return replace(result, model=formula), inputs


def _fit_table(
    file: Path, formula: str, options: dict[str, Any], layout: dict[str, Any]
) -> tuple[Any, "Inputs"]:
    from adaptfit.cli.fit_inputs import from_table
    from adaptfit.io.tables import read_table
    from adaptfit.models.formula import split_equation

    _refuse(options, _STACK_OPTIONS, "a table")
    table = read_table(file, **layout)
    by, sigma = table.select(options.pop("by", ())), options.pop("sigma", None)
    parameters = {name for key in ("start", "bounds", "fixed") for name in options.get(key, ())}
    others = [*by, *([table.find(sigma)] if sigma in table else [])]
    inputs = from_table(table, formula, parameters, sigma, options.get("missing", "refuse"), others)
    left, right = split_equation(formula)
    try:
        result = (
            _fit_groups(table, by, right, inputs, options)
            if by
            else _fit_one(right, inputs, options)
        )
    except ValueError as error:
        raise ValueError(_in_file_terms(str(error), table, left or "y")) from None
    return replace(result, model=formula), inputs


def _fit_one(formula: str, inputs: "Inputs", options: dict[str, Any]) -> Any:
    from adaptfit.fitting.single import fit

    _refuse(options, _MANY_OPTIONS, "a single fit")
    options.pop("profile", None)
    if conditions := options.pop("subject_to", ()):
        from adaptfit.descent.constraints import sort_relations

        options["eq"], options["ineq"] = sort_relations(conditions)
    return fit(formula, inputs.columns, inputs.y, sigma=inputs.sigma, strict=False, **options)


def _fit_groups(
    table: "Table", by: list[int], formula: str, inputs: "Inputs", options: dict[str, Any]
) -> Any:
    from adaptfit.fitting.posing import read_rows
    from adaptfit.tasks.group_fits import fit_groups

    _refuse(options, _SINGLE_OPTIONS, "--by")
    skip = options.pop("missing", None) == "skip"
    # The checks of a single fit, since they name the row.
    read_rows(inputs.columns, inputs.y, inputs.sigma, skip, options.get("loss") == "poisson")
    labels = {table.names[index]: table.labels(index).tolist() for index in by}
    return fit_groups(
        formula, inputs.columns, inputs.y, labels, sigma=inputs.sigma, progress=True, **options
    )


def _in_file_terms(message: str, table: "Table", left: str) -> str:
    """Turn an array index into the file's line, and a keyword into an option."""
    message = re.sub(r'\b(loss|missing)="(\w+)"', r"--\1 \2", message)
    message = message.replace("absolute_sigma=True", "--absolute-sigma")
    if not (index := re.search(r"\[(\d+)\](?= is )| at index (\d+)", message)):
        return message
    rest = message.replace(index[0], "", 1)
    rest = left + rest[1:] if rest.startswith("y is ") else rest
    row = int(index[1] or index[2])
    return f"{table.path}, {table.place(row)} (index {row}): {rest}"


def _binding(inputs: "Inputs", parameters: list[str]) -> list[str]:
    columns = (
        name if name == text else f"{name} = {text}" for name, text in inputs.sources.items()
    )
    return [f"Columns: {', '.join(columns)}. Parameters: {', '.join(parameters)}."]


def _profile_notes(result: Any, intervals: dict[str, tuple[float, float]]) -> list[str]:
    from adaptfit.fitting.result import rounded

    return [
        f"95% profile interval of {name}: "
        + " to ".join(rounded(end, result.stderr[name]) for end in ends)
        for name, ends in intervals.items()
        if name not in result.fixed
    ]
