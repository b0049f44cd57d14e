"""Narrow valleys and plateaus, where the Hessian is too close to singular to be believed."""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.box import read_bounds
from adaptfit.descent.landscape import Landscape, Point
from adaptfit.descent.line_search import line_search
from adaptfit.descent.monitor import Stop
from adaptfit.descent.objective import Objective
from adaptfit.descent.probes import Probe, levels_off
from adaptfit.descent.scales import irregular
from adaptfit.descent.survey import Survey, take_survey

# A direction, and what was found ahead and behind.
Line = tuple[Array, tuple[Probe, Probe]]


def round_the_bend(land: Landscape, survey: Survey) -> Point | None:
    """Follow a curved valley with a level floor, which every straight line climbs out of."""
    point, clear = survey.point, survey.clear
    if not clear.any():
        return None
    for direction in (survey.basis @ survey.axes[:, ~clear][:, :2]).T:
        reach = (np.abs(direction) / (np.abs(point.x) + land.lengths)).max()
        for share in (0.01, -0.01) if reach else ():
            x = land.clip(point.x + share / reach * direction)
            rise, value = np.inf, land.objective.value(x)
            # Back down the wall, for as long as that goes quickly.
            while 0 < value - point.value < rise / 2:
                rise = value - point.value
                x = survey.clear_step(land, x, land.objective.gradient(x, value))
                value = land.objective.value(x)
            if value < point.value - 1000 * land.noise:
                return land.point(x, value)
    return None


def sharpened_step(land: Landscape, survey: Survey) -> Point | None:
    """Newton's step from a second survey along the first one's axes.

    Each of those gets a width of its own, so a valley's floor is no longer lost under its walls.
    """
    x, value, _ = survey.point
    if land.vanished(value) or survey.kinked or not survey.sections:
        return None
    axes = survey.basis @ survey.axes
    turned = Objective(lambda u: land.objective.value(land.clip(x + axes @ u)))
    if land.objective.exact:
        turned.slopes = lambda u: land.objective.gradient(land.clip(x + axes @ u)) @ axes
    reaches = (np.abs(axes.T) / (np.abs(x) + land.lengths)).max(axis=1)
    inner = Landscape(
        turned, read_bounds(None, (), len(reaches)), 1 / reaches, land.top, land.tolerance
    )
    turned.widths = np.ones_like(reaches)
    try:
        second = take_survey(inner, inner.point(np.zeros_like(reaches), value))
    except Stop as stop:
        if stop.status != "undefined":
            raise
        return None
    lower = line_search(inner, second.point, second.newton_step(inner))
    return lower and land.point(land.clip(x + axes @ lower.x), lower.value)


def flat_names(land: Landscape, lines: list[Line]) -> str:
    """The variables that take part in the lines that stay level on either side."""
    flat = [direction for direction, ends in lines if ends[0].wide or ends[1].wide]
    if not flat:
        return ""
    shares = np.abs(flat) / np.where(land.objective.widths > 0, land.objective.widths, 1)
    involved = np.flatnonzero((shares > 0.1 * shares.max(axis=1, keepdims=True)).any(axis=0))
    return ", ".join(map(land.name, involved[:8])) + ", ..." * (len(involved) > 8)


def _is_plateau(land: Landscape, survey: Survey, lines: list[Line]) -> bool:
    """Level in all directions at once, and open on some side.

    A level at zero with a wall somewhere is the floor of a hinge loss instead.
    """
    x, value, _ = survey.point
    endings = {end.ending for _, ends in lines for end in ends}
    if "level" not in endings or (value == 0 and "rise" in endings):
        return False
    move = 1e-4 * (np.abs(x) + land.lengths) * irregular(len(x))
    heights = (land.objective.value(land.clip(x + sign * move)) for sign in (1, -1))
    return all(abs(height - value) <= 10 * land.noise for height in heights)


def leave_plateau(land: Landscape, survey: Survey, lines: list[Line], names: str) -> Point | None:
    """Refuse a plateau, or follow it to a bound. A level valley or floor is a minimum."""
    if land.random:
        raise Stop("noisy", f"the noise hides the effect of {names}; give more averages")
    if _is_plateau(land, survey, lines):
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
