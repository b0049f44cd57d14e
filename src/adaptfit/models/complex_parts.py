"""A complex expression as two real ones, so that derivatives and solvers stay real."""

import functools
from collections.abc import Callable, Mapping

from adaptfit.models.graph import ONE, ZERO, Node, apply, constant, walk

Pair = tuple[Node, Node]


def split_complex(root: Node, parts: Mapping[str, Pair] | None = None) -> Pair:
    """The real and imaginary parts. The latter is `ZERO` for a real expression.

    Symbols are real, but for those whose own two parts are given in `parts`.
    """
    pairs: dict[Node, Pair] = {}
    for node in walk([root]):
        args = [pairs[arg] for arg in node.args]
        if node.op == "constant":
            pairs[node] = constant(node.value.real), constant(node.value.imag)
        elif node.op == "symbol":
            pairs[node] = (parts or {}).get(node.value, (node, ZERO))
        elif node.op not in ("real", "imag") and all(imag is ZERO for _, imag in args):
            pairs[node] = apply(node.op, *(real for real, _ in args)), ZERO
        elif node.op in _RULES:
            pairs[node] = _RULES[node.op](*args)
        else:
            raise ValueError(f"the model applies {node.op!r} to complex values; it takes real ones")
    return pairs[root]


def _multiply(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _divide(a: Pair, b: Pair) -> Pair:
    if b[1] is ZERO:
        return a[0] / b[0], a[1] / b[0]
    real, imag = _multiply(a, (b[0], -b[1]))
    return real / _norm(b), imag / _norm(b)


def _norm(a: Pair) -> Node:
    return a[0] ** 2 + a[1] ** 2


def _polar(size: Node, angle: Node) -> Pair:
    return size * apply("cos", angle), size * apply("sin", angle)


def _exp(a: Pair) -> Pair:
    return _polar(apply("exp", a[0]), a[1])


def _log(a: Pair) -> Pair:
    return 0.5 * apply("log", _norm(a)), apply("atan2", a[1], a[0])


def _power(a: Pair, b: Pair) -> Pair:
    if b[1] is not ZERO:
        return _exp(_multiply(b, _log(a)))
    if b[0].op == "constant" and b[0].value in range(-8, 9):
        product = functools.reduce(_multiply, [a] * int(abs(b[0].value)), (ONE, ZERO))
        return product if b[0].value > 0 else _divide((ONE, ZERO), product)
    return _polar(_norm(a) ** (0.5 * b[0]), b[0] * apply("atan2", a[1], a[0]))


def _sin(a: Pair) -> Pair:
    return apply("sin", a[0]) * apply("cosh", a[1]), apply("cos", a[0]) * apply("sinh", a[1])


def _cos(a: Pair) -> Pair:
    return apply("cos", a[0]) * apply("cosh", a[1]), -apply("sin", a[0]) * apply("sinh", a[1])


def _tanh(a: Pair) -> Pair:
    # Divided through by cosh², which overflows long before tanh stops being ±1.
    real, imag = apply("tanh", a[0]), apply("tan", a[1])
    return _divide((real, imag), (ONE, real * imag))


def _times_i(a: Pair, sign: int = 1) -> Pair:
    return -sign * a[1], sign * a[0]


_RULES: dict[str, Callable[..., Pair]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[0], a[1] - b[1]),
    "neg": lambda a: (-a[0], -a[1]),
    "mul": _multiply,
    "div": _divide,
    "pow": _power,
    "sqrt": lambda a: _power(a, (constant(0.5), ZERO)),
    "exp": _exp,
    "log": _log,
    "sin": _sin,
    "cos": _cos,
    "tan": lambda a: _times_i(_tanh(_times_i(a)), -1),
    "sinh": lambda a: _times_i(_sin(_times_i(a)), -1),
    "cosh": lambda a: _cos(_times_i(a)),
    "tanh": _tanh,
    "fabs": lambda a: (apply("sqrt", _norm(a)), ZERO),
    "real": lambda a: (a[0], ZERO),
    "imag": lambda a: (a[1], ZERO),
    "where": lambda c, a, b: (apply("where", c[0], a[0], b[0]), apply("where", c[0], a[1], b[1])),
}
