"""The methods of `minimize` by name, and the settings that each one takes."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from adaptfit.core.checks import check_choice, check_count, check_number
from adaptfit.descent import classical
from adaptfit.descent.landscape import Point
from adaptfit.descent.local import Method
from adaptfit.descent.quasi_newton import bfgs


class _Entry(NamedTuple):
    steps: Callable[..., Iterator[Point]]
    settings: tuple[str, ...] = ()
    # Whether it forms the whole Hessian.
    dense: bool = False


_CLASSICAL = {
    "steepest": _Entry(classical.steepest, ("step",)),
    "momentum": _Entry(classical.heavy_ball, ("step", "momentum"), dense=True),
    "coordinate": _Entry(functools.partial(classical.one_at_a_time, principal=False)),
    "principal-axes": _Entry(functools.partial(classical.one_at_a_time, principal=True), (), True),
    "conjugate-gradient": _Entry(classical.conjugate_gradient, ("beta", "restart")),
    "newton": _Entry(classical.newton, ("step",), dense=True),
    "damped-newton": _Entry(classical.damped_newton, dense=True),
}
METHODS = ("bfgs", "sqp", *_CLASSICAL)
MAX_DENSE_VARIABLES = 2000

_CHECKS: dict[str, Callable[[Any], Any]] = {
    "step": lambda value: check_number("step", value),
    "momentum": lambda value: check_number("momentum", value, 0, 1, "[)"),
    "beta": lambda value: check_choice("beta", value, classical.BETA_RULES),
    "restart": lambda value: check_count("restart", value),
}


def method_name(method: Any, constrained: bool) -> str:
    if method is None:
        return "sqp" if constrained else "bfgs"
    name = check_choice("method", str(method).replace("_", "-"), METHODS)
    if constrained and name != "sqp":
        raise ValueError(f"method {name!r} takes bounds, but not eq or ineq; leave method out")
    return name


def configured(name: str, size: int, **settings: Any) -> Method:
    """The method with those of `settings` that are not None. SQP without constraints is BFGS."""
    entry = _CLASSICAL.get(name)
    given = {key: _CHECKS[key](value) for key, value in settings.items() if value is not None}
    for key in given.keys() - set(entry.settings if entry else ()):
        takers = " or ".join(repr(other) for other, e in _CLASSICAL.items() if key in e.settings)
        raise ValueError(f"method {name!r} has no {key}; that is a setting of {takers}")
    dense = name == "sqp" or (entry and entry.dense and len(given) < 2)
    if dense and size > MAX_DENSE_VARIABLES:
        raise ValueError(
            f"method {name!r} takes at most {MAX_DENSE_VARIABLES:,} variables, not {size:,}"
        )
    if entry is None:
        return bfgs
    return lambda land, point, guess: entry.steps(land, point, **given)
