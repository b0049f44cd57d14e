"""Expressions as graphs in which equal parts are one object, and their evaluation by NumPy."""

import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np


def _special(name: str) -> Callable[[Any], Any]:
    def function(value: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(value)

    return function


# Operations that Python's `math` and the C library know by the same name.
LIBRARY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "pow": np.power,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "fabs": np.abs,
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "lgamma": _special("gammaln"),
}

# Comparisons give 0 or 1. `guard` turns NaN into 0, and appears only in derivatives.
OPERATIONS: dict[str, Callable[..., Any]] = LIBRARY_FUNCTIONS | {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "floor": np.floor,
    "min": np.minimum,
    "max": np.maximum,
    "lt": lambda a, b: np.less(a, b) * 1.0,
    "le": lambda a, b: np.less_equal(a, b) * 1.0,
    "eq": lambda a, b: np.equal(a, b) * 1.0,
    "where": lambda condition, a, b: np.where(condition != 0, a, b),
    "guard": lambda a: np.where(a == a, a, 0.0),
    "real": np.real,
    "imag": np.imag,
}


class Node:
    """`op` applied to `args`; or a "constant" or "symbol", whose number or name is `value`.

    Build nodes with `constant`, `symbol`, `apply` and arithmetic, and compare them with `is`.
    """

    __slots__ = ("__weakref__", "args", "op", "value")

    def __init__(self, op: str, args: tuple["Node", ...], value: Any) -> None:
        self.op, self.args, self.value = op, args, value

    def __add__(self, other: "Operand") -> "Node":
        return apply("add", self, other)

    def __radd__(self, other: "Operand") -> "Node":
        return apply("add", other, self)

    def __sub__(self, other: "Operand") -> "Node":
        return apply("sub", self, other)

    def __rsub__(self, other: "Operand") -> "Node":
        return apply("sub", other, self)

    def __mul__(self, other: "Operand") -> "Node":
        return apply("mul", self, other)

    def __rmul__(self, other: "Operand") -> "Node":
        return apply("mul", other, self)

    def __truediv__(self, other: "Operand") -> "Node":
        return apply("div", self, other)

    def __rtruediv__(self, other: "Operand") -> "Node":
        return apply("div", other, self)

    def __pow__(self, other: "Operand") -> "Node":
        return apply("pow", self, other)

    def __neg__(self) -> "Node":
        return apply("neg", self)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_steps, (to_steps(self),)


Operand = Node | complex
_NODES: "weakref.WeakValueDictionary[Any, Node]" = weakref.WeakValueDictionary()
_INTERNING = threading.RLock()


def _intern(op: str, args: tuple[Node, ...], value: Any = None) -> Node:
    key = (op, args, value)
    if known := _NODES.get(key):
        return known
    with _INTERNING:  # two threads must not each make their own
        return _NODES.setdefault(key, Node(op, args, value))


def constant(value: complex) -> Node:
    return _intern("constant", (), complex(value) if value.imag else float(value.real))


def symbol(name: str) -> Node:
    return _intern("symbol", (), name)


ZERO, ONE = constant(0), constant(1)


def apply(op: str, *operands: Operand) -> Node:
    """The node for an operation, with constants folded and zeros and ones dropped."""
    args = tuple([arg if isinstance(arg, Node) else constant(arg) for arg in operands])
    if known := _NODES.get((op, args, None)):
        return known
    if all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return constant(np.asarray(OPERATIONS[op](*(arg.value for arg in args))).item())
    return _simplified(op, args) or _intern(op, args)


def _simplified(op: str, args: tuple[Node, ...]) -> Node | None:
    first, last = args[0], args[-1]
    if (op in ("add", "sub") and last is ZERO) or (op in ("mul", "div", "pow") and last is ONE):
        return first
    if (op == "add" and first is ZERO) or (op == "mul" and first is ONE):
        return last
    if (op == "mul" and ZERO in args) or (op == "div" and first is ZERO):
        return ZERO
    if op == "sub" and first is ZERO:
        return -last
    if op == "pow" and last is ZERO:
        return ONE
    if op == "neg" and first.op == "neg":
        return first.args[0]
    if op == "guard" and first.op in ("guard", "symbol"):
        return first
    if op == "where" and (first.op == "constant" or args[1] is last):
        return last if first is ZERO else args[1]
    return None


def walk(roots: Iterable[Node]) -> list[Node]:
    """Every node under `roots` once, each after its arguments."""
    done: dict[Node, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, ready = stack.pop()
        if ready:
            done[node] = None
        elif node not in done:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(done)


def symbols(*roots: Node) -> list[str]:
    """The names in use, from left to right."""
    return [node.value for node in walk(roots) if node.op == "symbol"]


def dependents(order: Sequence[Node], names: Iterable[str]) -> set[Node]:
    """The nodes of a `walk` whose value depends on any of `names`."""
    found = {symbol(name) for name in names}
    for node in order:
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def substitute(root: Node, replacements: Mapping[Node, Node]) -> Node:
    new = dict(replacements)
    for node in walk([root]):
        if node not in new:
            new[node] = apply(node.op, *(new[arg] for arg in node.args)) if node.args else node
    return new[root]


def evaluate(roots: Sequence[Node], values: Mapping[str, Any]) -> list[Any]:
    """Each root's value, given numbers or arrays that broadcast. Undefined values are NaN."""
    order = walk(roots)
    last_use = {arg: node for node in order for arg in node.args} | dict.fromkeys(roots)
    known: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node in order:
            if node.args:
                known[node] = OPERATIONS[node.op](*[known[arg] for arg in node.args])
            else:
                known[node] = values[node.value] if node.op == "symbol" else node.value
            for arg in node.args:
                if last_use[arg] is node:
                    known.pop(arg, None)
    return [known[root] for root in roots]


def to_steps(root: Node) -> list[list[Any]]:
    """A graph as plain data: [op, indices of earlier steps...], or a leaf and its value as text."""
    index = {node: place for place, node in enumerate(walk([root]))}
    return [
        [node.op, *(index[arg] for arg in node.args)] if node.args else [node.op, str(node.value)]
        for node in index
    ]


def from_steps(steps: Sequence[Sequence[Any]]) -> Node:
    nodes: list[Node] = []
    for op, *rest in steps:
        if op in OPERATIONS:
            nodes.append(apply(op, *(nodes[place] for place in rest)))
        else:
            nodes.append(symbol(rest[0]) if op == "symbol" else constant(complex(rest[0])))
    return nodes[-1]
