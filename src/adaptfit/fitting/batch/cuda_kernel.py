"""The solver compiled for a GPU, with a thread for each fit.

The solver's functions are rebuilt from their own code objects, with the few lane primitives
that they call replaced by the plain ones below.
"""

import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from adaptfit.fitting import levenberg, losses, many_kernel, triangles
from adaptfit.fitting.many_kernel import Batch
from adaptfit.fitting.workspace import RUNNING, STATUS, state_size
from adaptfit.models.graph import LIBRARY_FUNCTIONS

BLOCK = 8  # points evaluated at once, few enough to stay near the registers

_PRIMITIVES: dict[str, Callable[..., Any]] = {
    "where": lambda condition, a, b: np.float64(a if condition else b),
    "negated": lambda condition: not condition,
    "any_lane": lambda condition: condition,
    "fold": lambda value, like: value,
    "zero_like": lambda span: np.float64(0.0),
}


@functools.cache
def _device_names() -> dict[str, Any]:
    """The globals of every function that runs on the device."""
    names: dict[str, Any] = {}
    for module in (triangles, losses, levenberg, many_kernel):
        names |= vars(module)
    for name, value in list(names.items()):
        if (function := getattr(value, "py_func", None)) is not None:
            names[name] = _on_device(types.FunctionType(function.__code__, names, name))
    names |= {name: _on_device(function) for name, function in _PRIMITIVES.items()}
    # A device function may not return a view, unless Numba inlines it before typing.
    names["tail"] = cuda.jit(device=True, inline="always")(lambda span, start: span[start:])
    # The simulator runs Python, whose `math` raises where a GPU and NumPy give NaN.
    simulated = "simulator" in cuda.jit.__module__
    functions = LIBRARY_FUNCTIONS | {"floor": np.floor}
    names |= functions if simulated else {name: getattr(math, name) for name in functions}
    return names


def _on_device(function: Callable[..., Any]) -> Any:
    return cuda.jit(device=True)(function)


@functools.lru_cache(maxsize=32)
def build(source: str, n: int, constants_count: int, variables: int) -> Any:
    """The kernel for the source of a `RowCode`."""
    names = _device_names()
    scope = dict(names)
    exec(source, scope)  # our own generated code, which holds no text of the user's
    model = _on_device(scope["rows"])
    carve, begin, advance, conclude = (names[k] for k in ("carve", "begin", "advance", "conclude"))
    load_fit, load_points, store_fit = (names[k] for k in ("load_fit", "load_points", "store_fit"))
    weigh, absorb = names["weigh"], names["absorb"]
    memory_size, inputs_size = state_size(n), n + constants_count
    rows_size, data_size = BLOCK * (n + 1), BLOCK * (variables + 2)

    def fit_each(settings: Any, constants: Any, arrays: Any, values: Any, counts: Any) -> None:
        fit = cuda.grid(1)
        if fit >= values.shape[1]:
            return
        memory = cuda.local.array(memory_size, np.float64)
        inputs = cuda.local.array(inputs_size, np.float64)
        rows = cuda.local.array(rows_size, np.float64)
        data = cuda.local.array(data_size, np.float64)
        for k in range(memory_size):
            memory[k] = 0.0
        for k in range(constants_count):
            inputs[n + k] = constants[k]
        batch, s = Batch(*arrays), carve(memory, n)
        load_fit(memory, 0, 1, batch, fit)
        memory[STATUS] = RUNNING
        length = batch.y.shape[1]
        while memory[STATUS] == RUNNING:
            begin(s)
            for j in range(n):
                inputs[j] = s.trial[j]
            for first in range(0, length, BLOCK):
                count = min(BLOCK, length - first)
                load_points(data, 0, 1, BLOCK, batch, fit, first, count, True)
                model(inputs, data, BLOCK, rows, count)
                y = data[variables * BLOCK :]
                weigh(s, settings, rows, count, y, y[BLOCK:])
                absorb(s.fresh, n, rows, count, None)
            advance(s, settings)
        conclude(s, settings)
        store_fit(memory, 0, 1, values, counts, fit)

    return cuda.jit(fit_each)
