"""The functions that a formula or a traced model may call, by their usual names."""

import functools
import math
from collections.abc import Callable

from adaptfit.models.graph import LIBRARY_FUNCTIONS, Node, apply


def _sign(a: Node) -> Node:
    return apply("lt", 0, a) - apply("lt", a, 0)


def _gamma(a: Node) -> Node:
    # Γ is negative where floor(a) is negative and odd.
    odd = apply("floor", a) - 2 * apply("floor", a / 2)
    return (1 - 2 * odd * apply("lt", a, 0)) * apply("exp", apply("lgamma", a))


def _sinc(a: Node) -> Node:
    return apply("where", a, apply("sin", math.pi * a) / (math.pi * a), 1)


_ARITY = dict.fromkeys([*LIBRARY_FUNCTIONS, "floor", "real", "imag"], 1)
_ARITY |= {"pow": 2, "atan2": 2, "min": 2, "max": 2, "where": 3}

# Each name has its number of arguments, and what builds its graph.
FUNCTIONS: dict[str, tuple[int, Callable[..., Node]]] = {
    name: (count, functools.partial(apply, name)) for name, count in _ARITY.items()
}
FUNCTIONS |= {
    "log10": (1, lambda a: apply("log", a) / math.log(10)),
    "log2": (1, lambda a: apply("log", a) / math.log(2)),
    "exp2": (1, lambda a: apply("pow", 2, a)),
    "square": (1, lambda a: a**2),
    "cbrt": (1, lambda a: _sign(a) * apply("fabs", a) ** (1 / 3)),
    "hypot": (2, lambda a, b: apply("sqrt", a**2 + b**2)),
    "sign": (1, _sign),
    "ceil": (1, lambda a: -apply("floor", -a)),
    "mod": (2, lambda a, b: a - b * apply("floor", a / b)),
    "clip": (3, lambda a, low, high: apply("min", apply("max", a, low), high)),
    "heaviside": (2, lambda a, middle: apply("where", a, apply("lt", 0, a), middle)),
    "expit": (1, lambda a: 1 / (1 + apply("exp", -a))),
    "sinc": (1, _sinc),
    "gamma": (1, _gamma),
    "radians": (1, lambda a: a * (math.pi / 180)),
    "degrees": (1, lambda a: a * (180 / math.pi)),
    "conj": (1, lambda a: apply("real", a) - 1j * apply("imag", a)),
    "angle": (1, lambda a: apply("atan2", apply("imag", a), apply("real", a))),
}
_SYNONYMS = {
    "abs": "fabs",
    "absolute": "fabs",
    "ln": "log",
    "power": "pow",
    "minimum": "min",
    "maximum": "max",
    "remainder": "mod",
    "gammaln": "lgamma",
    "deg2rad": "radians",
    "rad2deg": "degrees",
    "conjugate": "conj",
} | {"arc" + name[1:]: name for name in LIBRARY_FUNCTIONS if name.startswith("a")}
FUNCTIONS |= {synonym: FUNCTIONS[name] for synonym, name in _SYNONYMS.items()}

OPERATORS: dict[str, Callable[[Node, Node], Node]] = {
    "+": functools.partial(apply, "add"),
    "-": functools.partial(apply, "sub"),
    "*": functools.partial(apply, "mul"),
    "/": functools.partial(apply, "div"),
    "<": functools.partial(apply, "lt"),
    "<=": functools.partial(apply, "le"),
    ">": lambda a, b: apply("lt", b, a),
    ">=": lambda a, b: apply("le", b, a),
    "==": functools.partial(apply, "eq"),
    "!=": lambda a, b: 1 - apply("eq", a, b),
}
