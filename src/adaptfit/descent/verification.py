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
from adaptfit.descent.probes import Probe, probe
from adaptfit.descent.scales import irregular
from adaptfit.descent.survey import Survey
from adaptfit.descent.valleys import flat_names, leave_plateau, round_the_bend, sharpened_step

# Past this growth, a doubtful point is more likely a runaway that rounding has halted.
SUSPECT_GROWTH = 1e9
SMOOTH_MINIMUM = "converged: the slope vanishes, and no direction leads to a better value"


class Minimum(NamedTuple):
    """`bowl` says that the objective is smooth here, and clearly bends up in every direction."""

    x: Array
    value: float
    message: str
    notes: list[str]
    smooth: bool = True
    bowl: bool = False


def verify(land: Landscape, survey: Survey) -> Point | Minimum:
    """A clearly lower point from which to go on, or the minimum. Raises `Stop` for neither."""
    point = survey.point
    _require_true_gradient(land, survey)
    newton = land.allowed(point.x, survey.newton_step(land))
    settled = _no_gain(land, point, newton, -0.5 * (point.gradient @ newton))
    if not settled and (lower := line_search(land, point, newton)) and _gains(land, point, lower):
        return lower
    lines = []
    leak = 1e-12 * survey.bends.max(initial=0)
    for direction in _doubtful_directions(land, survey, newton):
        ends = probe(land, point, direction, leak), probe(land, point, -direction, leak)
        for end in ends:
            if _gains(land, point, end):
                return land.point(end.x, end.value)
        lines.append((direction, ends))
    if not survey.clear.all() and not land.random:
        if lower := round_the_bend(land, survey):
            return lower
        if (lower := sharpened_step(land, survey)) and _gains(land, point, lower):
            return lower
    smooth = not survey.kinked and _is_level(land, survey)
    if not smooth and (found := way_down_from_kink(land, point)) and _gains(land, point, found):
        return land.point(found.x, found.value)
    if not (smooth and survey.clear.all()):
        land.require_finite_course(point.x, SUSPECT_GROWTH)
    notes = noise_notes(land, point.x, point.value)
    if names := flat_names(land, lines):
        if edge := leave_plateau(land, survey, lines, names):
            return edge
        notes.append(f"Other values of {names} are as good: the objective is flat along a line.")
    if not smooth:
        message = "converged at a kink: the slopes around this point leave no way to improve"
        return Minimum(point.x, point.value, message, notes, smooth)
    return Minimum(*_finish(land, survey), SMOOTH_MINIMUM, notes, bowl=bool(survey.clear.all()))


def _no_gain(land: Landscape, point: Point, step: Array, fall: float) -> bool:
    return fall <= (5 if land.random else 10) * land.noise or land.negligible(point, step, fall)


def _gains(land: Landscape, point: Point, other: Point | Probe) -> bool:
    return not _no_gain(land, point, other.x - point.x, point.value - other.value)


def _doubtful_directions(land: Landscape, survey: Survey, newton: Array) -> Iterator[Array]:
    x, widths = survey.point.x, land.objective.widths
    doubtful = survey.axes[:, ~survey.clear]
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


def _is_level(land: Landscape, survey: Survey) -> bool:
    """False for a slope that no step could turn into a gain, which a smooth function lacks."""
    point = survey.point
    move = survey.clear_step(land, point.x, point.gradient) - point.x
    return _no_gain(land, point, move / 10, -(point.gradient @ move) / 100)


def noise_notes(land: Landscape, x: Array, value: float) -> list[str]:
    level = max(abs(value), land.top - value)
    coarse = (land.objective.widths > 1e-4 * (np.abs(x) + land.lengths)).all()
    if not land.random and coarse and level and land.noise > max(1e-5 * level, 1e-200):
        raise Stop("stalled", "the objective is too rough here to have a slope; use af.search")
    if land.random:
        return [f"The values scatter by {land.noise:.2g}; more averages would sharpen the answer."]
    return []


def _finish(land: Landscape, survey: Survey) -> tuple[Array, float]:
    """Take the last Newton step, whose gain no value can show, and settle on the bounds."""
    x, value, gradient = survey.point
    bound = np.where(gradient > 0, *land.box)
    held = (
        ~survey.basis.any(axis=1) & (gradient != 0) & (np.abs(bound - x) <= land.objective.widths)
    )
    last = np.where(held, bound, survey.clear_step(land, x, gradient))
    height = land.objective.value(last)
    return (last, height) if height <= value + 4 * land.noise else (x, value)
