"""A test problem as text, which both the formula reader and Python itself can evaluate."""

import math
import re
from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    """Variables are x1, x2, ... `best` is the published minimum, and `others` are local ones."""

    name: str
    formula: str
    start: tuple
    best: float
    others: tuple = ()
    eq: tuple = ()
    ineq: tuple = ()
    bounds: list | None = None

    def named_start(self, units=1.0):
        start = np.multiply(self.start, units)
        return {f"x{index + 1}": value for index, value in enumerate(start)}

    def rescaled(self, factor=1.0, units=None):
        """The same problem with the objective times `factor` and the variables times `units`."""
        if units is None:
            return self._replace(formula=f"{factor!r}*({self.formula})")

        def convert(text):
            return re.sub(r"x(\d+)", lambda x: f"({x[0]}/{units[int(x[1]) - 1]:g})", text)

        bounds = self.bounds and [
            [None if end is None else end * unit for end in pair]
            for pair, unit in zip(self.bounds, units, strict=True)
        ]
        return self._replace(
            formula=f"{factor!r}*({convert(self.formula)})",
            start=tuple(np.multiply(self.start, units)),
            eq=tuple(map(convert, self.eq)),
            ineq=tuple(map(convert, self.ineq)),
            bounds=bounds,
        )


def as_function(text):
    """A function of a vector that cannot be traced, evaluated by Python and NumPy alone."""
    code = compile(re.sub(r"x(\d+)", r"x[\1-1]", text).replace("^", "**"), "problem", "eval")
    scope = {name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "sqrt", "atan")}
    scope["pi"] = math.pi

    def function(x):
        with np.errstate(all="ignore"):
            return float(eval(code, scope, {"x": np.asarray(x, float)}))

    return function
