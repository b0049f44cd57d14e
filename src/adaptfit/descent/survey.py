"""The objective's noise, slope and curvature at a point, measured over distances that suit it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.differences import moved, stencil
from adaptfit.descent.landscape import EPSILON, Landscape, Point
from adaptfit.descent.monitor import Stop
from adaptfit.descent.objective import Objective
from adaptfit.descent.scales import MANY_VARIABLES

_LEAST_NOISE = 1e-300


class Section(NamedTuple):
    """The parabola along one axis, in units of the signed distance `width`.

    `least` is the lowest change seen, at the coordinate `place`.
    """

    width: float
    slope: float
    bend: float
    least: float
    place: float


class Survey(NamedTuple):
    """The model value + slopeᵀu + ½·uᵀ·hessian·u of the objective at x + basis·u.

    The basis leaves out variables that a bound holds. `bends` and `axes` are the Hessian's
    eigenvalues and eigenvectors, and `kinked` says that the slope jumps here.
    """

    point: Point
    sections: list[Section]
    basis: Array
    slope: Array
    bends: Array
    axes: Array
    kinked: bool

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
    widths = np.array([part.width for part in sections]) if sections else _inward(land, x)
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
        raise _edge()
    kinked = not land.random and (
        any(_is_kinked(land, point, *item) for item in enumerate(sections))
        or _is_kinked_corner(land, point, sections, widths * ~free)
    )
    return Survey(point, sections, basis, point.gradient @ basis, *np.linalg.eigh(hessian), kinked)


def quadratic_model(land: Landscape, x: Array, value: float) -> tuple[Objective, Array]:
    """The measured quadratic about `x`, and the distances over which it was measured."""
    value, sections = measure_widths(land, x, value)
    widths = np.array([part.width for part in sections]) if sections else _inward(land, x)
    sections = sections or [_parabola(land, x, value, *item) for item in enumerate(np.abs(widths))]
    slopes = np.array([part.slope for part in sections])
    hessian = _hessian(land, Point(x, value, slopes), np.diag(widths), sections)
    inverse = 1 / np.where(widths != 0, widths, np.inf)
    slopes, hessian = slopes * inverse, hessian * inverse * inverse[:, None]
    model = Objective(lambda at: value + (at - x) @ (slopes + hessian @ (at - x) / 2))
    model.names, model.slopes = land.objective.names, lambda at: slopes + hessian @ (at - x)
    return model, np.abs(widths)


def measure_widths(land: Landscape, x: Array, value: float) -> tuple[float, list[Section]]:
    """Find the noise, and for each variable a distance over which the bend stands clear of it.

    Each depends on the other, so they are measured in turn. Returns the value measured anew.
    """
    objective = land.objective
    if not objective.exact and (again := objective.value(x)) != value:
        land.random, value = True, again
    objective.central = True
    land.noise = max(EPSILON * abs(value), _LEAST_NOISE)
    if land.random:
        repeats = [objective.value(x) for _ in range(16)]
        value, land.noise = float(np.mean(repeats)), max(float(np.std(repeats)), land.noise)
    if not math.isfinite(value):
        raise _edge()
    if len(x) > MANY_VARIABLES:
        objective.widths = 1e-5 * (np.abs(x) + land.lengths)
        land.noise = max(land.noise, _scatter(land, x, _inward(land, x)))
        return value, []
    level = max(abs(value), land.top - value)
    floors = (
        1e-10 * np.abs(x) + (1e-18 * land.lengths if land.vanished(value) else 1e-300)
    ).tolist()
    for attempt in range(6):
        clearance = max((level / land.noise) ** (1 / 3), 30.0) if land.noise < level else 30.0
        target = land.noise * min(clearance, 1e5)
        sections = [_section(land, x, value, axis, target, floors[axis]) for axis in range(len(x))]
        widths = np.array([part.width for part in sections])
        objective.widths = np.abs(widths)
        scatter = 0.0 if land.random else _scatter(land, x, widths)
        settled = scatter < (100 if clearance > 1e4 else 3) * land.noise or attempt == 5
        land.noise = max(land.noise, scatter)
        if settled:
            break
    return value, sections


def _section(
    land: Landscape, x: Array, value: float, axis: int, target: float, floor: float
) -> Section:
    """Search for the width at which the second difference is about `target`."""
    low, high = land.box[:, axis].tolist()
    if low == high:
        return Section(0.0, 0.0, 0.0, 0.0, low)
    if land.objective.nudges is not None:
        return _parabola(land, x, value, axis, land.objective.nudges[axis])
    size = abs(x[axis]) + land.lengths[axis]
    cap = min(size * (100 if land.random else 0.1), (high - low) / 2)
    narrow, wide, width = 0.0, math.inf, min(max(land.objective.widths[axis], floor), cap)
    kept = None
    for _ in range(40):
        part = _parabola(land, x, value, axis, width)
        # A steep straight line needs no visible bend,
        # and a large offset in the objective must not widen it until the parabola fails.
        wanted = max(target * min(1, 1e-4 * size / width), 30 * land.noise)
        signal = max(abs(part.bend), 1e-5 * abs(part.slope)) / wanted
        if not math.isfinite(part.bend):
            wide, factor = width, 0.01
        elif signal > (3 if land.random else 30) and width > floor:
            kept, wide, factor = part, width, signal**-0.5
        elif signal < 0.5 and width < cap:
            kept = kept or (part if wide < math.inf else None)
            narrow, factor = width, min(max(signal, 1e-4) ** -0.5, 4 if land.random else 100)
        else:
            return part
        if wide <= max(2 * narrow, floor):
            break
        width = min(max(width * factor, floor), cap)
        if not narrow < width < wide:
            width = math.sqrt(narrow) * math.sqrt(wide)
    if kept is None and not math.isfinite(part.bend):
        raise _edge()
    return kept or part


def _parabola(land: Landscape, x: Array, value: float, axis: int, width: float) -> Section:
    centre, (low, high) = float(x[axis]), land.box[:, axis].tolist()
    near, far = stencil(centre, width, low, high)
    first = land.objective.value(moved(x, axis, near)) - value
    second = land.objective.value(moved(x, axis, far)) - value
    if math.isinf(first + second) and min(first, second) == -math.inf:
        land.point(x, -math.inf)
    if near in (centre, far):
        return Section(0.0, 0.0, 0.0, 0.0, centre)
    ratio = (far - centre) / (near - centre)
    bend = 2 * (second / ratio - first) / (ratio - 1)
    return Section(near - centre, first - bend / 2, bend, *min((first, near), (second, far)))


def _is_kinked(land: Landscape, point: Point, axis: int, part: Section) -> bool:
    """Over four times the width, a smooth bend grows sixteenfold and a kink fourfold."""
    if abs(part.bend) < 1000 * land.noise:
        return False
    wider = _parabola(land, point.x, point.value, axis, 4 * abs(part.width))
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


def _inward(land: Landscape, x: Array) -> Array:
    widths = np.minimum(land.objective.widths, (land.box[1] - land.box[0]) / 2)
    return np.where(x + widths <= land.box[1], widths, -widths)


@functools.lru_cache(maxsize=8)
def irregular(size: int) -> Array:
    """Fixed weights from ½ to 1, for a direction that no symmetry of a problem singles out."""
    return 0.5 + 0.5 * (np.arange(1, size + 1) * 0.6180339887 % 1)


def _scatter(land: Landscape, x: Array, widths: Array) -> float:
    """Rounding and roughness, from fourth differences along a short line beside `x`."""
    direction = widths * irregular(len(x))
    for spacing in (0.01, 0.3):  # the wider one is for values that come in coarse steps
        places = land.clip(x + (0.5 + spacing * np.arange(8.0))[:, None] * direction)
        values = [land.objective.value(place) for place in places]
        if len(set(values)) > 4:
            break
    fourth = np.convolve(np.subtract(values, values[0]), (1, -4, 6, -4, 1), "valid")
    scatter = math.hypot(*fourth) / math.sqrt(70 * len(fourth))
    return scatter if math.isfinite(scatter) else 0.0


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


def _edge() -> Stop:
    return Stop(
        "undefined",
        "stopped at the edge of the region where the objective is defined; give that edge as a "
        "bound or a constraint",
    )
