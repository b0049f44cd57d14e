"""How likely each string is to become a parent, for the genetic algorithm and its theory alike."""

from dataclasses import dataclass

import numpy as np

from adaptfit.core.checks import Array, check_choice, check_count, check_number
from adaptfit.core.compiler import kernel

RULES = ("roulette", "tournament", "rank")


@dataclass(frozen=True)
class Selection:
    """A rule, with the size of a `tournament` or the `pressure` of linear ranking."""

    rule: str
    tournament: int
    pressure: float

    @classmethod
    def checked(cls, rule: str, tournament: int, pressure: float) -> "Selection":
        return cls(
            check_choice("selection", rule, RULES),
            check_count("tournament", tournament),
            check_number("pressure", pressure, 1, 2, "[]"),
        )

    def probabilities(self, fitness: Array) -> Array:
        """Each string's chance in one draw. A failed trial has fitness -inf."""
        if self.rule == "roulette":
            return _proportional(fitness)
        contestants = self.tournament if self.rule == "tournament" else 0
        return _by_rank(fitness, fitness.argsort(), contestants, self.pressure)


def _proportional(fitness: Array) -> Array:
    best, lowest = fitness.max(), fitness.min()
    if lowest == -np.inf < best:
        lowest = fitness[fitness > -np.inf].min()
    if np.isinf(best) or best == lowest:
        shares = (fitness == best).astype(float)
    else:
        # Negative fitness is measured from the worst string. Scaling first keeps the sum finite.
        scale = max(best, -lowest)
        shares = np.maximum(fitness / scale - min(lowest, 0) / scale, 0)
    return shares / shares.sum()


@kernel
def _by_rank(fitness: Array, order: Array, contestants: int, pressure: float) -> Array:
    """A tournament of `contestants`, or linear ranking if there are none. Ties share equally."""
    n = len(fitness)
    probabilities = np.empty(n)
    first, below = 0, 0.0
    for rank in range(1, n + 1):
        if rank < n and fitness[order[rank]] == fitness[order[first]]:
            continue
        # The chance of drawing one of the `rank` worst strings.
        if contestants:
            upto = (rank / n) ** contestants
        else:
            upto = rank / n * (2 - pressure + (pressure - 1) * (rank - 1) / max(n - 1, 1))
        for tied in range(first, rank):
            probabilities[order[tied]] = (upto - below) / (rank - first)
        first, below = rank, upto
    return probabilities / below
