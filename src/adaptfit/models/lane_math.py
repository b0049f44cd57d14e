"""exp, log, sin and their kin on whole vectors. The C library takes one number at a time."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

WIDTH = 16
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
FLAGS = ir.VectorType(ir.IntType(1), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)

# Constants in parts whose products with small integers are exact (Cody and Waite).
_LN2 = (6.93147180369123816490e-01, 1.90821492927058770002e-10)
_HALF_PI = (1.57079632673412561417, 6.07710050630396597660e-11, 2.02226624879595063154e-21)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def any_set(builder: Any, flags: Any) -> Any:
    return call(builder, f"llvm.vector.reduce.or.v{WIDTH}i1", ir.IntType(1), flags)


class Emitter:
    """Writes the instructions of each function. Wherever a vector is taken, a number will do."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def emit(self, name: str, *args: Any) -> Any:
        if name in ("exp", "log", "log1p", "pow", "sin", "cos"):
            return getattr(self, name)(*args)
        if name in ("sqrt", "fabs", "floor"):
            return self.native(name, *args)
        return self.lane_by_lane(name, *args)

    def exp(self, x: Any) -> Any:
        # x = k·ln 2 + r. The series gives 2·exp r, so that 2^(k − 1) is always a normal number.
        k = self.native("rint", self.times(x, 1 / math.log(2)))
        series = self.series(self.less(x, k, _LN2), [2 / math.factorial(n) for n in range(14)])
        power = self.builder.shl(self.bits(self.plus(k, 2.0**52 + 1022)), _BITS(52))
        value = self.times(series, self.builder.bitcast(power, VECTOR))
        return self.choose(x, "<", -708.0, 0.0, self.choose(x, ">", 709.79, math.inf, value))

    def log(self, x: Any) -> Any:
        # x = 2^k·m with m near 1, and log m = 2·atanh((m − 1)/(m + 1)).
        builder = self.builder
        bits = self.bits(self.choose(x, "<", 1e-300, self.times(x, 2.0**100), x))
        shift = builder.ashr(builder.sub(bits, self.bits(math.sqrt(0.5))), _BITS(52))
        m = builder.bitcast(builder.sub(bits, builder.shl(shift, _BITS(52))), VECTOR)
        k = self.plus(builder.sitofp(shift, VECTOR), self.choose(x, "<", 1e-300, -100.0, 0.0))
        s = builder.fdiv(self.plus(m, -1.0), self.plus(m, 1.0))
        value = self.times(s, self.series(self.times(s, s), [2 / n for n in range(1, 22, 2)]))
        value = self.less(value, k, [-part for part in reversed(_LN2)])
        edge = self.choose(x, "==", 0.0, -math.inf, math.nan)
        return self.choose(x, ">", 0.0, self.choose(x, "<", math.inf, value, x), edge)

    def log1p(self, x: Any) -> Any:
        # The factor x/(u − 1) makes up for the rounding of u = 1 + x.
        u = self.plus(x, 1.0)
        factor = self.choose(x, "<", 1e16, self.builder.fdiv(x, self.plus(u, -1.0)), 1.0)
        return self.choose(u, "==", 1.0, x, self.times(self.log(u), factor))

    def pow(self, a: Any, b: Any) -> Any:
        size = self.exp(self.times(b, self.log(self.native("fabs", a))))
        sign = self.choose(b, "==", self.native("rint", b), self.alternate(b), math.nan)
        value = self.choose(a, "<", 0.0, self.times(sign, size), size)
        return self.choose(b, "==", 0.0, 1.0, value)

    def sin(self, x: Any) -> Any:
        return self.wave("sin", x, 0.0)

    def cos(self, x: Any) -> Any:
        return self.wave("cos", x, 0.5)

    def wave(self, name: str, x: Any, lead: float) -> Any:
        # x + lead·π = k·π + r with |r| ≤ π/2, so the value is ±sin r.
        k = self.native("rint", self.native("fmuladd", x, 1 / math.pi, lead))
        r = self.less(x, self.native("fmuladd", k, 2.0, -2 * lead), _HALF_PI)
        terms = [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)]
        value = self.times(self.times(r, self.alternate(k)), self.series(self.times(r, r), terms))
        far = self.builder.fcmp_ordered(">", self.native("fabs", x), VECTOR(1e6))
        result = cgutils.alloca_once_value(self.builder, value)
        with self.builder.if_then(any_set(self.builder, far), likely=False):
            self.builder.store(self.builder.select(far, self.lane_by_lane(name, x), value), result)
        return self.builder.load(result)

    def lane_by_lane(self, name: str, *args: Any) -> Any:
        builder = self.builder
        result = cgutils.alloca_once(builder, VECTOR)
        with cgutils.for_range(builder, ir.IntType(32)(WIDTH)) as loop:
            numbers = [builder.extract_element(arg, loop.index) for arg in args]
            value = call(builder, name, ir.DoubleType(), *numbers)
            builder.store(builder.insert_element(builder.load(result), value, loop.index), result)
        return builder.load(result)

    def alternate(self, k: Any) -> Any:
        """(−1)^k."""
        half = self.times(k, 0.5)
        return self.choose(half, "==", self.native("rint", half), 1.0, -1.0)

    def series(self, x: Any, coefficients: Sequence[float]) -> Any:
        total = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            total = self.native("fmuladd", total, x, coefficient)
        return total

    def less(self, x: Any, k: Any, parts: Sequence[float]) -> Any:
        """x − k·Σ parts."""
        for part in parts:
            x = self.native("fmuladd", k, -part, x)
        return x

    def choose(self, a: Any, relation: str, b: Any, then: Any, otherwise: Any) -> Any:
        holds = self.builder.fcmp_ordered(relation, a, _vector(b))
        return self.builder.select(holds, _vector(then), _vector(otherwise))

    def native(self, name: str, *args: Any) -> Any:
        return call(self.builder, f"llvm.{name}.v{WIDTH}f64", VECTOR, *map(_vector, args))

    def plus(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, _vector(b))

    def times(self, a: Any, b: Any) -> Any:
        return self.builder.fmul(a, _vector(b))

    def bits(self, x: Any) -> Any:
        return self.builder.bitcast(_vector(x), _BITS)


def _vector(value: Any) -> Any:
    return VECTOR(value) if isinstance(value, float) else value
