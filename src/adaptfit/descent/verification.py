"""Deciding whether the point at which a method stopped is a minimum."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.differences import moved
from adaptfit.descent.kinks import way_down_from_kink
from adaptfit.descent.landscape import Landscape, Point
from adaptfit.descent.line_search import line_search
from adaptfit.descent.monitor import Stop
from adaptfit.descent.probes import Probe, levels_off, probe
from adaptfit.descent.survey import Survey, irregular

# Past this growth, a doubtful point is more likely a runaway that rounding has halted.
SUSPECT_GROWTH = 1e9
SMOOTH_MINIMUM = "converged: the slope vanishes, and no direction leads to a better value"

# A direction, and what was found ahead and behind.
Line = tuple[Array, tuple[Probe, Probe]]


class Minimum(NamedTuple):
    x: Array
    value: float
    message: str
    notes: list[str]
    smooth: bool = True


def verify(land: Landscape, survey: Survey) -> Point | Minimum:
    """A clearly lower point from which to go on, or the minimum. Raises `Stop` for neither."""
    point = survey.point
    _require_true_gradient(land, survey)
    newton = land.allowed(point.x, survey.newton_step(land))
    settled = _no_gain(land, point, newton, -0.5 * (point.gradient @ newton))
    if not settled and (lower := line_search(land, point, newton)) and _gains(land, point, lower):
        return lower
    lines = []
    for direction in _doubtful_directions(land, survey, newton):
        ends = probe(land, point, direction), probe(land, point, -direction)
        for end in ends:
            if _gains(land, point, end):
                return land.point(end.x, end.value)
        lines.append((direction, ends))
    if lower := _round_the_bend(land, survey):
        return lower
    smooth = not survey.kinked and _is_level(land, survey)
    if not smooth and (found := way_down_from_kink(land, point)) and _gains(land, point, found):
        return land.point(found.x, found.value)
    if not (smooth and _clear(land, survey).all()):
        land.require_finite_course(point.x, SUSPECT_GROWTH)
    notes = noise_notes(land, point.x, point.value)
    if names := _flat_names(land, lines):
        if edge := _leave_plateau(land, survey, lines, names):
            return edge
        notes.append(f"Other values of {names} are as good: the objective is flat along a line.")
    if not smooth:
        message = "converged at a kink: the slopes around this point leave no way to improve"
        return Minimum(point.x, point.value, message, notes, smooth)
    return Minimum(*_finish(land, survey), SMOOTH_MINIMUM, notes)


def _no_gain(land: Landscape, point: Point, step: Array, fall: float) -> bool:
    return fall <= (5 if land.random else 10) * land.noise or land.negligible(point, step, fall)


def _gains(land: Landscape, point: Point, other: Point | Probe) -> bool:
    return not _no_gain(land, point, other.x - point.x, point.value - other.value)


def _clear(land: Landscape, survey: Survey) -> Array:
    """Which eigenvalues of the Hessian are positive beyond its errors."""
    errors = (4 if land.random else 10) * land.noise * np.sqrt(len(survey.bends))
    return survey.bends > max(1e-5 * survey.bends.max(initial=0), errors)


def _doubtful_directions(land: Landscape, survey: Survey, newton: Array) -> Iterator[Array]:
    x, widths = survey.point.x, land.objective.widths
    doubtful = survey.axes[:, ~_clear(land, survey)]
    yield from (survey.basis @ doubtful).T
    if doubtful.shape[1] > 1:  # x·y·z is flat along each axis
        for turn in range(4):
            signs = np.where(np.arange(doubtful.shape[1]) % (turn + 1), -1, 1)
            yield survey.basis @ doubtful @ (irregular(len(signs)) * signs)
    for axis, part in enumerate(survey.sections):
        if part.least < -5 * land.noise:
            yield moved(x, axis, part.place) - x
    # x³ looks like a minimum from one side, until a step passes the point of inflection.
    if reach := np.abs(newton / np.where(widths > 0, widths, np.inf)).max():
        yield newton / reach
    # The path along a bound may lead down where the eigenvector through it does not.
    if land.bounded and len(survey.bends) and survey.bends[0] < -10 * land.noise:
        yield survey.basis @ irregular(len(survey.bends))


def _require_true_gradient(land: Landscape, survey: Survey) -> None:
    if land.objective.derivatives != "supplied" or survey.kinked:
        return
    for axis, part in enumerate(survey.sections):
        given = survey.point.gradient[axis] * part.width
        if abs(given - part.slope) > 0.1 * abs(part.slope) + abs(part.bend) + 100 * land.noise:
            given, measured = np.array([given, part.slope]) * land.objective.sign / part.width
            raise Stop(
                "stalled",
                f"the supplied gradient is wrong: for {land.name(axis)} it gives {given:.4g}, and "
                f"the values give {measured:.4g}; mend it or leave it out",
            )


def _clear_step(land: Landscape, survey: Survey, x: Array, gradient: Array) -> Array:
    """Where Newton's step from `x` ends, taken only along the axes whose bend is clear."""
    clear = _clear(land, survey)
    directions = survey.basis @ survey.axes[:, clear]
    return land.clip(x - directions @ (gradient @ directions / survey.bends[clear]))


