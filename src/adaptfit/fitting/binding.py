"""A user's formula or function, with its names sorted into columns and parameters."""

import contextlib
import itertools
import re
import types
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from adaptfit.core.checks import Array, as_numbers
from adaptfit.core.names import match_names
from adaptfit.fitting.signatures import LastAxis, Picker, parameter_names, signature
from adaptfit.models.formula import parse, split_equation
from adaptfit.models.graph import Node, evaluate
from adaptfit.models.tracing import trace, tracers

MAX_PARAMETERS = 1000
_NUMBERED = re.compile(r"([^\W\d]+)(\d+)")
_AGREED: set[tuple[Any, Node | None]] = set()  # functions' code, with traces that proved true


class Model(NamedTuple):
    """`expression` is None for a function that cannot be traced, and may be complex.

    `layout` is how the variables came, and so how a function takes them: "bare" (one array),
    "first" or "last" (stacked on that axis), "table" (one mapping) or "arguments" (one each).
    """

    label: str
    names: tuple[str, ...]
    variables: tuple[str, ...]
    layout: str
    expression: Node | None
    function: Callable[..., Any] | None = None

    def values(self, params: Iterable[Any], columns: Mapping[str, Any]) -> Any:
        if self.expression is not None:
            return evaluate(
                [self.expression], {**dict(zip(self.names, params, strict=True)), **columns}
            )[0]
        return self.call(params, columns)

    def call(self, params: Iterable[Any], columns: Mapping[str, Any]) -> Array:
        if self.function is None:
            raise ValueError("the fitted function was not saved; call it with result.params")
        arrays = [columns[name] for name in self.variables]
        if self.layout == "table":
            arrays = [Picker(columns.__getitem__)]
        elif self.layout in ("first", "last"):
            arrays = [np.stack(np.broadcast_arrays(*arrays), 0 if self.layout == "first" else -1)]
        return as_numbers("what the model returns", self.function(*arrays, *params))

    def read(self, x: Any) -> dict[str, Array]:
        """The variables in new data, which comes as the fitted data did or by name."""
        if (headers := headers_of(x)) is not None:
            found = match_names(self.variables, headers)
            if lacking := [name for name in self.variables if name not in found]:
                raise ValueError(f"x has no column {lacking[0]!r}, which the model uses")
            return {name: as_double(name, x[found[name]]) for name in self.variables}
        if self.layout in ("first", "last"):
            parts = _pick(self.variables, _unstack(x, self.layout))
            return {name: as_double(name, part) for name, part in parts.items()}
        if len(self.variables) > 1:
            raise ValueError(f"x must be a mapping with the columns {', '.join(self.variables)}")
        return {self.variables[0]: as_double("x", x)}


class Bound(NamedTuple):
    """A model, its columns, the starts in a function's signature, and a formula's left side."""

    model: Model
    columns: dict[str, Array]
    defaults: Mapping[str, float] = types.MappingProxyType({})
    left: str | None = None


def as_double(name: str, values: Any) -> Array:
    array = as_numbers(name, values)
    return array if array.dtype.char in "dD" else array.astype(np.result_type(array, float))


def _as_array(values: Any) -> Any:
    """Not yet converted, as the variables of many fits may be too large for that."""
    return values if hasattr(values, "vindex") else np.asanyarray(values)


def headers_of(x: Any) -> Sequence[str] | None:
    """The column names of a mapping, a data frame or a structured array."""
    if isinstance(x, np.ndarray):
        return x.dtype.names
    if isinstance(x, Mapping):
        return list(x)
    return list(x.columns) if hasattr(x, "columns") else None


def bind(
    model: Any, x: Any, y_shape: tuple[int, ...] | None, start: Any, named: Collection[str]
) -> Bound:
    """`named` are known to be parameters. Without `y_shape`, only a tuple stacks variables."""
    layout, table = _as_table(x, y_shape)
    if isinstance(model, str):
        bound = _bind_formula(model, layout, table, named)
    elif callable(model):
        bound = _bind_function(model, layout, table, start, named)
    else:
        raise ValueError(f"the model must be a formula or a function, not {type(model).__name__}")
    if not bound.model.names:
        raise ValueError("the model has no parameter to fit")
    if len(bound.model.names) > MAX_PARAMETERS:
        count = len(bound.model.names)
        raise ValueError(f"the model has {count:,} parameters, and the limit is {MAX_PARAMETERS:,}")
    return bound


def _as_table(x: Any, y_shape: tuple[int, ...] | None) -> tuple[str, Any]:
    if headers_of(x) is not None:
        return "table", x
    if isinstance(x, tuple) and x and np.ndim(x[0]):
        return "first", _unstack(x, "first")
    array = _as_array(x)
    if y_shape is None or array.ndim != len(y_shape) + 1:
        return "bare", {"x": array}
    layout = "first" if array.shape[1:] == y_shape else "last"
    return layout, _unstack(array, layout)


def _unstack(x: Any, layout: str) -> dict[str, Any]:
    parts = x if layout == "first" else np.moveaxis(as_double("x", x), -1, 0)
    return {f"x{index}": part for index, part in enumerate(parts, 1)}


def _pick(names: Sequence[str], table: Any) -> dict[str, Array]:
    if lacking := [name for name in names if name not in table]:
        raise ValueError(f"x has {len(table)} variables, but the model uses {lacking[0]}")
    return {name: _as_array(table[name]) for name in names}


