"""Random values for nonlinear parameters, on the scales at which they shape the curve.

Each clue in the model names a part and a value that it should take at some row of the data.
Undoing the operations between that part and a parameter gives the parameter, in its own units.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.starts.scales import (
    Dice,
    Spectrum,
    at_rows,
    frequencies,
    interest_in,
    places,
    row_by_size,
    within,
)
from adaptfit.fitting.starts.structure import SUMS, WAVES, Clue, Structure, terms_of
from adaptfit.models.graph import OPERATIONS, Node, walk

_INVERSES: dict[str, Callable[[Array], Array]] = {
    "exp": lambda value: np.log(np.abs(value)),
    "expm1": np.log1p,
    "log": np.exp,
    "log1p": np.expm1,
    "sqrt": np.square,
    "fabs": np.abs,
    "tanh": np.arctanh,
    "atan": np.tan,
    "tan": np.arctan,
    "sin": np.arcsin,
    "cos": np.arccos,
    "sinh": np.arcsinh,
}
_PRODUCTS = ("mul", "div", "neg", "pow", "sqrt", "fabs")


class Drawing:
    """One batch of candidates for the `unknown` parameters, given `values` for everything else.

    Values are shaped (candidates or 1, rows or 1). `spectrum` gives the frequencies in the
    residual along a part of the model, and `blind` values for a parameter without a clue.
    """

    def __init__(
        self,
        structure: Structure,
        dice: Dice,
        values: Mapping[str, Any],
        unknown: Collection[str],
        bounds: Mapping[str, tuple[float, float]],
        y: Array,
        residual: Array,
        spectrum: Callable[[Callable[[Mapping[str, Array]], Array]], Spectrum],
        blind: Callable[[], Array],
    ) -> None:
        self.structure, self.dice, self.bounds = structure, dice, bounds
        self.values, self.unknown = dict(values), set(unknown)
        self.y, self.spectrum, self.blind = y, spectrum, blind
        self._interest = interest_in(residual)
        self._anchors: list[Array] = []
        self._placed: Counter[Node] = Counter()
        self._known: dict[Node, Array] = {}

    def draw(self) -> dict[str, Array]:
        """Follow clues with one unknown first, and the vaguer ones only when those run out."""
        structure = self.structure
        wanted = [name for name in structure.nonlinear if name in self.unknown]
        clues = [clue for clue in structure.clues if self._open(clue.node)]
        on_data = [clue for clue in clues if clue.node in structure.varying]
        # Nothing says which of several vague clues is the best, so batches differ in that.
        early = clues if self.dice.rng.random() < 0.5 else []
        while self.unknown:
            followed = (
                any(self._follow(clue, 1) for clue in on_data)
                or any(self._follow(clue, 1) for clue in early)
                or self._match_level()
                or any(self._follow(clue, math.inf) for clue in on_data)
                or any(self._follow(clue, math.inf) for clue in clues)
            )
            if not followed:
                self._assign(next(name for name in wanted if name in self.unknown), self.blind())
        return {name: self.values[name][:, 0] for name in wanted}

    def _open(self, node: Node) -> frozenset[str]:
        return self.structure.uses[node] & self.unknown

    def _follow(self, clue: Clue, most_unknowns: float) -> bool:
        """Draw one parameter from the clue, if it can give one."""
        if not self._open(clue.node):
            return False
        if clue.kind == "unit":
            ready = len(self._open(clue.node)) <= most_unknowns
            return ready and self._aim(clue.node, self.dice.factor(0.15), self._any_rows())
        terms = terms_of(clue.node)
        closed = [(sign, term) for sign, term in terms if not self._open(term)]
        for sign, term in terms:
            if not 0 < len(self._open(term)) <= most_unknowns:
                continue
            if clue.kind == "sum":
                if closed and self._balance(sign, term, closed):
                    return True
            elif term in self.structure.varying:
                if self._wave(term) if clue.kind == "wave" else self._bend(term, clue.kind):
                    return True
            elif clue.kind == "wave":
                return self._aim(term, self.dice.uniform(-np.pi, np.pi), self._any_rows())
        return False

    def _any_rows(self) -> Array:
        return self.dice.pick(np.arange(len(self.y)))

    def _anchor(self, along: Node) -> Array:
        """Rows where the misfit is large. The k-th places along x and along y share them."""
        turn = self._placed[along]
        self._placed[along] += 1
        if turn == len(self._anchors):
            self._anchors.append(self.dice.pick(np.arange(len(self.y)), self._interest))
        return self._anchors[turn]

    def _balance(self, sign: int, term: Node, closed: list[tuple[int, Node]]) -> bool:
        """Make a term cancel the known ones inside or just outside the data, or match in size."""
        dice, profile = self.dice, self._profile(term)
        cancelling = -sign * sum(other * self._value(node) for other, node in closed) / profile
        opposed = any(other != sign for other, _ in closed)
        rows = self._anchor(closed[0][1])
        inside, beyond = places(dice, cancelling, rows)
        if cancelling.shape[1] == 1:
            # 1 - f, with f a fraction; or a term whose variation is not yet known.
            inside = inside * (dice.uniform() if term not in self.structure.varying else 1)
            beyond = inside * dice.factor(1)
            by_size = rows
        else:
            by_size = row_by_size(dice, np.abs(cancelling), 0.25, 0.25)
        sized = dice.chance(0.1 if opposed else 0.75)
        rows = np.where(sized, by_size, rows)
        place = np.where(dice.chance(0.85 if opposed else 0.6), inside, beyond)
        gain = np.where(sized, at_rows(cancelling, rows) * dice.factor(0.4), place)
        return self._aim(term, gain * at_rows(profile, rows), rows, either_sign=sized)

    def _bend(self, term: Node, kind: str) -> bool:
        """Make an argument change by about 1 between its row nearest zero and another."""
        dice, profile = self.dice, self._profile(term)
        if profile.shape[1] == 1:
            return self._aim(term, dice.factor(0.3), self._any_rows(), either_sign=True)
        sizes = np.where(np.isfinite(profile), np.abs(profile), np.nan)
        nearest = np.nan_to_num(sizes, nan=np.inf).argmin(axis=1)
        changes = np.abs(profile - at_rows(profile, nearest)[:, None])
        change = at_rows(changes, row_by_size(dice, changes, 0.45, 0.1))
        rows = np.broadcast_to(np.nan_to_num(sizes).argmax(axis=1), dice.count)
        target = at_rows(profile, rows) / change * dice.factor(0.4)
        # An exponent has no units, and is most often near 1.
        usual = dice.factor(0.25) * dice.signs(0.15) if kind == "power" else None
        return self._aim(term, target, rows, either_sign=True, usual=usual)

    def _wave(self, term: Node) -> bool:
        dice, profile = self.dice, self._profile(term)
        finite = np.where(np.isfinite(profile), profile, 0)
        span = np.ptp(finite[0])
        if not span:
            return self._bend(term, "bend")
        rows = np.broadcast_to(np.abs(finite).argmax(axis=1), dice.count)
        if any(node.op in WAVES for node in walk([term])):  # the depth of a modulation
            return self._aim(term, dice.factor(0.3), rows, either_sign=True)
        rates = frequencies(dice, *self.spectrum(lambda columns: self._along(term, columns)), span)
        return self._aim(term, rates * at_rows(profile, rows), rows, either_sign=True)

    def _along(self, term: Node, columns: Mapping[str, Array]) -> Array:
        """The first candidate's profile over other rows."""
        first = {name: np.atleast_2d(value)[:1] for name, value in self.values.items()}
        saved = self.values, self._known
        self.values, self._known = first | dict(columns), {}
        profile = self._profile(term)[0]
        self.values, self._known = saved
        return profile

    def _match_level(self) -> bool:
        """Make a term that no linear parameter scales as large as the data."""
        for sign, term in terms_of(self.structure.level):
            if self._open(term):
                rows = self._any_rows()
                usual = self.y[rows] * self.dice.factor(0.1)
                level = np.where(
                    self.dice.chance(0.8), usual, np.ptp(self.y) * self.dice.signs(0.5)
                )
                if self._aim(term, sign * level, rows):
                    return True
        return False

    def _aim(
        self,
        node: Node,
        target: Array,
        rows: Array,
        either_sign: Array | bool = False,
        usual: Array | None = None,
    ) -> bool:
        """Set the unknown nearest to `node` so that the node equals `target` at `rows`."""
        route = self._route(node)
        if route is None:
            return False
        name = route[-1].value
        value, mirrored = self._undo(route, np.stack([target, -target]), rows)
        # Most parameters are written so as to be positive.
        prefer_mirrored = ((mirrored > 0) & ~(value > 0)) | (
            (mirrored > 0) == (value > 0)
        ) & self.dice.chance(0.5)
        flip = either_sign & ((prefer_mirrored != self.dice.chance(0.25)) | np.isnan(value))
        value = np.where(flip & np.isfinite(mirrored), mirrored, value)
        if usual is not None:
            value = np.where(self.dice.chance(0.5), usual, value)
        self._assign(name, np.where(self.dice.chance(0.04), self.blind(), value))
        return True

    def _assign(self, name: str, values: Array) -> None:
        self.values[name] = within(self.dice, values, *self.bounds[name])[:, None]
        self.unknown.remove(name)

    def _route(self, node: Node) -> list[Node] | None:
        """The way down to an unknown that passes the fewest sums and functions."""
        if node.op == "symbol":
            return [node]
        if node.op in SUMS:
            parts = [term for _, term in terms_of(node)]
            parts.sort(key=lambda term: term not in self.structure.varying)
        elif node.op == "where":
            parts = list(node.args[1:])
        else:
            parts = list(node.args) if node.op in _PRODUCTS or node.op in _INVERSES else []
        if node.op not in SUMS and self.dice.rng.random() < 0.4:
            parts.reverse()
        routes = [self._route(part) for part in parts if self._open(part)]
        best = min(filter(None, routes), key=_detours, default=None)
        return best and [node, *best]

    def _undo(self, route: list[Node], target: Array, rows: Array) -> Array:
        for node, part in itertools.pairwise(route):
            if node.op in SUMS:
                terms = terms_of(node)
                rest = sum(s * at_rows(self._value(t), rows) for s, t in terms if not self._open(t))
                target = (target - rest) * next(sign for sign, term in terms if term is part)
            elif node.op in _INVERSES:
                target = _INVERSES[node.op](target)
            elif node.op != "where":
                first = node.args[0] is part
                other = at_rows(self._profile(node.args[first]), rows)
                target = _undo_binary(node, first, target, other)
        return target

    def _value(self, node: Node) -> Array:
        if node not in self._known:
            if node.op in SUMS:
                value = sum(sign * self._value(term) for sign, term in terms_of(node))
            elif node.args:
                value = OPERATIONS[node.op](*map(self._value, node.args))
            else:
                value = self.values[node.value] if node.op == "symbol" else node.value
            self._known[node] = np.atleast_2d(value)
        return self._known[node]

    def _profile(self, node: Node) -> Array:
        """How a part varies over the rows, up to a factor that its unknowns will supply."""
        if not self._open(node):
            return self._value(node)
        if node in self.structure.varying and node.op in SUMS:
            terms = terms_of(node)
            # The unknown terms will be made as large as the known ones.
            chosen = [(sign, term) for sign, term in terms if not self._open(term)]
            chosen = chosen or [max(terms, key=lambda pair: pair[1] in self.structure.varying)]
            return np.asarray(sum(sign * self._profile(term) for sign, term in chosen))
        if node in self.structure.varying and node.op in _PRODUCTS:
            return np.asarray(OPERATIONS[node.op](*map(self._profile, node.args)))
        return np.ones((1, 1))


def _detours(route: list[Node]) -> int:
    return sum(node.op not in _PRODUCTS for node in route)


def _undo_binary(node: Node, first: bool, target: Array, other: Array) -> Array:
    if node.op == "pow":
        return np.abs(target) ** (1 / other) * np.where(other % 2 == 1, np.sign(target), 1)
    if node.args[0] is node.args[1]:
        return np.sqrt(np.abs(target))
    if node.op == "mul":
        return target / other
    return target * other if first else other / target