def _round_the_bend(land: Landscape, survey: Survey) -> Point | None:
    """Follow a curved valley with a level floor, which every straight line climbs out of."""
    point, clear = survey.point, _clear(land, survey)
    if clear.all() or not clear.any() or land.random:
        return None
    for direction in (survey.basis @ survey.axes[:, ~clear][:, :2]).T:
        reach = (np.abs(direction) / (np.abs(point.x) + land.lengths)).max()
        for share in (0.01, -0.01) if reach else ():
            x = land.clip(point.x + share / reach * direction)
            x = _clear_step(land, survey, x, land.objective.gradient(x))
            if (value := land.objective.value(x)) < point.value - 1000 * land.noise:
                return land.point(x, value)
    return None


def _is_level(land: Landscape, survey: Survey) -> bool:
    """False for a slope that no step could turn into a gain, which a smooth function lacks."""
    point = survey.point
    move = _clear_step(land, survey, point.x, point.gradient) - point.x
    return _no_gain(land, point, move / 10, -(point.gradient @ move) / 100)


def noise_notes(land: Landscape, x: Array, value: float) -> list[str]:
    level = max(abs(value), land.top - value)
    coarse = (land.objective.widths > 1e-4 * (np.abs(x) + land.lengths)).all()
    if not land.random and coarse and land.noise > max(1e-5 * level, 1e-200):
        raise Stop("stalled", "the objective is too rough here to have a slope; use af.search")
    if land.random:
        return [f"The values scatter by {land.noise:.2g}; more averages would sharpen the answer."]
    return []


def _flat_names(land: Landscape, lines: list[Line]) -> str:
    """The variables that take part in the lines that stay level on either side."""
    flat = [direction for direction, ends in lines if "level" in (ends[0].ending, ends[1].ending)]
    if not flat:
        return ""
    shares = np.abs(flat) / np.where(land.objective.widths > 0, land.objective.widths, 1)
    involved = np.flatnonzero((shares > 0.1 * shares.max(axis=1, keepdims=True)).any(axis=0))
    return ", ".join(map(land.name, involved[:8])) + ", ..." * (len(involved) > 8)


def _leave_plateau(land: Landscape, survey: Survey, lines: list[Line], names: str) -> Point | None:
    """Refuse a plateau, or follow it to a bound. A level valley or floor is a minimum."""
    if land.random:
        raise Stop("noisy", f"the noise hides the effect of {names}; give more averages")
    rises = any(end.ending == "rise" for _, ends in lines for end in ends)
    held = len(survey.bends) < np.count_nonzero(land.objective.widths) and survey.sections
    if not (rises or held or _clear(land, survey).any()):
        raise Stop("flat", "the objective is flat here; start elsewhere, or use af.search")
    for direction, (ahead, behind) in lines:
        for uphill, high, low in ((direction, ahead, behind), (-direction, behind, ahead)):
            one_sided = (high.ending, low.ending) == ("rise", "level")
            if one_sided and levels_off(land, survey.point, uphill):
                if low.edge is not None:
                    return land.point(low.edge, land.objective.value(low.edge))
                raise Stop(
                    "flat",
                    f"the objective levels off along {names} without turning, so no best point "
                    "lies this way; start elsewhere, add bounds, or use af.search",
                )
    return None


def _finish(land: Landscape, survey: Survey) -> tuple[Array, float]:
    """Take the last Newton step, whose gain no value can show, and settle on the bounds."""
    x, value, gradient = survey.point
    bound = np.where(gradient > 0, *land.box)
    held = (
        ~survey.basis.any(axis=1) & (gradient != 0) & (np.abs(bound - x) <= land.objective.widths)
    )
    last = np.where(held, bound, _clear_step(land, survey, x, gradient))
    height = land.objective.value(last)
    return (last, height) if height <= value + 4 * land.noise else (x, value)