def _bind_formula(text: str, layout: str, table: Any, named: Collection[str]) -> Bound:
    left, right = split_equation(text) if "=" in text else (None, text)
    formula = parse(right)
    headers = headers_of(table) or ()
    if layout == "table":
        responses = parse(left).names if left else ()
        wanted = [name for name in formula.names if name not in named]
        found = match_names([*wanted, *responses], headers)
        columns = {name: _as_array(table[found[name]]) for name in wanted if name in found}
    else:
        if len(table) == 1 and "x" in formula.names:
            layout, table = "bare", {"x": next(iter(table.values()))}
        columns = {name: _as_array(table[name]) for name in formula.names if name in table}
    if not columns:
        known = ", ".join(map(str, headers[:20])) + ", ..." * (len(headers) > 20)
        advice = "a bare array is named x" if layout == "bare" else f"the columns are {known}"
        raise ValueError(f"the formula uses no column; {advice}")
    names = _in_order([name for name in formula.names if name not in columns])
    return Bound(Model(text, names, tuple(columns), layout, formula.expression), columns, left=left)


def _in_order(names: list[str]) -> tuple[str, ...]:
    """As they appear, unless they are all one word with a number, like b1, b2, b10."""
    if names and names[0][-1].isdigit():
        parts = [_NUMBERED.fullmatch(name) for name in names]
        if all(parts) and len(stems := {part[1] for part in parts if part}) == 1:
            skip = len(stems.pop())
            return tuple(sorted(names, key=lambda name: int(name[skip:])))
    return tuple(names)


def response(left: str, x: Any, y: Any) -> Array:
    """The left side of a formula, from `y` if that is given and otherwise from the table."""
    formula = parse(left)
    found = match_names(formula.names, headers_of(x) or ())
    others = [name for name in formula.names if name not in found]
    if y is not None and len(formula.names) == 1:
        found, others = {}, list(formula.names)
    if not formula.names or len(others) > (y is not None):
        raise ValueError(f"the left side, {left}, must be made of columns of the data")
    values = {name: as_double(name, x[header]) for name, header in found.items()}
    values |= {name: as_double("y", y) for name in others}
    return np.asarray(evaluate([formula.expression], values)[0])


def _bind_function(
    function: Any, layout: str, table: Any, start: Any, named: Collection[str]
) -> Bound:
    arguments, defaults, open_ended = signature(function)
    if layout != "table":
        columns = _pick(list(table), table)
    else:
        count = len(parameter_names(arguments[1:], defaults, open_ended, start))
        if not (columns := _columns_read(function, table, count)):
            layout, columns = "arguments", _columns_named(arguments, table, named)
    taken = len(columns) if layout == "arguments" else 1
    names = parameter_names(arguments[taken:], defaults, open_ended, start)
    if clash := columns.keys() & set(names):
        raise ValueError(f"{clash.pop()!r} names both a column and a parameter; rename one")
    stand_ins: list[Any] = tracers(columns)
    if layout == "table":
        stand_ins = [Picker(dict(zip(columns, stand_ins, strict=True)).__getitem__)]
    elif layout in ("first", "last"):
        stand_ins = [np.array(stand_ins) if layout == "first" else LastAxis(stand_ins)]
    expression = trace(function, *stand_ins, *tracers(names))
    label = getattr(function, "__name__", "function").strip("<>")
    model = Model(label, names, tuple(columns), layout, expression, function)
    return Bound(model, columns, {name: defaults[name] for name in names if name in defaults})


def _columns_read(function: Any, table: Any, count: int) -> dict[str, Array]:
    """The columns that a function takes from its first argument, if it treats that as a table."""
    columns: dict[str, Array] = {}
    headers = headers_of(table) or ()

    def column(name: str) -> Array:
        if name not in headers:
            raise AttributeError(name)
        return as_double(name, columns.setdefault(name, _as_array(table[name])))

    # One that takes an array fails here at once, and one that is at fault fails again later.
    with np.errstate(all="ignore"), contextlib.suppress(Exception):
        function(Picker(column), *np.ones(count))
    return columns


def _columns_named(
    arguments: Sequence[str], table: Any, named: Collection[str]
) -> dict[str, Array]:
    """The leading arguments that are named after columns."""
    headers = headers_of(table) or ()
    found = match_names(arguments[:1], headers)
    if not found:
        raise ValueError(
            "the function uses no column; name its first arguments after columns, "
            'or have it read them from its first argument, as in data["t"]'
        )
    for name in itertools.takewhile(
        lambda name: name in headers and name not in named, arguments[1:-1]
    ):
        found[name] = name
    return {name: _as_array(table[header]) for name, header in found.items()}


def traces_truly(model: Model, params: Array, columns: Mapping[str, Array]) -> bool:
    """Whether a function computes what its trace does. Each pair that agrees is tried once."""
    key = (getattr(model.function, "__code__", None), model.expression)
    if model.function is None or model.expression is None or key in _AGREED:
        return True
    params = np.where(params == 0, 1e-3, params)  # a factor of 0 would hide any difference
    with np.errstate(all="ignore"):
        called, traced = model.call(params, columns), model.values(params, columns)
        size = np.max(np.abs(called), where=np.isfinite(called), initial=0)
        agree = np.size(called) in (1, np.size(traced)) or np.size(traced) == 1
        agree = agree and np.allclose(np.ravel(called), np.ravel(traced), 0, 1e-6 * size, True)
    if agree and size > 0 and key[0] is not None:
        if len(_AGREED) > 1000:
            _AGREED.clear()
        _AGREED.add(key)
    return bool(agree)
