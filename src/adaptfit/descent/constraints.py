"""Equalities h(x) = 0 and inequalities g(x) ≥ 0, from formulas or functions, as one vector."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adaptfit.core.checks import Array, as_numbers
from adaptfit.descent.differences import differences
from adaptfit.descent.objective import (
    VectorFunction,
    as_vector_function,
    call_defined,
    is_traceable,
)
from adaptfit.descent.symbolic import Graph, agrees, graph_of, real_expression, trace_function
from adaptfit.models.formula import parse
from adaptfit.models.graph import Node

_RELATION = re.compile(r"`[^`]*`|[(\[]|[)\]]|(?P<sign>[<>=!]=|=[<>]|[<>=≤≥])")


def split_relation(text: str) -> tuple[list[str], list[str]]:
    """The sides of "a <= b <= c" or "a = b", and "<", ">" or "=" for each sign between them."""
    sides, signs, depth, begin = [], [], 0, 0
    for match in _RELATION.finditer(text):
        depth += (match[0] in "([") - (match[0] in ")]")
        if (sign := match["sign"]) and not depth:
            if sign == "!=":
                raise ValueError(f"the constraint {text!r} uses !=; write =, <= or >=")
            sides.append(text[begin : match.start()].strip())
            signs.append("<" if set(sign) & set("<≤") else ">" if set(sign) & set(">≥") else "=")
            begin = match.end()
    return [*sides, text[begin:].strip()], signs


def sort_relations(texts: Iterable[str]) -> tuple[list[str], list[str]]:
    """Written constraints as `eq` and `ineq`."""
    eq: list[str] = []
    ineq: list[str] = []
    for text in texts:
        signs = split_relation(text)[1]
        if not signs:
            raise ValueError(f"the constraint {text!r} needs =, <= or >=")
        (eq if "=" in signs else ineq).append(text)
    return eq, ineq


def constraint_names(*groups: Any) -> list[str]:
    """The variables that the formulas among `eq` and `ineq` use."""
    texts = [item for group in groups for item in as_list(group) if isinstance(item, str)]
    sides = [side for text in texts for side in split_relation(text)[0]]
    return list(dict.fromkeys(name for side in sides for name in parse(side).names))


def as_list(group: Any) -> list[Any]:
    if group is None:
        return []
    return list(group) if isinstance(group, list | tuple) else [group]


@dataclass
class _Part:
    """Rows of the vector. With a `function`, the `graph` is its trace."""

    function: VectorFunction | None
    graph: Graph | None
    labels: list[str]

    def values(self, x: Array) -> Array:
        if self.function is None:
            assert self.graph
            return self.graph.values(x)
        values = np.ravel(as_numbers("a constraint", call_defined(self.function, x)))
        if self.labels and len(values) != len(self.labels):
            if np.isnan(values).all():
                return np.full(len(self.labels), np.nan)
            raise ValueError(f"{self.labels[0]} must return the same number of values each time")
        return values.astype(float)

    def jacobian(self, x: Array, values: Array, widths: Array, box: Array) -> Array:
        if self.function and self.graph and not agrees(self.graph, x, values):
            self.graph = None
        if self.graph and np.isfinite(rows := self.graph.derivative.values(x)).all():
            return rows.reshape(-1, len(x))
        return differences(self.values, x, values, widths, box, True)


class Constraints:
    """The equalities come first. A function may return one value or several."""

    def __init__(
        self, eq: Any, ineq: Any, names: Sequence[str], x: Array, trace: bool = True
    ) -> None:
        equalities = _parts("eq", as_list(eq), names, x, trace)
        self._parts = equalities + _parts("ineq", as_list(ineq), names, x, trace)
        self.labels = [label for part in self._parts for label in part.labels]
        self.equal = np.arange(len(self.labels)) < sum(len(part.labels) for part in equalities)
        self._ends = list(itertools.accumulate(len(part.labels) for part in self._parts))

    @property
    def exact(self) -> bool:
        return all(part.graph for part in self._parts)

    def values(self, x: Array) -> Array:
        return np.concatenate([part.values(x) for part in self._parts] or [np.empty(0)])

    def jacobian(self, x: Array, values: Array, widths: Array, box: Array) -> Array:
        rows = [
            part.jacobian(x, values[end - len(part.labels) : end], widths, box)
            for part, end in zip(self._parts, self._ends, strict=True)
        ]
        return np.concatenate(rows or [np.empty((0, len(x)))])

    def shortfalls(self, values: Array) -> Array:
        """Each value where its constraint is broken, and zero where it holds."""
        return np.where(self.equal, values, np.minimum(values, 0))


def _parts(kind: str, items: list[Any], names: Sequence[str], x: Array, trace: bool) -> list[_Part]:
    parts = []
    numbered = enumerate(items)
    for written, group in itertools.groupby(numbered, lambda item: isinstance(item[1], str)):
        if written:
            rows = [row for _, text in group for row in _formula_rows(kind, text, names)]
            graph = graph_of(tuple(node for _, node in rows), tuple(names))
            parts.append(_Part(None, graph, [label for label, _ in rows]))
        else:
            parts += [_function_part(f"{kind}[{i}]", f, names, x, trace) for i, f in group]
    return [part for part in parts if part.labels]


def _function_part(label: str, given: Any, names: Sequence[str], x: Array, trace: bool) -> _Part:
    if not callable(given):
        hint = '; of a SciPy constraint, give its "fun"' if isinstance(given, dict) else ""
        kind = type(given).__name__
        raise ValueError(f"{label} must be a function or a formula, not a {kind}{hint}")
    function = as_vector_function(given, names)
    answer = np.asarray(call_defined(function, x))
    if answer.dtype.kind not in "iuf":
        raise ValueError(
            f"{label} must return real numbers, not {answer.dtype}: for a >= b, return a - b"
        )
    values = answer.ravel().astype(float)
    graph = trace_function(function, x, values) if trace and is_traceable(function) else None
    labels = [label] if len(values) == 1 else [f"{label}[{row}]" for row in range(len(values))]
    return _Part(function, graph, labels)


def _formula_rows(kind: str, text: str, names: Sequence[str]) -> list[tuple[str, Node]]:
    if unknown := [name for name in constraint_names(text) if name not in names]:
        known = f"the variables are {', '.join(names)}" if names else "give start by name"
        raise ValueError(f"the constraint {text!r} uses {', '.join(unknown)}, but {known}")
    sides, signs = split_relation(text)
    if not signs:
        sides, signs = [text, "0"], ["=" if kind == "eq" else ">"]
    if any((sign == "=") != (kind == "eq") for sign in signs):
        raise ValueError(f"{text!r} does not belong in {kind}: eq takes =, and ineq <= or >=")
    rows = []
    for (left, right), sign in zip(itertools.pairwise(sides), signs, strict=True):
        a, b = real_expression(left), real_expression(right)
        rows.append((f"{left} {sign.strip('=')}= {right}", b - a if sign == "<" else a - b))
    return rows
