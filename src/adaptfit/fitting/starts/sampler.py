"""Promising starts: many draws of some parameters, ranked with the linear ones solved for."""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.starts.draws import Drawing
from adaptfit.fitting.starts.projection import Projection, linear_by_probing, named
from adaptfit.fitting.starts.scales import (
    Dice,
    Spectrum,
    blind_values,
    frequencies,
    interest_in,
    spectrum_peaks,
    within,
)
from adaptfit.fitting.starts.structure import Structure
from adaptfit.models.graph import evaluate


class Sampler:
    """For `problem`, which may be a condensed form of `whole`.

    A model without a `structure` can only be called, so its draws follow the data's units blindly.
    """

    def __init__(
        self,
        problem: Problem,
        whole: Problem,
        structure: Structure | None,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.whole, self.structure, self.rng = problem, whole, structure, rng
        self._place = {name: place for place, name in enumerate(problem.names)}
        self._bounds = dict(
            zip(problem.names, zip(problem.low, problem.high, strict=True), strict=True)
        )
        self._origin = np.ones(len(problem.names)).clip(problem.low, problem.high)
        self._spectra: dict[bytes, Spectrum] = {}
        free = [name for name, (low, high) in self._bounds.items() if low < high]
        self.probes = np.empty(0) if structure else self._probes(free)
        self.linear = (
            structure.linear if structure else linear_by_probing(problem, free, self.probes)
        )
        self.nonlinear = [name for name in free if name not in self.linear]
        places = np.array([self._place[name] for name in self.linear], int)
        self.projection = Projection(problem, structure, places)

    def candidates(
        self, names: Sequence[str], parent: Array | None, draws: int, wanted: int
    ) -> Array:
        """The most promising of many draws of `names`, with the others as in `parent`."""
        names = [name for name in names if name not in self.linear]
        points = self.draw(names, parent, draws if names else 1)
        ahead = parent is not None and self.rng.random() < 0.6
        spare = self._slopes(names, parent) if parent is not None and ahead else []
        points, costs = self.projection.complete(points, spare)
        ranked = costs.argsort(kind="stable")[: np.isfinite(costs).sum()]
        # The very best often share one basin, so ranks are taken ever further apart.
        spaced = np.arange(wanted) + np.geomspace(1, max(len(ranked) / 2, 1), wanted) - 1
        chosen = points[ranked[spaced[spaced < len(ranked)].astype(int)]]
        return self.projection.complete(chosen)[0] if spare and len(chosen) else chosen

    def draw(self, names: Sequence[str], parent: Array | None, count: int) -> Array:
        problem, dice = self.problem, Dice(self.rng, count)
        base = self._origin if parent is None else parent

        def blind() -> Array:
            return blind_values(dice, list(problem.columns.values()), problem.y)

        if self.structure:
            drawn = Drawing(
                self.structure,
                dice,
                named(problem, base),
                names,
                self._bounds,
                problem.y,
                residual_at(problem, parent),
                lambda along: self._spectrum(along, parent),
                blind,
            ).draw()
        else:
            hints = self._hints(dice, parent)
            drawn = {
                name: within(
                    dice, np.where(dice.chance(0.6), hints(), blind()), *self._bounds[name]
                )
                for name in names
            }
        points = np.tile(base, (count, 1))
        # Some go only part of the way: that parts two merged peaks, or moves the edge of a step.
        way = np.where(dice.chance(0.2 * (parent is not None)), dice.decades(-3, 0), 1)
        for name, values in drawn.items():
            old = base[self._place[name]]
            points[:, self._place[name]] = np.where(way < 1, old + way * (values - old), values)
        return points

    def _hints(self, dice: Dice, parent: Array | None) -> Callable[[], Array]:
        """Places of misfit, frequencies in it, and values like those of the other parameters."""
        residual, columns = residual_at(self.problem, parent), self.problem.columns
        name = list(columns)[self.rng.integers(len(columns))]
        spectrum = self._spectrum(lambda given: given[name], parent)

        def hint() -> Array:
            rate = frequencies(dice, *spectrum, np.ptp(columns[name]))
            place = dice.pick(columns[name], interest_in(residual))
            options, weights = [place, rate, rate / (2 * np.pi), 2 * np.pi / rate], [4, 1, 1, 1]
            if parent is not None:
                others = parent[[self._place[other] for other in self.nonlinear]]
                options, weights = [*options, dice.pick(others) * dice.factor(0.2)], [*weights, 8]
            return dice.mix(options, weights)

        return hint

    def blocks(self) -> list[tuple[str, ...]]:
        """The nonlinear parameters that belong to one term."""
        if self.structure:
            return self.structure.blocks
        shaped: dict[int, list[str]] = {}
        for name in self.nonlinear if len(self.probes) else ():
            moved = self.probes * np.where(np.isin(self.problem.names, name), 1.01, 1)
            before, after = (np.array(self.projection.columns(p)[1]) for p in (self.probes, moved))
            changed = [
                np.abs(b - a).max(axis=1) > 1e-7 * np.abs(a).max(axis=1)
                for a, b in zip(before, after, strict=True)
            ]
            terms = [term for term, probes in enumerate(changed) if probes.any()]
            if len(terms) == 1:
                shaped.setdefault(terms[0], []).append(name)
        if len(shaped) > 1:
            return [tuple(names) for names in shaped.values()]
        # Parameters of one term usually stand together in a function's signature.
        return list(itertools.pairwise(self.nonlinear)) if len(self.nonlinear) > 2 else []

    def _slopes(self, moved: Sequence[str], point: Array) -> list[Array]:
        if not self.structure:
            return []
        pairs = zip(self.structure.nonlinear, self.structure.slopes, strict=True)
        slopes = [slope for name, slope in pairs if name not in moved]
        return [c for c in evaluate(slopes, named(self.problem, point)) if np.isfinite(c).all()]

    def _spectrum(
        self, along: Callable[[Mapping[str, Array]], Array], parent: Array | None
    ) -> Spectrum:
        """Of the whole data, since a few rows cannot show thousands of cycles."""
        sample = along(self.problem.columns)
        known = np.append(sample - sample[0], [] if parent is None else parent)
        # Mantissas to four digits, so that solutions which differ by rounding share a spectrum.
        key = np.round(np.frexp(known), 4).tobytes()
        if key not in self._spectra:
            residual = residual_at(self.whole, parent)
            self._spectra[key] = spectrum_peaks(along(self.whole.columns), residual)
        return self._spectra[key]

    def _probes(self, free: Sequence[str]) -> Array:
        """A few points at which the model is finite and has some shape."""
        points = self.draw(free, None, 128)
        curves = np.array([self.problem.predict(point) for point in points])
        variety = np.nan_to_num(curves.std(axis=1) / np.abs(curves).max(axis=1))
        usable = np.flatnonzero(np.isfinite(curves).all(axis=1))
        return points[usable[np.argsort(np.abs(variety[usable] - 0.3), kind="stable")[:12]]]


def residual_at(problem: Problem, point: Array | None) -> Array:
    """Weighted. Without a point it is the data about its median."""
    curve = np.median(problem.y) if point is None else problem.predict(point)
    return np.nan_to_num((problem.y - curve) * problem.weights)
