"""The default regularisation, which follows the signals' levels and so has no units.

A normalised rule divides by the regressor's energy. When x pauses and d does not, that turns noise
into huge weights, which burst when x returns. So the divisor has a floor, for each output:

    floor = min(10·noise·Σenergy/Σ(|d|² + |e|²), ¼·Σenergy²/Σenergy)

The first term is the energy at which an update is mostly noise, given the gain from x to d. It
falls with the error, so a signal that merely becomes quiet is followed at once. The second keeps
the floor under the energy of the loud passages, where the rule stays the textbook one.

While the error is far louder than d, the output is muted: reported as zero, as the weights go on
learning from the true error.

Levels are updated after each cell of adapted samples, so a split into blocks changes nothing.
"""

from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare, inlined
from adaptfit.core.vectors import LANES
from adaptfit.filters.arithmetic import power

CELL = LANES
LONG_MEMORY = 1 - 2**-20  # a sum that forgets at this rate outlasts a pause of millions of samples
_MEMORY = LONG_MEMORY**CELL
_BURST = 4  # an error of this power, over the peak of |d|², comes from weights that are wild

_FIELDS = (
    "cell_energy",  # sums over the open cell
    "cell_error",
    "cell_desired",
    "sum_energy",  # long sums over cells
    "sum_energy_squared",
    "sum_desired",
    "sum_error",
    "recent_energy",
    "recent_desired",
    "noise",  # recent |e|²
    "floor",
    "cap",  # the floor's second term
    "surprise",  # the floor that one error raises at once, over its |e|²
    "peak",  # of |d|²
    "armed",  # 0 while starting weights that are far off have yet to settle
    "restarts",
    "harmful",  # 1 after a cell that calls for a new start
    "muted",  # 1 while the output does more harm than good, and is withheld
    "spread",  # recent |e|, with impulses clipped
)
LEVEL = np.dtype([("count", "i8")] + [(name, "f8") for name in _FIELDS], align=True)


def start_levels(outputs: int, armed: bool = True) -> Array:
    levels = np.zeros(outputs, LEVEL)
    levels["armed"] = armed
    return levels


@inlined
def floor_for(level: Any, error_power: float) -> float:
    """The floor with this error counted in: a sudden voice cannot wait for the end of the cell."""
    return max(level.floor, min(level.cap, level.surprise * error_power))


@inlined
def has_helped(level: Any) -> bool:
    """Whether the filter has removed half the power of d, over a long memory."""
    return 2 * level.sum_error < level.sum_desired


@inlined
def is_burst(level: Any, error_power: float, peak: float) -> bool:
    return error_power > _BURST * peak and level.armed > 0


@inlined
def may_burst(level: Any, error_power: float) -> bool:
    """False where `starts_over` is sure to be false for all errors up to this power."""
    return level.harmful > 0 or is_burst(level, error_power, level.peak)


@inlined
def starts_over(level: Any, desired: Any, output: Any) -> bool:
    """Count a sample of d into its peak, and say whether the weights are worse than none.

    That happens when a recording opens with nothing but noise. It shows as a loud stretch of errors
    from a filter that has never helped, or as one error of twice the peak of d. The peak of the
    first few samples says little, so they get more room.
    """
    level.peak = max(level.peak, power(desired))
    if level.harmful:
        level.harmful, level.noise = 0.0, level.recent_desired
        return True
    error_power = power(desired - output)
    if not may_burst(level, error_power):
        return False
    return error_power > (_BURST + 400 / (level.count + 1.0) ** 2) * level.peak


@inlined
def restart(level: Any, weights: Array, initial: Array) -> None:
    """Go back to the starting weights; the next time, to zero, since those may be the cause."""
    for i in range(len(weights)):
        weights[i] = 0 if level.restarts else initial[i]
    level.restarts += 1


@inlined
def observe(level: Any, samples: int, energy: float, desired: float, error: float) -> None:
    """Count in the sums of energy, |d|² and |e|² over samples that do not pass the cell's end."""
    level.count += samples
    level.cell_energy += energy
    level.cell_desired += desired
    level.cell_error += error
    if level.count & (CELL - 1):
        return
    energy, error = level.cell_energy / CELL, level.cell_error / CELL
    desired = level.cell_desired / CELL
    level.recent_energy += (energy - level.recent_energy) * max(1 / 16, CELL / level.count)
    level.noise += (error - level.noise) / 4
    level.recent_desired += (desired - level.recent_desired) / 4
    level.cell_energy = level.cell_desired = level.cell_error = 0.0
    # A glitch in x that d does not answer would hold the floor up for millions of samples.
    unanswered = energy * level.sum_desired > 1e3 * level.sum_energy * level.recent_desired
    if unanswered and has_helped(level):
        energy = 0.0
    level.sum_energy = _MEMORY * level.sum_energy + energy
    level.sum_energy_squared = _MEMORY * level.sum_energy_squared + energy * energy
    level.sum_desired = _MEMORY * level.sum_desired + desired
    level.sum_error = _MEMORY * level.sum_error + error
    if level.muted and 4 * error < desired:  # plainly of use again
        level.noise = min(level.noise, level.recent_desired / 2)
    if level.muted or not level.armed or level.noise > 4 * level.recent_desired:
        _judge(level)
    if level.sum_energy > 0 and level.sum_desired > 0:
        ratio = 10 * level.sum_energy / (level.sum_desired + level.sum_error)
        level.cap = level.sum_energy_squared / (4 * level.sum_energy)
        level.floor = min(level.cap, ratio * level.noise)
        level.surprise = ratio / CELL


@bare
def _judge(level: Any) -> None:
    error, desired = level.noise, level.recent_desired
    if not level.armed:
        level.armed = error < 2 * desired
        return
    level.harmful = error > 4 * desired and not has_helped(level)
    level.muted = level.harmful or calls_for_muting(level.muted, error, desired)


@inlined
def calls_for_muting(muted: float, error: float, desired: float) -> bool:
    """By the recent powers. A path that merely changes sign makes the error's 4 times d's."""
    return error > (1 if muted else 4.5) * desired


@inlined
def typical_error(level: Any, size: float) -> float:
    """Count in an error of this size, and return the running mean with impulses clipped."""
    if level.spread == 0:
        level.spread = size
    elif size > 0:
        level.spread += (min(size, 3 * level.spread) - level.spread) / 32
    return level.spread
