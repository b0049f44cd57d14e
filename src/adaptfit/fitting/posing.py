"""From a user's model and measurements to a `Problem`: rows checked, complex numbers split."""

import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from adaptfit.core.checks import Array, require_finite
from adaptfit.fitting.binding import Model, as_double
from adaptfit.fitting.problem import GraphModel, Problem, SuppliedModel
from adaptfit.models.complex_parts import split_complex
from adaptfit.models.graph import ZERO, Node, apply, symbol

# No formula can hold these names, as they have backticks.
_IS_IMAGINARY, _IMAGINARY_PART = "`imaginary`", "`imaginary` {}"
_MISSING = 'remove the row, or pass missing="skip"'


class Rows(NamedTuple):
    """Flat, finite copies. `kept` are their indices in the input, if any row was dropped."""

    columns: dict[str, Array]
    y: Array
    sigma: Array | None
    kept: Array | None = None


def read_rows(
    columns: Mapping[str, Array], y: Array, sigma: Any, skip: bool, counts: bool, label: str = "y"
) -> Rows:
    """`counts` asks for Poisson data, and `label` is what messages call y."""
    if y.ndim == 0:
        raise ValueError("y must be an array with a value for each point")
    arrays = [
        (name, _shaped(name, as_double(name, column), y.shape)) for name, column in columns.items()
    ]
    arrays.append((label, y))
    if sigma is not None:
        arrays.append(("sigma", _shaped("sigma", as_double("sigma", sigma), y.shape)))
    flat = [array.flatten() for _, array in arrays]
    kept = None
    if any(np.count_nonzero(np.isfinite(array)) < y.size for array in flat):
        missing = functools.reduce(np.logical_or, map(np.isnan, flat)) & skip
        for name, array in arrays:
            remedy = "remove the row" if skip or np.isinf(array).any() else _MISSING
            require_finite(name, np.where(missing.reshape(y.shape), 0, array), remedy)
        kept = np.flatnonzero(~missing)
        flat = [array[kept] for array in flat]
    sigma = None if sigma is None else flat.pop()
    rows = Rows(dict(zip(columns, flat, strict=False)), flat[-1], sigma, kept)
    if sigma is not None:
        if sigma.dtype.kind == "c":
            raise ValueError("sigma must be real; it applies to the real and imaginary parts alike")
        advice = 'it must be positive. For counts, pass loss="poisson" in place of sigma'
        _refuse(rows, "sigma", sigma, sigma <= 0, advice)
    if counts:
        _refuse(rows, label, rows.y, (rows.y.real < 0) | (rows.y.imag != 0), "counts are 0 or more")
    return rows


def _shaped(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape == shape:
        return array
    if array.shape in ((*shape, 1), shape[:-1] * (shape[-1] == 1) or None):
        return array.reshape(shape)
    if array.size == 1 and name != "sigma" and len(shape) == 1 and array.ndim:
        raise ValueError(f"{name} has 1 value and y has {shape[0]}; give one for each point")
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{name} is shaped {array.shape} and y {shape}; give one value for each point"
        ) from None


def _refuse(rows: Rows, name: str, values: Array, wrong: Array, advice: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(f"{name}[{input_index(rows, row)}] is {values[row]:g}; {advice}")


def input_index(rows: Rows, row: int) -> int:
    row %= len(rows.y)
    return row if rows.kept is None else int(rows.kept[row])


def pose(model: Model, rows: Rows, **settings: Any) -> Problem:
    """Complex data becomes twice the rows: all real parts, then all imaginary ones."""
    is_complex = rows.y.dtype.kind == "c"
    weights = None if rows.sigma is None else 1 / rows.sigma
    if is_complex and weights is not None:
        weights = np.tile(weights, 2)
    columns = real_columns(rows.columns, is_complex)
    solved = real_model(model, columns, is_complex)
    return Problem(solved, columns, real_rows(rows.y), weights, **settings)


def real_rows(y: Array) -> Array:
    return np.concatenate([y.real, y.imag], -1) if y.dtype.kind == "c" else y


def real_columns(columns: Mapping[str, Array], is_complex: bool) -> dict[str, Array]:
    real = {}
    for name, column in columns.items():
        real[name] = column.real
        if column.dtype.kind == "c":
            real[_IMAGINARY_PART.format(name)] = column.imag
    if is_complex:
        points = next(iter(real.values())).shape[-1]
        real = {name: np.tile(column, 2) for name, column in real.items()}
        real[_IS_IMAGINARY] = np.repeat([0.0, 1.0], points)
    return real


def real_model(
    model: Model, columns: Mapping[str, Array], is_complex: bool
) -> GraphModel | SuppliedModel:
    """The model over the result of `real_columns`."""
    if model.expression is None:
        return SuppliedModel(model.names, functools.partial(_call_real, model))
    paired = tuple([name for name in model.variables if _IMAGINARY_PART.format(name) in columns])
    return GraphModel(model.names, _real_expression(model.expression, paired, is_complex))


@functools.lru_cache(maxsize=256)
def _real_expression(expression: Node, paired: tuple[str, ...], is_complex: bool) -> Node:
    parts = {name: (symbol(name), symbol(_IMAGINARY_PART.format(name))) for name in paired}
    real, imag = split_complex(expression, parts)
    if imag is not ZERO and not is_complex:
        raise _complex_model()
    return apply("where", symbol(_IS_IMAGINARY), imag, real) if is_complex else real


def _complex_model() -> ValueError:
    return ValueError("the model is complex but y is real; fit its abs(), real() or imag()")


def _means_undefined(error: Exception) -> bool:
    """Whether Python's `math`, or a singular matrix, has raised where NumPy would give NaN."""
    outside = re.match(r"math domain error|expected a .* (input|number)", str(error))
    return bool(outside) or isinstance(error, ArithmeticError | np.linalg.LinAlgError)


def _call_real(model: Model, params: Array, columns: Mapping[str, Array]) -> Array:
    def call(rows: Any) -> Array:
        joined = {name: columns[name][rows] for name in model.variables}
        for name in model.variables:
            if (imag := columns.get(_IMAGINARY_PART.format(name))) is not None:
                joined[name] = joined[name] + 1j * imag[rows]
        # Copies, since a function may work on its argument in place.
        copies = {name: np.array(part) for name, part in joined.items()}
        try:
            values = model.call(params, copies).ravel()
        except (ArithmeticError, ValueError) as error:
            if not _means_undefined(error):
                raise
            return np.full(1, np.nan)  # as NumPy says that a model is undefined here
        if len(values) not in (1, points := len(joined[model.variables[0]])):
            raise ValueError(f"the model returns {len(values)} values for {points} points")
        return values

    if _IS_IMAGINARY not in columns:
        values = call(slice(None))
        if values.dtype.kind == "c":
            raise _complex_model()
        return values
    second = columns[_IS_IMAGINARY] != 0
    values = np.empty(len(second))
    values[~second], values[second] = call(~second).real, call(second).imag
    return values
