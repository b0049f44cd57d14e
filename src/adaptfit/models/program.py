"""Graphs evaluated at one point after another, with no compilation for each formula."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.models.codegen import HEADER, load_module, statements
from adaptfit.models.graph import OPERATIONS, Node, evaluate, symbol, walk

# Up to here Python is about as quick as a call into a kernel, and spares the import of Numba.
_PYTHON_NODES = 100
_ARITY = dict.fromkeys([op for op in OPERATIONS if op not in ("real", "imag")], 1)
_ARITY |= dict.fromkeys(("add", "sub", "mul", "div", "pow", "atan2", "min", "max"), 2)
_ARITY |= {"lt": 2, "le": 2, "eq": 2, "where": 3}
_OPCODES = {op: code for code, op in enumerate(_ARITY)}


@functools.lru_cache(maxsize=128)
def program(roots: tuple[Node, ...], names: tuple[str, ...]) -> Callable[[Array], Array]:
    """A function from the values of `names` to those of real `roots`, NaN where undefined."""
    order = walk(roots)
    if len(order) <= _PYTHON_NODES:
        return _as_python(roots, names)
    return _as_tape(roots, names, order)


def _as_python(roots: Sequence[Node], names: Sequence[str]) -> Callable[[Array], Array]:
    known = {symbol(name): f"x[{index}]" for index, name in enumerate(names)}
    lines = statements(roots, known)
    lines.append(f"return [{', '.join(known[root] for root in roots)}]")
    scope: dict[str, Any] = vars(math) | {"where": lambda test, a, b: a if test else b}
    exec("def run(x):\n    " + "\n    ".join(lines), scope)  # holds no text of the user's
    run = scope["run"]

    def values(x: Array) -> Array:
        try:
            return np.array(run(x.tolist()), float)
        except (ArithmeticError, ValueError):  # Python raises where NumPy gives NaN or infinity
            return np.array(evaluate(roots, dict(zip(names, x, strict=True))), float)

    return values


def _as_tape(
    roots: Sequence[Node], names: Sequence[str], order: Sequence[Node]
) -> Callable[[Array], Array]:
    """One row for each operation, over cells that hold the variables, constants and results."""
    constants = [node for node in order if node.op == "constant"]
    steps = [node for node in order if node.args]
    cells = {node: cell for cell, node in enumerate([*map(symbol, names), *constants, *steps])}
    tape = np.array([_row(node, cells) for node in steps], np.uint32).reshape(-1, 4)
    numbers = np.array([node.value for node in constants], float)
    outputs = np.array([cells[root] for root in roots], np.uint32)
    run = _interpreter()
    return functools.partial(run, tape, numbers, outputs)


def _row(node: Node, cells: dict[Node, int]) -> list[int]:
    op, args = node.op, node.args
    if op == "pow" and args[1].value == 2:
        op, args = "mul", args[:1] * 2
    return [_OPCODES[op], *[cells[arg] for arg in args], 0, 0][:4]


@functools.cache
def _interpreter() -> Any:
    """One kernel for all formulas, whose branches come from the code generator's own rules."""
    operands = {symbol(name): name for name in "abc"}
    branches = ""
    for op, count in _ARITY.items():
        node = Node(op, tuple(operands)[:count], None)
        code = statements([node], dict(operands))[-1].partition(" = ")[2]
        branches += f"        {'el' * bool(branches)}if op == {_OPCODES[op]}:\n"
        branches += f"            cells[first + row] = {code}\n"
    source = f"""{HEADER}
import numpy as np

@kernel(fastmath=False)
def run(tape, constants, outputs, x):
    first = len(x) + len(constants)
    cells = np.empty(first + len(tape))
    for cell in range(first):
        cells[cell] = x[cell] if cell < len(x) else constants[cell - len(x)]
    for row in range(len(tape)):
        op, a, b, c = tape[row, 0], cells[tape[row, 1]], cells[tape[row, 2]], cells[tape[row, 3]]
{branches}
    values = np.empty(len(outputs))
    for index in range(len(outputs)):
        values[index] = cells[outputs[index]]
    return values
"""
    return load_module(source).run
