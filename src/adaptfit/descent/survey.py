"""The objective's noise, slope and curvature at a point, measured over distances that suit it."""

import math
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.landscape import Landscape, Point
from adaptfit.descent.objective import Objective
from adaptfit.descent.scales import irregular
from adaptfit.descent.widths import Section, edge_of_domain, inward_widths, measure_widths, parabola


class Survey(NamedTuple):
    """The model value + slopeᵀu + ½·uᵀ·hessian·u of the objective at x + basis·u.

    The basis leaves out variables that a bound holds. `bends` and `axes` are the Hessian's
    eigenvalues and eigenvectors, and `clear` marks those that are positive beyond its errors.
    `kinked` says that the slope jumps here.
    """

    point: Point
    sections: list[Section]
    basis: Array
    slope: Array
    bends: Array
    axes: Array
    clear: Array
    kinked: bool

    def clear_step(self, land: Landscape, x: Array, gradient: Array) -> Array:
        """Where Newton's step from `x` ends, taken only along the axes whose bend is clear."""
        directions = self.basis @ self.axes[:, self.clear]
        return land.clip(x - directions @ (gradient @ directions / self.bends[self.clear]))

    def stiffness(self, land: Landscape) -> Array:
        """The bends, made positive and kept clear of rounding."""
        floor = max(1e-13 * np.abs(self.bends).max(initial=0), 1e-7 * land.noise)
        return np.maximum(np.abs(self.bends), floor if land.objective.exact else land.noise)

    def newton_step(self, land: Landscape) -> Array:
        return -self.basis @ (self.axes @ (self.slope @ self.axes / self.stiffness(land)))

    def inverse(self, land: Landscape) -> Array:
        """A positive definite inverse Hessian in all the variables."""
        directions = self.basis @ self.axes / np.sqrt(self.stiffness(land))
        inverse = directions @ directions.T
        for axis in np.flatnonzero(~self.basis.any(axis=1)):
            width, slope, bend, *_ = self.sections[axis]
            inverse[axis, axis] = width**2 / max(abs(bend), 1e-5 * abs(slope), land.noise) or 1.0
        return inverse


def take_survey(land: Landscape, point: Point) -> Survey:
    """Measure all round `point`, and leave the objective's difference widths suited to it."""
    objective, x = land.objective, point.x
    value, sections = measure_widths(land, x, point.value)
    point = point if objective.exact else land.point(x, value)
    widths = np.array([part.width for part in sections]) if sections else inward_widths(land, x)
    near = (x - np.abs(widths) <= land.box[0], x + np.abs(widths) >= land.box[1])
    push = point.gradient * np.abs(widths)
    free = ~((near[0] & (push > 3 * land.noise)) | (near[1] & (push < -3 * land.noise)))
    free &= widths != 0
    if sections:
        basis = np.diag(widths)[:, free]
        hessian = _hessian(land, point, basis, [sections[axis] for axis in np.flatnonzero(free)])
    else:
        basis, hessian = _krylov_model(land, point, np.abs(widths) * free * ~(near[0] | near[1]))
    if not np.isfinite(hessian).all():
        raise edge_of_domain()
    kinked = not land.random and (
        any(_is_kinked(land, point, *item) for item in enumerate(sections))
        or _is_kinked_corner(land, point, sections, widths * ~free)
    )
    bends, axes = np.linalg.eigh(hessian)
    errors = (4 if land.random else 10) * land.noise * math.sqrt(len(bends))
    clear = bends > max(1e-5 * bends.max(initial=0), errors)
    return Survey(point, sections, basis, point.gradient @ basis, bends, axes, clear, kinked)


def quadratic_model(land: Landscape, x: Array, value: float) -> tuple[Objective, Array]:
    """The measured quadratic about `x`, and the distances over which it was measured."""
    value, sections = measure_widths(land, x, value)
    widths = np.array([part.width for part in sections]) if sections else inward_widths(land, x)
    sections = sections or [parabola(land, x, value, *item) for item in enumerate(np.abs(widths))]
    slopes = np.array([part.slope for part in sections])
    hessian = _hessian(land, Point(x, value, slopes), np.diag(widths), sections)
    inverse = 1 / np.where(widths != 0, widths, np.inf)
    slopes, hessian = slopes * inverse, hessian * inverse * inverse[:, None]
    model = Objective(lambda at: value + (at - x) @ (slopes + hessian @ (at - x) / 2))
    model.names, model.slopes = land.objective.names, lambda at: slopes + hessian @ (at - x)
    return model, np.abs(widths)


def _is_kinked(land: Landscape, point: Point, axis: int, part: Section) -> bool:
    """Over four times the width, a smooth bend grows sixteenfold and a kink fourfold."""
    if abs(part.bend) < 1000 * land.noise:
        return False
    wider = parabola(land, point.x, point.value, axis, 4 * abs(part.width))
    return abs(wider.width) > 3.9 * abs(part.width) and abs(wider.bend) < 11 * abs(part.bend)


def _is_kinked_corner(
    land: Landscape, point: Point, sections: list[Section], inward: Array
) -> bool:
    """Whether a bound lets go just inside a corner, as at |x − y| − x/2 − y/2 with x, y ≥ 0."""
    if not sections or np.count_nonzero(inward) < 2:
        return False
    inside = land.clip(point.x + 10 * inward * irregular(len(inward)))
    slopes = land.objective.gradient(inside) * inward
    return any(
        part.slope > 1000 * abs(part.bend) and slope < -0.01 * part.slope
        for part, slope in zip(sections, slopes, strict=True)
    )


def _hessian(land: Landscape, point: Point, basis: Array, sections: list[Section]) -> Array:
    objective, (x, value, gradient) = land.objective, point
    if objective.exact:
        changes = [objective.gradient(land.clip(x + move)) - gradient for move in basis.T]
        hessian = np.reshape(changes, basis.T.shape) @ basis
        return (hessian + hessian.T) / 2
    hessian = np.diag([part.bend for part in sections])
    rises = [part.slope + part.bend / 2 for part in sections]
    for row, column in zip(*np.tril_indices(len(sections), -1), strict=True):
        both = objective.value(land.clip(x + basis[:, row] + basis[:, column])) - value
        hessian[row, column] = hessian[column, row] = both - rises[row] - rises[column]
    return hessian


def _krylov_model(land: Landscape, point: Point, widths: Array) -> tuple[Array, Array]:
    """The Hessian within the directions that Lanczos's method finds from the gradient."""
    count = min(100 if land.objective.exact else 10, max(10, 10**7 // len(widths)))
    vectors, images = np.zeros((2, count, len(widths)))
    vector = point.gradient * widths
    for index in range(count):
        if index == count // 2 or not vector.any():  # the gradient may miss a saddle's way down
            vector = np.random.default_rng(index).standard_normal(len(widths)) * (widths > 0)
        for _ in range(2):
            vector = vector / (np.abs(vector).max() or 1)
            vector -= (vectors[:index] @ vector) @ vectors[:index]
        vectors[index] = vector / (np.linalg.norm(vector) or 1)
        gradient = land.objective.gradient(point.x + vectors[index] * widths)
        images[index] = vector = (gradient - point.gradient) * widths
    hessian = vectors @ images.T
    return (vectors * widths).T, (hessian + hessian.T) / 2
