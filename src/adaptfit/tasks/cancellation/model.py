"""Where a path lies in time, and which of its taps to keep."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array
from adaptfit.tasks.cancellation.alignment import Clock

# What it costs to keep only the taps from `first` to `stop`, which may differ by reference.
Loss = Callable[[ArrayLike, ArrayLike], float]

# What a tap must explain, in units of the noise: at least Akaike's 2.
_TAP_PRICE = 2.0, 3.0


@dataclass(frozen=True, eq=False)
class Model:
    """Tap `lead` of each reference's path lies at the delay that its clock gives."""

    clocks: tuple[Clock, ...]  # over the samples of the whole recording
    lead: int
    path: Array  # (references, taps)
    explained: float = 0.0  # when its taps were chosen, in units of the noise
    unplaced: tuple[int, ...] = ()  # references that borrow a clock, having shown none

    @property
    def taps(self) -> int:
        return self.path.shape[1]

    def cut(self, first: ArrayLike, taps: int) -> "Model":
        firsts = np.broadcast_to(first, len(self.path)).tolist()
        clocks = (
            Clock(clock.delay + own - firsts[0], clock.drift)
            for clock, own in zip(self.clocks, firsts, strict=True)
        )
        path = [row[own : own + taps] for row, own in zip(self.path, firsts, strict=True)]
        return Model(tuple(clocks), self.lead - firsts[0], np.array(path))


def best_taps(model: Model, taps: int, loss: Loss) -> Model:
    """Keep the best `taps` in a row: at the same lags of every reference, or at each one's own."""
    spare, count = model.taps - taps, len(model.path)
    offsets = np.array([round(model.clocks[0].delay - clock.delay) for clock in model.clocks])

    def together(first: int) -> Array:
        return np.clip(first + offsets, 0, spare)

    def cost(first: Array, stop: Array) -> float:
        # The tail counts double: a room's moves, so a fixed path shows only part of it.
        return loss(first, stop) + loss(0, stop)

    def alone(only: Array) -> int:
        return _lowest(lambda f: cost(only * f, np.where(only, f + taps, model.taps)), 0, spare)

    choices = [together(_lowest(lambda f: cost(together(f), together(f) + taps), 0, spare))]
    if count > 1:
        choices.append(np.array([alone(only) for only in np.eye(count, dtype=int)]))
    return model.cut(min(choices, key=lambda firsts: cost(firsts, firsts + taps)), taps)


def worthwhile_taps(model: Model, loss: Loss) -> Model:
    """Drop the taps at either end that explain less than the noise they bring."""
    # The earliest taps come before any echo, so they show what a tap of mere noise explains.
    early = model.lead // 2 + 1
    price = np.clip(2 * loss(early, model.taps) / early, *np.multiply(_TAP_PRICE, len(model.path)))
    within = 1 + model.taps // 256
    first = _lowest(lambda first: loss(first, model.taps) - price * first, 0, model.lead, within)
    stop = _lowest(lambda stop: loss(0, stop) + price * stop, model.lead + 1, model.taps, within)
    return model.cut(first, stop - first)


def starts_too_late(model: Model, loss: Loss) -> bool:
    """Whether the earliest taps matter, as where the highest peak comes late in the path."""
    early = (model.lead + 3) // 4
    return loss(early, model.taps) > 0.003 * loss(0, 0) + 8 * early * len(model.path)


def _lowest(function: Callable[[int], float], low: int, high: int, within: int = 1) -> int:
    """The whole number from `low` to `high` at which a function is least, on ever finer grids."""
    while True:
        step = max(1, (high - low) // 16)
        best = min([*range(low, high, step), high], key=function)
        if step <= within:
            return best
        low, high = max(low, best - 2 * step), min(high, best + 2 * step)
