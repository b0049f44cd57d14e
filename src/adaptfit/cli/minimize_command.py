"""`adaptfit minimize`: the best point of a formula, nearby or within a box."""

import math
import re
import sys
from pathlib import Path
from typing import Any

import click

from adaptfit.cli.options import Command, ListOption, output_options
from adaptfit.cli.output import emit
from adaptfit.core.errors import ConvergenceError, Interrupted


class _FormulaCommand(Command):
    """Lets a formula begin with a minus sign."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spaced = [f" {word}" if re.match(r"-(?!-|h$)", word) else word for word in args]
        return super().parse_args(ctx, spaced)


@click.command("minimize", cls=_FormulaCommand)
@click.argument("formula")
@click.option("--start", cls=ListOption, metavar="NAME=VALUE...", help="Descend from here.")
@click.option("--within", cls=ListOption, metavar="NAME=LOW:HIGH...", help="Search this box.")
@click.option("--subject-to", cls=ListOption, metavar="CONDITION...", help='Such as "x + y <= 1".')
@click.option("--maximize", is_flag=True, help="Find the largest value.")
@click.option("--method", metavar="NAME", help="A method of af.minimize or of af.search.")
@click.option("--step", type=float, help="A fixed step, for the methods that take one.")
@click.option("--budget", type=float, metavar="N", help="The most evaluations to spend.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the search's random numbers.")
@output_options
def command(
    formula: str,
    start: tuple[str, ...],
    within: tuple[str, ...],
    subject_to: tuple[str, ...],
    seed: int,
    as_json: bool,
    report: Path | None,
    **settings: Any,
) -> None:
    """Find the lowest or highest point of a formula.

    The search is global when --within gives every variable a range. Otherwise it descends from
    --start, or from zero, and any ranges are bounds. Either end of such a range may be left out.

    \b
      adaptfit minimize "100*(y - x^2)^2 + (1 - x)^2" --start x=-1.2 y=1
      adaptfit minimize "x + abs(sin(32*x))" --within x=0:3.14 --maximize
      adaptfit minimize "x^2 + y^2" --subject-to "x + y = 1"
    """
    from adaptfit.cli.assignments import read_number, read_pairs, read_range
    from adaptfit.descent.box import default_start, read_bounds
    from adaptfit.descent.constraints import sort_relations
    from adaptfit.descent.methods import METHODS
    from adaptfit.descent.minimization import minimize, variable_names

    formula = formula.strip()
    eq, ineq = sort_relations(text.strip() for text in subject_to)
    names = variable_names(formula, None, None, eq, ineq)
    given = {name: read_number(text) for name, text in read_pairs("--start", start, names).items()}
    bounds = {
        name: read_range(text) for name, text in read_pairs("--within", within, names).items()
    }
    box = read_bounds(bounds or None, names)
    first = dict(zip(names, default_start(box).tolist(), strict=False)) | given
    settings = {key: value for key, value in settings.items() if value is not None}
    settings |= {"eq": eq, "ineq": ineq, "history": bool(report), "progress": sys.stderr.isatty()}
    method = settings.get("method", "").lower().replace("_", "-")
    local = not all(map(math.isfinite, box.flat)) or method in METHODS
    notes = []
    try:
        if local:
            result = minimize(formula, first, bounds=bounds, strict=False, **settings)
            if len(given) < len(names):
                notes.append(
                    "This is a local answer. Give each variable --within for a global one."
                )
        else:
            from adaptfit.stochastic.global_search import search

            box_by_name = {name: bounds[name] for name in names}
            result = search(
                formula, box_by_name, start=first if given else None, seed=seed, **settings
            )
    except Interrupted as interruption:
        emit(interruption.result, as_json, None)
        raise
    emit(result, as_json, report, notes=notes if result.converged else ())
    if not result.converged:
        raise ConvergenceError(result.message, result)
