"""One generation of the genetic algorithm: selection, crossover, mutation and elitism."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adaptfit.core.checks import Array, check_choice, check_count, check_number
from adaptfit.core.compiler import inlined, kernel
from adaptfit.stochastic.selection import Selection

Recombination = Callable[[Array, Array, np.random.Generator], Any]

CROSSOVERS = ("one-point", "multi-point", "uniform")
# Stands in for a number of cuts.
_UNIFORM = 0
_NO_WHEEL = np.empty(0)


class Breeder:
    """The checked settings for strings of `length` bits in a population of `size`."""

    def __init__(
        self,
        length: int,
        size: int,
        rng: np.random.Generator,
        *,
        selection: str = "tournament",
        tournament: int = 3,
        pressure: float = 2.0,
        crossover: str | Recombination = "uniform",
        cuts: int = 2,
        crossover_rate: float = 0.9,
        mutation_rate: float | None = None,
        elite: int = 1,
    ) -> None:
        self._rng = rng
        # Handing a Generator to a kernel takes as long as breeding does.
        self._state = rng.integers(0, 2**64, 1, np.uint64)
        self.selection = Selection.checked(selection, tournament, pressure)
        self.crossover_rate = check_number("crossover_rate", crossover_rate, 0, 1, "[]")
        if mutation_rate is None:
            mutation_rate = min(1 / length, 0.25)
        self.mutation_rate = check_number("mutation_rate", mutation_rate, 0, 1, "[]")
        self.elite = check_count("elite", elite, 0, size - 1)
        self.recombine = crossover if callable(crossover) else None
        self.cuts = _UNIFORM
        if self.recombine is None:
            kind = check_choice("crossover", crossover, CROSSOVERS)
            if kind == "one-point":
                self.cuts = 1
            elif kind == "multi-point":
                self.cuts = check_count("cuts", cuts, high=max(1, length - 1))

    def breed(self, strings: Array, fitness: Array) -> Array:
        """The next population. The elite come last."""
        selection, size = self.selection, len(strings)
        # A tournament is quicker to play than its probabilities are to find.
        played = selection.rule == "tournament" and selection.tournament <= 16
        wheel = _NO_WHEEL if played else selection.probabilities(fitness).cumsum()
        bred = size - self.elite
        # Parents come in pairs, so there may be one child to spare.
        children = np.empty((size + 1, strings.shape[1]), bool)
        paired = children[: bred + bred % 2]
        rates = (0.0, 0.0) if self.recombine else (self.crossover_rate, self.mutation_rate)
        _breed(
            strings, fitness, wheel, selection.tournament, self.cuts, *rates, self._state, paired
        )
        if self.recombine:
            crossed = self._rng.random(len(paired) // 2) < self.crossover_rate
            for pair in np.flatnonzero(crossed):
                _recombine(self.recombine, paired[2 * pair : 2 * pair + 2], self._rng)
            _mutate(paired, self.mutation_rate, self._state)
        if self.elite == 1:
            children[bred] = strings[fitness.argmax()]
        elif self.elite:
            children[bred:size] = strings[fitness.argsort(kind="stable")[bred:]]
        return children[:size]


def _recombine(recombine: Recombination, pair: Array, rng: np.random.Generator) -> None:
    offspring = recombine(pair[0].copy(), pair[1].copy(), rng)
    if np.shape(offspring) != pair.shape:
        raise ValueError(
            f"crossover(mother, father, rng) must return two strings of {pair.shape[1]} bits, "
            f"not shape {np.shape(offspring)}"
        )
    pair[...] = offspring


@inlined
def _word(state: Array) -> Any:
    """64 random bits, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def _uniform(state: Array) -> Any:
    return np.int64(_word(state) >> np.uint64(11)) * 2.0**-53


@inlined
def _below(count: int, state: Array) -> Any:
    return (_word(state) >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)


@kernel
def _breed(
    strings: Array,
    fitness: Array,
    wheel: Array,
    contestants: int,
    cuts: int,
    crossover_rate: float,
    mutation_rate: float,
    state: Array,
    children: Array,
) -> None:
    length = strings.shape[1]
    old, new = strings.view(np.uint8), children.view(np.uint8)
    parents = (
        _spin(wheel, len(new), state)
        if len(wheel)
        else _play(fitness, contestants, len(new), state)
    )
    # A byte for each bit, which is 1 where the parents trade.
    words = np.zeros(8 * ((length + 63) // 64), np.uint64)
    swapped, gaps = words.view(np.uint8), np.arange(1, length)
    for first in range(0, len(new), 2):
        mother, father = parents[first], parents[first + 1]
        crossed = np.uint8(_uniform(state) < crossover_rate)
        if cuts == _UNIFORM:
            _mark_at_random(words, state)
        else:
            _mark_segments(swapped, gaps, cuts, state)
        for bit in range(length):
            ours, theirs = old[mother, bit], old[father, bit]
            change = (ours ^ theirs) & swapped[bit] & crossed
            new[first, bit], new[first + 1, bit] = ours ^ change, theirs ^ change
    _mutate(children, mutation_rate, state)


@inlined
def _play(fitness: Array, contestants: int, count: int, state: Array) -> Array:
    winners = np.empty(count, np.uint64)
    for index in range(count):
        winners[index] = _below(len(fitness), state)
    for _ in range(contestants - 1):
        for index in range(count):
            rival, winner = _below(len(fitness), state), winners[index]
            winners[index] += (rival - winner) * np.uint64(fitness[rival] > fitness[winner])
    return winners


@inlined
def _spin(wheel: Array, count: int, state: Array) -> Array:
    """Bisect the running sum of the probabilities, without branches for random keys to upset."""
    chosen = np.empty(count, np.uint64)
    for index in range(count):
        key = _uniform(state) * wheel[-1]
        first, left = np.uint64(0), np.uint64(len(wheel))
        while left > 1:
            half = left >> np.uint64(1)
            first += half * np.uint64(wheel[first + half - np.uint64(1)] <= key)
            left -= half
        chosen[index] = first
    return chosen


@inlined
def _mark_at_random(words: Array, state: Array) -> None:
    for block in range(len(words) // 8):
        word = _word(state)
        for shift in range(8):
            words[8 * block + shift] = word >> np.uint64(shift) & np.uint64(0x0101010101010101)


@inlined
def _mark_segments(swapped: Array, gaps: Array, cuts: int, state: Array) -> None:
    """Mark alternate segments. The cuts are the first of a shuffle, so none repeats."""
    swapped[:] = 0
    for cut in range(min(cuts, len(gaps))):
        other = cut + np.int64(_below(len(gaps) - cut, state))
        gaps[cut], gaps[other] = gaps[other], gaps[cut]
        for bit in range(gaps[cut], len(gaps) + 1):
            swapped[np.uint64(bit)] ^= 1


@kernel
def _mutate(strings: Array, rate: float, state: Array) -> None:
    """Jump from flip to flip: the runs of untouched bits between them are geometric."""
    if rate == 0:
        return
    bits = strings.reshape(-1)
    per_log, place = 1 / math.log1p(-rate), -1.0
    while True:
        place += 1 + np.floor(math.log(1 - _uniform(state)) * per_log)
        if not place < len(bits):
            return
        bits[int(place)] ^= True
