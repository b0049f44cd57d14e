"""What a model's form says about its parameters: which are linear, and which belong together."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from adaptfit.models.calculus import gradient, is_linear, linear_names
from adaptfit.models.graph import ZERO, Node, apply, dependents, substitute, symbol, symbols, walk

SUMS = ("add", "sub", "neg")
WAVES = ("sin", "cos", "tan")
_BENDS = ("exp", "expm1", "tanh", "sinh", "cosh", "erf", "erfc", "atan", "asinh", "floor")
_BOUNDED_DOMAIN = ("log", "log1p", "asin", "acos", "atanh", "acosh", "lgamma")
_COMPARISONS = ("lt", "le", "min", "max", "atan2")
# A traced loop can make a graph too deep, or too tangled, to read as a formula.
_MAX_DEPTH, _MAX_TREE_SIZE = 250, 50_000


class Clue(NamedTuple):
    """A place in the model that fixes the scale of the parameters under `node`.

    "bend" and "power": `node` is an argument, which changes by about 1 where the curve bends.
    "wave": the same for a sine, whose frequency shows in a spectrum.
    "unit": `node` is about 1 somewhere, as under a logarithm.
    "sum": terms are alike in size somewhere, or cancel there.
    """

    kind: str
    node: Node


def terms_of(node: Node) -> list[tuple[int, Node]]:
    """The terms of a sum, each with its sign."""
    terms, stack = [], [(1, node)]
    while stack:
        sign, part = stack.pop()
        if part.op not in SUMS:
            terms.append((sign, part))
            continue
        stack.append((sign if part.op == "add" else -sign, part.args[-1]))
        if part.op != "neg":
            stack.append((sign, part.args[0]))
    return terms


def structures_of(
    expression: Node | None, names: Sequence[str], columns: Sequence[str]
) -> list["Structure"]:
    """A reading for each choice of linear parameters, the largest first, or none at all.

    In level*(1 - a*f - b*g), either level is linear or both a and b are.
    """
    if expression is None or not _is_readable(expression):
        return []
    alone = [name for name in names if is_linear(expression, [name])]
    choices = [linear_names(expression, alone)]
    if left_out := [name for name in alone if name not in choices[0]]:
        choices.append(linear_names(expression, left_out + choices[0]))
    choices.sort(key=len, reverse=True)
    return [Structure(expression, names, columns, linear) for linear in choices]


def _is_readable(expression: Node) -> bool:
    measures: dict[Node, tuple[int, int]] = {}
    for node in walk([expression]):
        depth = max((measures[arg][0] for arg in node.args), default=0) + (node.op not in SUMS)
        measures[node] = depth, 1 + sum(measures[arg][1] for arg in node.args)
        if depth > _MAX_DEPTH or measures[node][1] > _MAX_TREE_SIZE:
            return False
    return True


class Structure:
    """A model over `columns`, with its free parameters `names` split into linear and others."""

    def __init__(
        self, expression: Node, names: Sequence[str], columns: Sequence[str], linear: list[str]
    ) -> None:
        self.linear = linear
        self.nonlinear = [name for name in names if name not in self.linear]
        # The model is offset + Σ linear·basis.
        self.offset = substitute(expression, {symbol(name): ZERO for name in self.linear})
        self.basis = [_unguarded(column) for column in gradient(expression, self.linear)]
        shaped = (not set(symbols(column)).isdisjoint(self.nonlinear) for column in self.basis)
        self.amplitudes = list(itertools.compress(linear, shaped))
        self.slopes = gradient(expression, self.nonlinear)

        self.form, self._powers = _with_powers_as_exponentials(expression)
        self.level = substitute(self.form, {symbol(name): ZERO for name in self.linear})
        order = walk([self.form, self.level])
        differences = [a - b for a, b in (n.args for n in order if n.op in _COMPARISONS)]
        order = walk([self.form, self.level, *differences])
        self.varying = dependents(order, columns)
        self.uses: dict[Node, frozenset[str]] = {}
        for node in order:
            own = [node.value] if node.op == "symbol" and node.value in names else []
            self.uses[node] = frozenset(own).union(*(self.uses[arg] for arg in node.args))
        self._sums = self._outermost_sums(order)
        self.clues = self._find_clues(order)
        self.blocks = self._find_blocks()
        jumps = [self.uses[node] for node in order if node.op in ("lt", "le")]
        self.thresholds = [name for name in self.nonlinear if any(name in uses for uses in jumps)]
        self.waves = [clue.node for clue in self.clues if clue.kind == "wave"]
        self.phases = self._find_phases()
        self.landmarks = self._find_landmarks()

    def _outermost_sums(self, order: Sequence[Node]) -> list[Node]:
        found = [arg for node in order if node.op not in SUMS for arg in node.args]
        return [node for node in dict.fromkeys([*found, self.form]) if len(terms_of(node)) > 1]

    def _find_clues(self, order: Sequence[Node]) -> list[Clue]:
        """Inner clues come first."""
        clues = []
        for node in order:
            if node.op in _COMPARISONS:
                clues.append(Clue("sum", node.args[0] - node.args[1]))
            # A constant in an exponent is a factor, and one in a sine is a phase.
            if node.op not in (*SUMS, *WAVES, "exp"):
                clues += [Clue("sum", arg) for arg in node.args if arg in self._sums]
            if node.args and (argument := node.args[0]) in self.varying:
                if node.op in WAVES:
                    clues.append(Clue("wave", argument))
                elif node.op in _BENDS:
                    clues.append(Clue("power" if argument in self._powers else "bend", argument))
                elif node.op in _BOUNDED_DOMAIN:
                    clues.append(Clue("unit", argument))
        return [
            clue
            for clue in dict.fromkeys(clues)
            if self.uses[clue.node] and self.uses[clue.node].isdisjoint(self.linear)
        ]

    def _find_blocks(self) -> list[tuple[str, ...]]:
        """The nonlinear parameters that belong to one term of a sum, and to no other."""
        blocks = []
        for node in reversed(self._sums):
            terms = [self.uses[term] for _, term in terms_of(node)]
            counts = Counter(name for names in terms for name in names)
            for names in terms:
                blocks.append(tuple(n for n in self.nonlinear if n in names and counts[n] == 1))
        blocks = sorted(dict.fromkeys(blocks), key=len, reverse=True)
        whole = len(self.nonlinear)
        largest: list[tuple[str, ...]] = []
        for block in blocks:
            inner = any(set(block) <= set(other) for other in largest)
            if block and len(block) < whole and (len(block) > 1 or not inner):
                largest.append(block)
        return largest

    def _find_phases(self) -> dict[str, Node]:
        """Parameters that only shift a sine, with the shift for a change of 1."""
        phases = {}
        for argument in self.waves:
            names = [name for name in self.nonlinear if name in self.uses[argument]]
            for name, slope in zip(names, gradient(argument, names), strict=True):
                used = [symbol(other) for other in symbols(slope)]
                if self.varying.isdisjoint(used) and symbol(name) not in used:
                    phases[name] = slope
        return phases

    def _find_landmarks(self) -> set[str]:
        """Positions and frequencies, by which people put terms in order."""
        sums = (node for node in self._sums if node in self.varying)
        bare = {term.value for node in sums for _, term in terms_of(node) if term.op == "symbol"}
        found = bare.union(*(self.uses[wave] for wave in self.waves))
        return found.intersection(self.nonlinear).difference(self.phases)

    def twins(self) -> list[list[tuple[str, ...]]]:
        """Groups of terms with one form, each term given as its own parameters."""
        groups: dict[tuple[int, Node], list[tuple[str, ...]]] = {}
        for place, node in enumerate(self._sums):
            terms = [term for _, term in terms_of(node)]
            counts = Counter(name for term in terms for name in self.uses[term])
            for term in terms:
                own = tuple(name for name in symbols(term) if counts[name] == 1)
                blanks = {symbol(name): symbol(f"#{index}") for index, name in enumerate(own)}
                if own and term in self.varying:
                    groups.setdefault((place, substitute(term, blanks)), []).append(own)
        return [group for group in groups.values() if len(group) > 1]


def _unguarded(root: Node) -> Node:
    """A derivative that is NaN wherever the model is."""
    while guards := {node: node.args[0] for node in walk([root]) if node.op == "guard"}:
        root = substitute(root, guards)
    return root


def _with_powers_as_exponentials(root: Node) -> tuple[Node, set[Node]]:
    """Write bᵉ as exp(e·log b) unless e is a number. Also returns each e·log b with b no number."""
    new: dict[Node, Node] = {}
    powers = set()
    for node in walk([root]):
        args = [new[arg] for arg in node.args]
        if node.op == "pow" and args[1].op != "constant":
            new[node] = apply("exp", args[1] * apply("log", args[0]))
            if args[0].op != "constant":
                powers.add(new[node].args[0])
        else:
            new[node] = apply(node.op, *args) if args else node
    return new[root], powers
