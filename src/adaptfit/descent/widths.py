"""The noise of an objective, and the distances over which its shape stands clear of that."""

import math
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.differences import moved, stencil
from adaptfit.descent.landscape import EPSILON, Landscape
from adaptfit.descent.monitor import Stop
from adaptfit.descent.scales import MANY_VARIABLES, irregular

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
        raise edge_of_domain()
    if len(x) > MANY_VARIABLES:
        objective.widths = 1e-5 * (np.abs(x) + land.lengths)
        land.noise = max(land.noise, _scatter(land, x, inward_widths(land, x)))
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
        return parabola(land, x, value, axis, land.objective.nudges[axis])
    size = abs(x[axis]) + land.lengths[axis]
    cap = min(size * (100 if land.random else 0.1), (high - low) / 2)
    narrow, wide, width = 0.0, math.inf, min(max(land.objective.widths[axis], floor), cap)
    kept = None
    for _ in range(40):
        part = parabola(land, x, value, axis, width)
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
        raise edge_of_domain()
    return kept or part


def parabola(land: Landscape, x: Array, value: float, axis: int, width: float) -> Section:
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


def inward_widths(land: Landscape, x: Array) -> Array:
    widths = np.minimum(land.objective.widths, (land.box[1] - land.box[0]) / 2)
    return np.where(x + widths <= land.box[1], widths, -widths)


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


def edge_of_domain() -> Stop:
    return Stop(
        "undefined",
        "stopped at the edge of the region where the objective is defined; give that edge as a "
        "bound or a constraint",
    )
