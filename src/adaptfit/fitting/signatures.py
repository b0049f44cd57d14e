"""What a user's function takes: its parameters, and stand-ins for its first argument."""

import inspect
import math
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adaptfit.models.tracing import Tracer


class Picker:
    """Stands for a table, whose columns are taken by key or as attributes."""

    def __init__(self, column: Callable[[str], Any]) -> None:
        self._column = column

    def __getitem__(self, name: str) -> Any:
        return self._column(name)

    __getattr__ = __getitem__


class LastAxis(list[Tracer]):
    """Stands for variables stacked on the last axis, as in x[:, 0] or x.T."""

    def __getitem__(self, key: Any) -> Any:
        rows, place = key
        if rows not in (slice(None), Ellipsis):
            raise TypeError("single rows cannot be traced")
        return super().__getitem__(place)

    T = property(list.copy)


def signature(function: Any) -> tuple[Sequence[str], dict[str, Any], bool]:
    """The positional arguments, their defaults, and whether there is a *args."""
    if type(function) is types.FunctionType and not function.__dict__:  # inspect takes 10 µs
        code = function.__code__
        names = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
        return names, defaults, bool(code.co_flags & inspect.CO_VARARGS)
    listed = inspect.signature(function).parameters.values()
    positional = [p for p in listed if p.kind <= p.POSITIONAL_OR_KEYWORD]
    defaults = {p.name: p.default for p in positional if p.default is not p.empty}
    return [p.name for p in positional], defaults, any(p.kind == p.VAR_POSITIONAL for p in listed)


def parameter_names(
    arguments: Sequence[str], defaults: Mapping[str, Any], open_ended: bool, start: Any
) -> tuple[str, ...]:
    """An argument is left at its default if that is no number, or a list of starts stops short."""
    keyed = hasattr(start, "keys")
    listed = math.inf if start is None or keyed else len(list(start)) if np.iterable(start) else 1
    names: list[str] = []
    for name in arguments:
        if name in defaults and (len(names) >= listed or not _is_start(name, defaults, start)):
            return tuple(names)
        names.append(name)
    if open_ended and start is None:
        raise ValueError("a function with *args needs start, to say how many parameters it has")
    if open_ended and keyed:
        names += [name for name in list(start.keys()) if name not in names]
    elif open_ended:
        names += [f"p{index}" for index in range(len(names), int(listed))]
    return tuple(names)


def _is_start(name: str, defaults: Mapping[str, Any], start: Any) -> bool:
    number = isinstance(defaults[name], int | float) and not isinstance(defaults[name], bool)
    return number or (hasattr(start, "keys") and name in start)
