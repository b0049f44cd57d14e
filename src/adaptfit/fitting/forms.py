"""One form for equal solutions, so that a map of many fits does not jump between them.

A width may change sign, a phase may turn, and two peaks may change places, and the curve stays
the same. Such changes are found once for a model, and then made for all fits at once.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import GraphModel
from adaptfit.fitting.starts.structure import structures_of
from adaptfit.models.graph import Node, evaluate, symbols, walk

# With these a model can look symmetric wherever it is probed, and not be.
_PIECES = frozenset({"min", "max", "where", "lt", "le", "eq", "floor"})
_MAX_TRIES = 40


class Forms:
    """Parameters are known by their place. Arrays have a row for each and a column for each fit."""

    def __init__(self, model: GraphModel, columns: Sequence[str]) -> None:
        self.model, self.columns = model, columns
        self.partners: dict[int, list[int]] = {}  # whose signs may change with a parameter's
        self._flips: dict[int, list[int]] = {}
        self.turns: list[tuple[int, Node, list[int]]] = []  # a phase, its slope, what half flips
        self.twins: list[Array] = []  # shaped (terms, parameters), with the one to sort by first
        pieced = any(node.op in _PIECES for node in walk([model.expression]))
        if pieced or not (found := structures_of(model.expression, model.names, columns)):
            return
        structure, place = found[0], model.names.index
        signed = [place(name) for name in structure.nonlinear if name not in structure.phases]
        uses = dict(zip(structure.linear, map(symbols, structure.basis), strict=True))
        for j in signed:
            name = model.names[j]
            blocks = (block for block in structure.blocks if name in block)
            near = [*max(blocks, key=len, default=structure.nonlinear)]
            near += [amplitude for amplitude, used in uses.items() if name in used]
            self.partners[j] = [place(other) for other in near if other != name]
        for name, slope in structure.phases.items():
            if self._turns_freely(place(name), slope, 2, []):
                signs = ([place(amplitude)] for amplitude in structure.amplitudes)
                half = (sign for sign in signs if self._turns_freely(place(name), slope, 1, sign))
                self.turns.append((place(name), slope, next(half, [])))
        for group in structure.twins():
            ranks = [(n not in structure.landmarks, place(n) not in signed) for n in group[0]]
            terms = np.array([list(map(place, term)) for term in group])
            terms = terms[:, sorted(range(len(ranks)), key=ranks.__getitem__)]
            other = self._probes()
            other[terms] = other[np.roll(terms, 1, axis=0)]
            self.twins += [terms] * self._is_same(other)

    def _probes(self) -> Array:
        return np.random.default_rng(0).uniform(0.5, 2, (len(self.model.names), 16))

    def _is_same(self, other: Array) -> bool:
        rows = np.random.default_rng(1).normal(1, 2, (len(self.columns), 32, 1))
        columns = dict(zip(self.columns, rows, strict=True))
        before, after = (self.model.values(params, columns) for params in (self._probes(), other))
        return bool(np.isfinite(before).any()) and np.allclose(before, after, 1e-9, 0, True)

    def _flip_of(self, j: int) -> list[int]:
        """The fewest signs that change together with that of `j`, if any do."""
        if j not in self._flips:
            sets = (c for size in range(3) for c in itertools.combinations(self.partners[j], size))
            flips = ([j, *others] for others in itertools.islice(sets, _MAX_TRIES))
            self._flips[j] = next(filter(self._flips_freely, flips), [])
        return self._flips[j]

    def _flips_freely(self, places: list[int]) -> bool:
        other = self._probes()
        other[places] *= -1
        return self._is_same(other)

    def _turns_freely(self, phase: int, slope: Node, halves: int, signs: list[int]) -> bool:
        other = self._probes()
        other[phase] += halves * self._half_turn(slope, other)
        other[signs] *= -1
        return self._is_same(other)

    def _half_turn(self, slope: Node, params: Array) -> Array:
        return np.pi / np.abs(
            evaluate([slope], dict(zip(self.model.names, params, strict=True)))[0]
        )

    def fix_signs(self, params: Array, given: Array, low: Array, high: Array) -> None:
        """Give widths and frequencies the sign of their start, or else make them positive."""
        for j in self.partners:
            unusual = (params[j] < 0) != (given[j] < 0)
            if unusual.any() and (places := self._flip_of(j)):
                other = params.copy()
                other[places] *= np.where(unusual, -1, 1)
                _take_if_allowed(params, other, low, high)

    def fix_phases(self, params: Array, given: Array, low: Array, high: Array) -> None:
        """Do the same for amplitudes, and turn phases to their start, mid-bounds or zero."""
        for phase, slope, signs in self.turns:
            other, half = params.copy(), self._half_turn(slope, params)
            for j in signs:
                wrong = params[j] * np.nan_to_num(given[j], nan=1) < 0
                other[j], other[phase] = (
                    np.where(wrong, -1, 1) * other[j],
                    other[phase] + wrong * half,
                )
            middle = np.nan_to_num((low[phase] + high[phase]) / 2, posinf=0, neginf=0)
            centre = np.where(np.isnan(given[phase]), middle, given[phase])
            other[phase] -= 2 * half * np.rint((other[phase] - centre) / (2 * half))
            _take_if_allowed(params, other, low, high)

    def fix_order(
        self, params: Array, errors: Array, given: Array, low: Array, high: Array
    ) -> None:
        """Sort terms of one form by position or rate: as their starts are, or else rising."""
        for terms in self.twins:
            slots = given[terms[:, 0]].argsort(axis=0, kind="stable").argsort(axis=0)
            order = np.take_along_axis(params[terms[:, 0]].argsort(axis=0), slots, axis=0)[:, None]
            other = params.copy()
            other[terms] = np.take_along_axis(params[terms], order, axis=0)
            taken = _take_if_allowed(params, other, low, high)
            moved = np.take_along_axis(errors[terms], order, axis=0)
            errors[terms] = np.where(taken, moved, errors[terms])


forms_of = functools.lru_cache(maxsize=64)(Forms)


def _take_if_allowed(params: Array, other: Array, low: Array, high: Array) -> Array:
    allowed = np.asarray(((low <= other) & (other <= high)).all(axis=0))
    np.copyto(params, other, where=allowed)
    return allowed
