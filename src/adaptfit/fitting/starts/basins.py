"""The search for the best basin: draw candidates, and descend from the most promising.

After the first round only some parameters are drawn anew, such as those of one peak, and the others
stay as they are in a good solution. So the work grows with the number of terms, not as its power.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.solving import Outcome, solve
from adaptfit.fitting.starts.projection import named
from adaptfit.fitting.starts.sampler import Sampler, residual_at
from adaptfit.fitting.starts.scales import is_alias
from adaptfit.fitting.starts.structure import structures_of
from adaptfit.fitting.workspace import Status
from adaptfit.models.graph import evaluate

_DRAWS, _DESCENTS = 128, 8
# All descents take the first number of iterations, the better half the second, the leader the last.
_HEATS = 12, 40, 400
# A function that must be called in Python is a hundred times slower.
_SHORT_HEATS = 6, 15, 50
_TOLERANCE = 1e-3
_KEPT = 24
# Candidates times rows in one array.
_MAX_VALUES = 2**21
# Rows times parameters times rounds: a few seconds.
_MAX_WORK = 5e6


class Basin(NamedTuple):
    cost: float
    point: Array
    isolated: bool  # a verified optimum, with every parameter determined
    aliased: bool


class Search:
    """Searches `problem`, which may be a condensed form of `whole`. `basins` is best first."""

    def __init__(self, problem: Problem, whole: Problem, rng: np.random.Generator) -> None:
        self.problem, self.whole, self.rng = problem, whole, rng
        self.basins: list[Basin] = []
        free = list(itertools.compress(problem.names, problem.low < problem.high))
        structures = structures_of(problem.expression, free, list(problem.columns))
        self._samplers = [Sampler(problem, whole, each, rng) for each in structures]
        self._samplers = self._samplers or [Sampler(problem, whole, None, rng)]
        self.sampler = self._samplers[0]
        self.structure, self.nonlinear = self.sampler.structure, self.sampler.nonlinear
        self._neighbours = whole.subset(slice(200))
        phases = self.structure.phases if self.structure else ()
        self._telling = [problem.names.index(name) for name in free if name not in phases]
        # Below this cost, the fit is exact to rounding.
        self.floor = 1e-24 * float(np.sum((problem.y * problem.weights) ** 2))

    @property
    def lowest(self) -> float:
        return self.basins[0].cost if self.basins else np.inf

    def run(self, thorough: bool = True) -> None:
        """Go on until several passes over the parameters have brought nothing better."""
        count, blocks = len(self.nonlinear), self.sampler.blocks()
        for _ in range(4 if count else 1):
            self._attempt(self.nonlinear)
        patience = 2 if count == 1 else 2 + count + 2 * len(blocks)
        utmost = max(3 * patience, min(patience**2 * 3, 120)) if thorough else patience
        rounds = int(_MAX_WORK / (max(len(self.problem.y), 200) * len(self.problem.names)))
        if not self.structure:
            rounds = min(rounds // 20, 80)
        idle = 0
        for names in itertools.islice(self._moves(blocks), max(rounds, 3 * len(blocks))):
            before = self.lowest
            if idle >= patience and (idle >= utmost or self._looks_right()):
                return
            self._attempt(names)
            idle = 0 if self.lowest < before * (1 - 1e-4) - self.floor else idle + 1

    def _attempt(self, names: Sequence[str]) -> None:
        if len(names) == len(self.nonlinear) or not self.basins:
            sampler, names, parent = self.sampler, self.nonlinear, None
        else:
            sampler = max(self._samplers, key=lambda each: len(set(names) & set(each.linear)))
            parent = self._parent()
        descents = _DESCENTS if self.problem.expression else _DESCENTS // 2
        draws = min(_DRAWS, max(16, _MAX_VALUES // len(self.problem.y)))
        self.descend(sampler.candidates(names, parent, draws, descents))

    def descend(self, starts: Iterable[Array]) -> None:
        heats = _HEATS if self.problem.expression else _SHORT_HEATS
        outcomes = _by_cost([solve(self.problem, start, heats[0], _TOLERANCE) for start in starts])
        for count, iterations in zip(((len(outcomes) + 1) // 2, 1), heats[1:], strict=True):
            for place, outcome in enumerate(outcomes[:count]):
                if not outcome.converged and (count > 1 or outcome.cost < 3 * self.lowest):
                    outcomes[place] = solve(self.problem, outcome.params, iterations, _TOLERANCE)
            outcomes = _by_cost(outcomes)
        found = [
            Basin(o.cost, o.params, o.status == Status.CONVERGED, self._aliased(o.params))
            for o in outcomes
        ]
        ranked = sorted(self.basins + found, key=self._rank)
        ranked = [basin for basin in ranked if not basin.aliased] or ranked
        if ranked:
            self.basins = list(itertools.compress(ranked, ~self._repeated(ranked)))[:_KEPT]

    def _rank(self, basin: Basin) -> tuple[float, bool, float]:
        """Of equal costs, as redundant parameters give, the tamest linear part wins."""
        sizes = np.abs(basin.point[self.sampler.projection.linear]) / np.abs(self.problem.y).max()
        wildness = np.abs(np.log(sizes[sizes > 0])).sum()
        return float(f"{basin.cost + self.floor:.6g}"), not basin.isolated, wildness

    def _repeated(self, ranked: list[Basin]) -> Array:
        """Which basins are an earlier one again, or further points of its level valley."""
        costs = np.array([basin.cost for basin in ranked])
        level = costs[:, None] <= costs * (1 + 1e-5) + self.floor
        isolated = np.array([basin.isolated for basin in ranked])
        # Sorted sizes are the same for solutions that differ in signs or in the order of terms.
        marks = np.sort(np.abs([basin.point[self._telling] for basin in ranked]), axis=1)
        gaps = np.nan_to_num(np.abs(marks[:, None] - marks) / marks).max(axis=2, initial=0)
        alike = (gaps <= 1e-3) | level & ((gaps <= 0.05) | ~isolated[:, None])
        return np.tril(alike, -1).any(axis=1)

    def _aliased(self, point: Array) -> bool:
        if not (self.structure and self.structure.waves):
            return False
        return any(map(is_alias, evaluate(self.structure.waves, named(self._neighbours, point))))

    def _moves(self, blocks: list[tuple[str, ...]]) -> Iterator[Sequence[str]]:
        rng, names = self.rng, self.nonlinear
        while names:
            yield from (blocks[index] for index in rng.permutation(len(blocks)))
            for _ in range(len(blocks) // 2 if len(blocks) > 2 else 0):
                first, second = rng.choice(len(blocks), 2, replace=False)
                yield list(dict.fromkeys(blocks[first] + blocks[second]))
            some = rng.permutation(len(names))[: rng.integers(1, min(len(names), 3) + 1)]
            yield [names[index] for index in some]
            yield names

    def _parent(self) -> Array:
        """Mostly the best solution, and at times one that is further down."""
        rank = 0 if self.rng.random() < 0.7 else int(len(self.basins) * self.rng.random() ** 2)
        return self.basins[rank].point

    def _looks_right(self) -> bool:
        """Whether the best residual is as rough as noise. Another basin may hold what is smooth."""
        if not self.basins:
            return False
        cost, point, *_ = self.basins[0]
        residual = residual_at(self.problem, point)
        alike = residual[1:] @ residual[:-1]
        return bool(cost <= self.floor or alike < cost * min(0.3, 1 / np.sqrt(len(residual))))


def rank_by_cost(outcome: Outcome) -> float:
    """Rounded, so that ties keep their order. A point whose slopes overflow is of no use."""
    usable = outcome.cost < np.inf and outcome.status != Status.UNDEFINED
    return float(f"{outcome.cost:.9g}") if usable else np.inf


def _by_cost(outcomes: list[Outcome]) -> list[Outcome]:
    return sorted((o for o in outcomes if rank_by_cost(o) < np.inf), key=rank_by_cost)
