"""What `adaptfit fit` reads: a formula's names, tied to a table's columns or to a stack's axis."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from adaptfit.cli.assignments import read_number, read_pairs
from adaptfit.core.checks import Array
from adaptfit.core.names import match_names
from adaptfit.fitting.binding import response
from adaptfit.io.array_columns import map_array
from adaptfit.io.tables import Table, read_table
from adaptfit.models.formula import parse, split_equation


class Inputs(NamedTuple):
    """`y` is the formula's left side, and `sources` says where each name's values came from."""

    columns: dict[str, Array]
    y: Array
    sigma: Any
    sources: dict[str, str]


def names_in(formula: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names on the left side, which is y if there is none, and on the right."""
    left, right = split_equation(formula)
    return parse("y" if left is None else left).names, parse(right).names


def from_table(
    table: Table,
    formula: str,
    parameters: Collection[str],
    sigma: str | None,
    missing: str,
    others: Collection[int],
) -> Inputs:
    """`parameters` are never columns. The columns in `others` have another use."""
    responses, names = names_in(formula)
    wanted = [name for name in names if name not in parameters]
    found = match_names([*wanted, *responses], table.names)
    if not found and not table.has_header and len(table) == 2 and len(responses) == 1:
        found = dict.fromkeys(_usual_variable(wanted), table.names[0])
        found[responses[0]] = table.names[1]
    if not found.keys() & set(wanted):
        advice = "" if table.has_header else "; call them so, or name them with --names"
        raise ValueError(f"the formula uses no column; {table.contents()}{advice}")
    indices = {name: table.names.index(header) for name, header in found.items()}
    left = split_equation(formula)[0]
    if left is None and "y" not in indices:
        spare = set(table.signal_columns()) - {*indices.values(), *others}
        if len(spare) != 1:
            raise ValueError(f'write the formula as "COLUMN = ..."; {table.contents()}')
        indices["y"] = spare.pop()
    if lacking := [name for name in responses if name not in indices]:
        raise ValueError(f"there is no column {lacking[0]!r} for the left side; {table.contents()}")
    values = {name: table.numbers(index, missing) for name, index in indices.items()}
    return Inputs(
        {name: values[name] for name in wanted if name in values},
        response(left or "y", values, None),
        None if sigma is None else _table_sigma(table, sigma, values, missing),
        {name: table.names[indices[name]] for name in (*responses, *wanted) if name in indices},
    )


def _usual_variable(names: Sequence[str]) -> list[str]:
    return [name for name in ("x", "t") if name in names][:1]


def _table_sigma(table: Table, text: str, values: dict[str, Array], missing: str) -> Any:
    if text in table or text.isdecimal():
        return table.numbers(table.find(text), missing)
    names = [name for name in parse(text).names if name not in values]
    return _sigma(text, values | {name: table.numbers(table.find(name), missing) for name in names})


def _sigma(text: str, values: dict[str, Array]) -> Any:
    return response(text, values, None) if parse(text).names else read_number(text)


def from_stack(
    path: Path, formula: str, at: Sequence[str], axis: int | None, sigma: str | None
) -> Inputs:
    stack, (responses, names) = map_array(path), names_in(formula)
    if len(responses) != 1:
        raise ValueError("for a stack, the formula's left side has one name, which is the stack")
    texts = read_pairs("--at", at, names)
    listed = {name: _listed(text) for name, text in texts.items() if not _is_span(text)}
    axis = _points_axis(stack.shape, axis, {len(values) for values in listed.values()})
    stack, points = np.moveaxis(stack, axis, -1), stack.shape[axis]
    if not texts and not (texts := dict.fromkeys(_usual_variable(names), f"0:{points - 1}")):
        raise ValueError("say where the points lie, as in --at t=0:5 or --at t=times.csv")
    columns = {
        name: listed[name] if name in listed else _spaced(text, points)
        for name, text in texts.items()
    }
    left, values = split_equation(formula)[0] or "y", {responses[0]: stack}
    # Evaluating a left side copies the stack, which a plain name spares.
    y = stack if parse(left).expression.op == "symbol" else response(left, values, None)
    if sigma is not None and sigma.lower().endswith(".npy"):
        spread: Any = map_array(Path(sigma))
        spread = np.moveaxis(spread, axis, -1) if spread.ndim == stack.ndim else spread
    else:
        spread = None if sigma is None else _sigma(sigma, values | columns)
    sources = {responses[0]: f"{path.name} along axis {axis % stack.ndim}"} | texts
    return Inputs(columns, y, spread, sources)


def _is_span(text: str) -> bool:
    return text.count(":") == 1 and not Path(text).is_file()


def _spaced(text: str, points: int) -> Array:
    first, last = map(read_number, text.split(":"))
    return np.linspace(first, last, points)


def _listed(text: str) -> Array:
    if "," in text and not re.search(r"\.[a-zA-Z]{3,4}$", text):
        return np.array([read_number(part) for part in text.split(",")])
    table = read_table(text)
    if len(table) > 1 and table.samples > 1:
        raise ValueError(f"--at needs a file of one column or one row; {table.contents()}")
    return np.concatenate([table.numbers(index) for index in range(len(table))])


def _points_axis(shape: tuple[int, ...], axis: int | None, lengths: set[int]) -> int:
    """The axis given, or the last, or the first where only that has the right length."""
    if axis is None:
        axis = 0 if shape and lengths == {shape[0]} != {shape[-1]} else -1
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"a stack shaped {shape} has no axis {axis}")
    if lengths - {shape[axis]}:
        raise ValueError(
            f"--at gives {(lengths - {shape[axis]}).pop()} values, and the stack is shaped {shape};"
            " give one for each point, and --axis unless the points come last"
        )
    return axis
