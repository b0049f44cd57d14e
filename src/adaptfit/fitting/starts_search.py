"""The search for the best basin: draw candidates, solve their linear part, descend from the best.

After the first round only some parameters are drawn anew, such as those of one peak, and the others
stay as they are in a good solution. So the work grows with the number of terms, not as its power.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.solving import solve
from adaptfit.fitting.starts_draws import Drawing
from adaptfit.fitting.starts_projection import Projection, linear_by_probing, named
from adaptfit.fitting.starts_scales import Dice, blind_values, is_alias, spectrum_peaks, within
from adaptfit.fitting.starts_structure import Structure
from adaptfit.models.graph import evaluate

_DRAWS, _DESCENTS, _ITERATIONS = 128, 8, 40
_TOLERANCE = 1e-3
_KEPT = 24
# Rows times parameters times rounds: a few seconds.
_MAX_WORK = 6e6


class Basin(NamedTuple):
    cost: float
    point: Array
    aliased: bool


class Search:
    """Searches `problem`, which may be a condensed form of `whole`. `basins` is best first."""

    def __init__(
        self,
        problem: Problem,
        whole: Problem,
        structure: Structure | None,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.whole, self.structure, self.rng = problem, whole, structure, rng
        self.basins: list[Basin] = []
        self._place = {name: place for place, name in enumerate(problem.names)}
        self._origin = np.ones(len(problem.names)).clip(problem.low, problem.high)
        self._neighbours = whole.subset(slice(200))
        self._spectra: dict[tuple[bytes, bytes], tuple[Array, Array, float]] = {}
        free = [place for place in self._place.values() if problem.low[place] < problem.high[place]]
        if structure:
            linear = np.array([self._place[name] for name in structure.linear], int)
        else:
            linear = linear_by_probing(problem, free, self._probes(free))
        self.nonlinear = [problem.names[place] for place in free if place not in linear]
        self.projection = Projection(problem, structure, linear)
        phases = structure.phases if structure else ()
        self.telling = [place for place in free if problem.names[place] not in phases]
        # Below this cost, the fit is exact to rounding.
        self.floor = 1e-24 * float(np.sum((problem.y * problem.weights) ** 2))

    @property
    def lowest(self) -> float:
        return self.basins[0].cost if self.basins else np.inf

    def run(self, thorough: bool = True) -> None:
        """Go on until several passes over the parameters have brought nothing better."""
        self.attempt(self.nonlinear, None, 4)
        count = len(self.nonlinear)
        blocks = self._blocks()
        patience = 0 if not count else 2 if count == 1 else 2 + count + 2 * len(blocks)
        rounds = int(_MAX_WORK / (max(len(self.problem.y), 200) * len(self.problem.names)))
        if not self.structure:
            rounds //= 10
        idle = 0
        for names in itertools.islice(self._moves(blocks), max(rounds, 3 * len(blocks))):
            best = self.lowest
            if idle >= patience * (5 if thorough and not self._looks_right() else 1):
                return
            whole = len(names) == count or not self.basins
            self.attempt(names if not whole else self.nonlinear, None if whole else self._parent())
            gained = self.lowest < best * (1 - 1e-4) - self.floor
            idle = 0 if gained else idle + 1

    def attempt(self, names: Sequence[str], parent: Array | None, effort: int = 1) -> None:
        """Draw `names` anew, with the other parameters as in `parent`, and descend."""
        starts = self.candidates(names, parent, effort * _DRAWS, effort * _DESCENTS)
        self.descend(starts)

    def candidates(
        self, names: Sequence[str], parent: Array | None, draws: int, wanted: int
    ) -> Array:
        """The most promising of many draws, with their linear parameters solved for."""
        points = self.draw(names, parent, draws if names else 1)
        spare = (
            self._slopes(names, parent) if parent is not None and self.rng.random() < 0.6 else []
        )
        points, costs = self.projection.complete(points, spare)
        ranked = costs.argsort(kind="stable")[: np.isfinite(costs).sum()]
        # The very best often share one basin, so ranks are taken ever further apart.
        spaced = np.arange(wanted) + np.geomspace(1, max(len(ranked) / 2, 1), wanted) - 1
        chosen = points[ranked[spaced[spaced < len(ranked)].astype(int)]]
        return self.projection.complete(chosen)[0] if spare and len(chosen) else chosen

    def descend(self, starts: Array) -> None:
        outcomes = [solve(self.problem, start, _ITERATIONS, _TOLERANCE) for start in starts]
        outcomes = sorted((o for o in outcomes if o.cost < np.inf), key=lambda o: o.cost)
        # A valley can be long, so whoever leads when the iterations run out goes on.
        if outcomes and not outcomes[0].converged and outcomes[0].cost < 3 * self.lowest:
            outcomes[0] = solve(self.problem, outcomes[0].params, 10 * _ITERATIONS, _TOLERANCE)
        found = [Basin(o.cost, o.params, self._aliased(o.params)) for o in outcomes]
        ranked = sorted(self.basins + found, key=lambda basin: basin.cost)
        ranked = [basin for basin in ranked if not basin.aliased] or ranked
        if ranked:
            marks = np.sort(np.abs([basin.point[self.telling] for basin in ranked]), axis=1)
            alike = (np.abs(marks[:, None] - marks) <= 0.02 * marks).all(axis=2)
            repeated = np.tril(alike, -1).any(axis=1)
            self.basins = list(itertools.compress(ranked, ~repeated))[:_KEPT]

    def _aliased(self, point: Array) -> bool:
        if not (self.structure and self.structure.waves):
            return False
        return any(map(is_alias, evaluate(self.structure.waves, named(self._neighbours, point))))

    def _blocks(self) -> list[tuple[str, ...]]:
        if self.structure:
            return self.structure.blocks
        # Parameters of one term usually stand together in a function's signature.
        return list(itertools.pairwise(self.nonlinear)) if len(self.nonlinear) > 2 else []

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
        cost, point, _ = self.basins[0]
        residual = self._residual(self.problem, point)
        alike = residual[1:] @ residual[:-1]
        return bool(cost <= self.floor or alike < cost * min(0.3, 1 / np.sqrt(len(residual))))

    def _residual(self, problem: Problem, point: Array | None) -> Array:
        curve = np.median(problem.y) if point is None else problem.predict(point)
        return np.nan_to_num((problem.y - curve) * problem.weights)

    def _slopes(self, moved: Sequence[str], point: Array) -> list[Array]:
        if not self.structure:
            return []
        pairs = zip(self.structure.nonlinear, self.structure.slopes, strict=True)
        slopes = [slope for name, slope in pairs if name not in moved]
        return [c for c in evaluate(slopes, named(self.problem, point)) if np.isfinite(c).all()]

    def draw(self, names: Sequence[str], parent: Array | None, count: int) -> Array:
        problem, dice = self.problem, Dice(self.rng, count)
        base = self._origin if parent is None else parent
        bounds = {name: (problem.low[j], problem.high[j]) for name, j in self._place.items()}

        def blind() -> Array:
            return blind_values(dice, list(problem.columns.values()), problem.y)

        if self.structure:
            drawn = Drawing(
                self.structure,
                dice,
                named(problem, base),
                names,
                bounds,
                problem.y,
                self._residual(problem, parent),
                lambda along: self._spectrum(along, parent),
                blind,
            ).draw()
        else:
            drawn = {name: within(dice, blind(), *bounds[name]) for name in names}
        points = np.tile(base, (count, 1))
        # Some go only part of the way: that parts two merged peaks, or moves the edge of a step.
        way = np.where(dice.chance(0.2 * (parent is not None)), dice.decades(-3, 0), 1)
        for name, values in drawn.items():
            old = base[self._place[name]]
            points[:, self._place[name]] = np.where(way < 1, old + way * (values - old), values)
        return points

    def _spectrum(
        self, along: Callable[[Mapping[str, Array]], Array], parent: Array | None
    ) -> tuple[Array, Array, float]:
        """Of the whole data, since a few rows cannot show thousands of cycles."""
        sample = along(self.problem.columns)
        shape = np.round((sample - sample[0]) / np.ptp(sample), 9), np.float32(np.ptp(sample))
        key = (
            b"".join(part.tobytes() for part in shape),
            b"" if parent is None else np.float32(parent).tobytes(),
        )
        if key not in self._spectra:
            residual = self._residual(self.whole, parent)
            self._spectra[key] = spectrum_peaks(along(self.whole.columns), residual)
        return self._spectra[key]

    def _probes(self, free: Sequence[int]) -> Array:
        """A few points at which the model is finite and has some shape."""
        names = [self.problem.names[place] for place in free]
        points = self.draw(names, None, _DRAWS)
        curves = np.array([self.problem.predict(point) for point in points])
        variety = np.nan_to_num(
            np.median(np.abs(np.diff(curves)), axis=1) / np.abs(curves).max(axis=1)
        )
        usable = np.flatnonzero(np.isfinite(curves).all(axis=1))
        return points[usable[np.argsort(-variety[usable], kind="stable")[:12]]]
