"""A model as one compiled loop that gives its value and slopes for a block of rows."""

import functools
from collections.abc import Sequence

import numpy as np

from adaptfit.models import codegen
from adaptfit.models.calculus import gradient
from adaptfit.models.graph import ONE, Node, apply, dependents, symbol, walk


class RowCode:
    """The source of `rows(inputs, data, stride, out, count)`, for numbers or for lanes.

    `inputs` holds the parameters and then `constants`, so models that differ only in their numbers
    or their names share one compilation. Column c of row i is `data[c*stride + i]`. The slope by
    parameter j goes to `out[j*count + i]`, and the value follows as if it were one more slope.
    """

    def __init__(self, root: Node, names: Sequence[str], columns: Sequence[str]) -> None:
        outputs = _with_reciprocals([*gradient(root, names), root], columns)
        order = walk(outputs)
        numbers = _free_constants(order)
        self.constants = np.array([node.value for node in numbers], float)
        inputs = [*map(symbol, names), *numbers]
        known = {node: f"p{index}" for index, node in enumerate(inputs)}
        setup = [f"p{index} = inputs[{index}]" for index in range(len(inputs))]
        by_row = dependents(order, columns)
        setup += codegen.statements([node for node in order if node not in by_row], known)
        known |= {symbol(name): f"x{index}" for index, name in enumerate(columns)}
        loop = [f"x{index} = data[{index} * stride + i]" for index in range(len(columns))]
        loop += codegen.statements(outputs, known)
        loop += [f"out[{index} * count + i] = {known[node]}" for index, node in enumerate(outputs)]
        body = [*setup, "for i in range(count):", *(f"    {line}" for line in loop)]
        self.source = "\n    ".join(["def rows(inputs, data, stride, out, count):", *body])

    @functools.cached_property
    def address(self) -> int:
        """Where the machine code for lanes lies in this process."""
        return _compile(self.source)

    def __getstate__(self) -> dict[str, object]:
        return {"source": self.source, "constants": self.constants}


row_code = functools.lru_cache(maxsize=256)(RowCode)


@functools.cache
def _compile(source: str) -> int:
    from numba import types

    from adaptfit.models.lanes import LANE_SPAN

    # No reassociation: x − x0 must be formed as written.
    decorator = '@kernel(fastmath={"contract"}, no_cpython_wrapper=True, _nrt=False)'
    rows = codegen.load_module(f"{codegen.HEADER}\n{decorator}\n{source}\n").rows
    signature = (LANE_SPAN, LANE_SPAN, types.intp, LANE_SPAN, types.intp)
    rows.compile(signature)
    compiled = rows.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name))


def _with_reciprocals(roots: Sequence[Node], columns: Sequence[str]) -> list[Node]:
    """Divide once by each divisor and multiply after that, as a division takes far longer."""
    order = walk(roots)
    new: dict[Node, Node] = {}
    by_row = dependents(order, columns)
    inverted = {node.args[1] for node in order if node.op == "div" and node.args[0] is ONE}
    # A rounding error in these would move a point to the other side of a step.
    exact = set(walk(node for node in order if node.op in ("floor", "lt", "le", "eq")))
    for node in order:
        args = [new[arg] for arg in node.args]
        if node.op == "div" and node.args[1] in inverted and node in by_row and node not in exact:
            new[node] = args[0] * (1 / args[1])
        else:
            new[node] = apply(node.op, *args) if args else node
    return [new[root] for root in roots]


def _free_constants(order: Sequence[Node]) -> list[Node]:
    """The constants that do not shape the code."""
    return [node for node in order if node.op == "constant" and not codegen.is_simple_power(node)]
