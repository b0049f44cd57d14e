"""Graphs to Python source for Numba, kept as modules in the cache so that each compiles once."""

import functools
import hashlib
import importlib.util
import math
import os
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from types import ModuleType

from adaptfit.core.cache import cache_folder
from adaptfit.models.graph import LIBRARY_FUNCTIONS, Node, walk

# Everything that `statements` may call, for numbers. `kernel` is for the caller's own function.
HEADER = f"""from math import inf, nan, {", ".join(LIBRARY_FUNCTIONS)}
from numpy import floor
from adaptfit.core.compiler import kernel
from adaptfit.models.lanes import where
"""

_TEMPLATES = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "min": "where(({0} < {1}) | ({0} != {0}), {0}, {1})",
    "max": "where(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "lt": "where({0} < {1}, 1.0, 0.0)",
    "le": "where({0} <= {1}, 1.0, 0.0)",
    "eq": "where({0} == {1}, 1.0, 0.0)",
    "where": "where({0} != 0.0, {1}, {2})",
    "guard": "where({0} == {0}, {0}, 0.0)",
}
_LOADING = threading.Lock()


def statements(roots: Sequence[Node], known: dict[Node, str]) -> list[str]:
    """Assignments that compute real `roots`, after which `known[root]` is the code of each.

    `known` starts with the caller's code for each symbol, such as "x[0]", so no user's name is
    ever written. A later call with the same `known` reuses what earlier ones computed.
    """
    lines = []
    for node in walk(roots):
        if node in known:
            continue
        if node.op == "constant":
            known[node] = f"({node.value!r})"
        else:
            name = f"v{len(known)}"
            lines.append(f"{name} = {_code(node, known)}")
            known[node] = name
    return lines


def _code(node: Node, known: Mapping[Node, str]) -> str:
    args = [known[arg] for arg in node.args]
    if node.op in _TEMPLATES:
        return _TEMPLATES[node.op].format(*args)
    if node.op == "pow" and is_simple_power(node.args[1]):
        whole, half = divmod(abs(node.args[1].value), 1)
        product = " * ".join([args[0]] * int(whole) + [f"sqrt({args[0]})"] * math.ceil(half))
        return product if node.args[1].value > 0 else f"1.0 / ({product})"
    return f"{node.op}({', '.join(args)})"


def is_simple_power(exponent: Node) -> bool:
    """Whether a few products and a square root make this power."""
    return exponent.op == "constant" and 2 * exponent.value in range(-32, 33)


@functools.cache
def load_module(source: str) -> ModuleType:
    """Import generated source from a file in the cache, where `@kernel` can keep its code."""
    name = "adaptfit_" + hashlib.sha256(source.encode()).hexdigest()[:24]
    path = cache_folder() / "formulas" / f"{name}.py"
    with _LOADING:
        if name in sys.modules:
            return sys.modules[name]
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
                file.write(source)
            os.replace(file.name, path)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        assert spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        # Numba finds a cached function's globals by its module's name.
        sys.modules[name] = module
    return module
