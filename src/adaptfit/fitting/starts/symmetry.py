"""One name for each curve: positive widths and amplitudes, small phases, and terms in order."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.starts.basins import Search
from adaptfit.fitting.starts.projection import Projection, named
from adaptfit.models.graph import evaluate


class Symmetries:
    """Tries changes of sign, phase and order, and keeps those that leave the curve as it is.

    Nearness to the values in `given`, which is NaN elsewhere, counts before any convention.
    """

    def __init__(self, search: Search, given: Array) -> None:
        problem, structure = search.problem, search.structure
        self.problem, self.projection, self.given = problem, search.sampler.projection, given
        self.structure = structure

        def places(names: Any) -> list[int]:
            return [problem.names.index(name) for name in names]

        self.nonlinear = places(search.nonlinear)
        self.phases = places(structure.phases if structure else ())
        self.landmarks = places(structure.landmarks if structure else ())
        self.signed = [place for place in self.nonlinear if place not in self.phases]
        self.blocks = [places(block) for block in (structure.blocks if structure else ())]
        groups = structure.twins() if structure else []
        self.twins = [[places(term) for term in group] for group in groups]

    def usual_form(self, point: Array) -> Array:
        point = self._wrapped(point)
        for _ in range(len(point) ** 2):
            preference = self.preference(point)
            others = (self._completed(point, other) for other in self._variants(point))
            better = (o for o in others if o is not None and self.preference(o) < preference)
            found = next((other for other in better if self.is_relabelling(point, other)), None)
            if found is None:
                break
            point = found
        return point

    def is_relabelling(self, point: Array, other: Array) -> bool:
        """Whether two points differ only by order, signs and phases."""
        if not self._is_same(point, other, 1e-5):
            return False
        sizes, others = np.abs(np.delete([point, other], self.phases, axis=1))
        shapes = np.allclose(np.abs(point[self.signed]), np.abs(other[self.signed]), 1e-3, 0)
        ordered = np.allclose(np.sort(sizes), np.sort(others), 1e-3, 0)
        return shapes or ordered

    def cancels(self, point: Array) -> bool:
        """Whether two terms of one form largely undo each other, as a peak and a dip can."""
        for group in self.twins:
            curves = []
            for term in group:
                without = point.copy()
                without[np.intersect1d(term, self.projection.linear)] = 0
                curves.append(self.problem.predict(point) - self.problem.predict(without))
            sizes = np.linalg.norm(curves, axis=1)
            if (np.inner(curves, curves) < -0.8 * np.outer(sizes, sizes)).any():
                return True
        return False

    def notes(self, point: Array) -> list[str]:
        """What the data cannot tell apart, though nothing but signs and labels differ."""
        names, notes = self.problem.names, []
        free = [
            names[j]
            for j in self.signed
            if point[j] and self._is_same(point, self._flipped(point, [j]))
        ]
        if free:
            notes.append(f"The opposite sign of {', '.join(free)} fits equally well.")
        for group in self.twins:
            if self._is_same(point, self._swapped(point, *group[:2])):
                terms = ", ".join(f"({', '.join(names[j] for j in term)})" for term in group)
                notes.append(f"The terms {terms} fit equally well in another order.")
        return notes

    def _variants(self, point: Array) -> Iterator[Array]:
        """Changes that may give the same curve in a more usual form."""
        unusual = point * np.nan_to_num(self.given, nan=1) < 0
        preference = self.preference(point)
        for group in self.twins:
            for first, second in itertools.combinations(group, 2):
                other = self._swapped(point, first, second)
                if self.preference(other) < preference:
                    yield other
        for place in self.signed:
            if unusual[place]:
                blocks = (block for block in self.blocks if place in block and len(block) > 1)
                block = max(blocks, key=len, default=self.nonlinear)
                for partner in [place, *block]:
                    yield self._flipped(point, [place, partner])
                yield self._flipped(point, [place, *(j for j in self.phases if j in block)])
        for place in self.phases:
            other = point.copy()
            other[place] += self._period(place, point) / 2
            yield other
        # In a*f - b*g the terms change places only if a and b change sign.
        for group in self.twins:
            for first, second in itertools.pairwise(group):
                if unusual[first + second].any():
                    yield self._swapped(point, first, second)

    @staticmethod
    def _flipped(point: Array, places: list[int]) -> Array:
        other = point.copy()
        other[places] *= -1
        return other

    @staticmethod
    def _swapped(point: Array, first: list[int], second: list[int]) -> Array:
        other = point.copy()
        other[first + second] = point[second + first]
        return other

    def _completed(self, point: Array, other: Array) -> Array | None:
        """`other` with the linear parameters that give the curve of `point`, if any do."""
        other = self._wrapped(other)
        if not self._is_same(point, other):
            same = replace(self.problem, y=self.problem.predict(point))
            projection = Projection(same, self.structure, self.projection.linear)
            other = projection.complete(other[None])[0][0]
        return other if self._is_same(point, other) else None

    def _is_same(self, point: Array, other: Array, tolerance: float = 1e-9) -> bool:
        problem = self.problem
        if not ((problem.low <= other) & (other <= problem.high)).all():
            return False
        curve = problem.predict(point)
        return bool(np.abs(problem.predict(other) - curve).max() <= tolerance * np.abs(curve).max())

    def _period(self, place: int, point: Array) -> float:
        assert self.structure
        slope = self.structure.phases[self.problem.names[place]]
        return float(2 * np.pi / np.abs(evaluate([slope], named(self.problem, point))[0]))

    def _wrapped(self, point: Array) -> Array:
        """With each phase in the period nearest its start, or the middle of its bounds, or zero."""
        for place in self.phases:
            middle = (self.problem.low[place] + self.problem.high[place]) / 2
            centre = next(c for c in (self.given[place], middle, 0) if np.isfinite(c))
            period, other = self._period(place, point), point.copy()
            other[place] -= period * np.rint((point[place] - centre) / period)
            if other[place] != point[place] and self._is_same(point, other):
                point = other
        return point

    def preference(self, point: Array) -> tuple[Any, ...]:
        """Lower is more usual."""
        given = self.given
        distance = np.nansum((point - given) ** 2 / (point**2 + given**2))
        negative = np.delete(point, self.phases) < 0
        order = [
            point[min(term, key=lambda j: (j not in self.landmarks, j not in self.signed))]
            for group in self.twins
            for term in group
        ]
        return (
            round(distance, 6),
            (point[self.signed] < 0).sum(),
            negative.sum(),
            np.argsort(np.argsort(order)).tolist(),
        )
