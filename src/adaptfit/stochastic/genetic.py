"""The genetic algorithm over bit strings."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from adaptfit.core.checks import Array, check_count, check_number
from adaptfit.core.compiler import kernel
from adaptfit.core.errors import Interrupted
from adaptfit.core.progress import progress_bar
from adaptfit.core.results import Summary
from adaptfit.descent.box import given_names, read_bounds
from adaptfit.descent.monitor import Callback, Monitor, Stop
from adaptfit.descent.solution import Solution
from adaptfit.stochastic.breeding import Breeder, Recombination
from adaptfit.stochastic.coding import PARAMETER_BITS, Coding
from adaptfit.stochastic.schemata import Schema
from adaptfit.stochastic.trials import Caller, Seed, generator, require_finite_box

# Bits in a population, each of which takes a byte in several arrays.
MAX_POPULATION_BITS = 2**30


@dataclass(frozen=True, eq=False)
class Evolution(Solution):
    """A `Solution` with the last population, its fitness, and the course of the run.

    `mean_fitness` has one entry for each generation, the first population included. So do the
    counts of matching strings in `schema_counts`, and in `schema_bounds` the theorem's lower bound
    on the expectation of the next count.
    """

    population: Array | None = field(default=None, repr=False)
    fitness: Array | None = field(default=None, repr=False)
    mean_fitness: Array | None = field(default=None, repr=False)
    schema_counts: dict[str, Array] = field(default_factory=dict, repr=False)
    schema_bounds: dict[str, Array] = field(default_factory=dict, repr=False)

    def summary(self) -> Summary:
        return replace(super().summary(), title="Fittest string found")


def evolve(
    fitness: Callable[[Array], Any],
    bits: int | None = None,
    *,
    bounds: Any = None,
    coding: str = "gray",
    population: int = 200,
    generations: int = 200,
    selection: str = "tournament",
    tournament: int = 3,
    pressure: float = 2.0,
    crossover: str | Recombination = "uniform",
    cuts: int = 2,
    crossover_rate: float = 0.9,
    mutation_rate: float | None = None,
    elite: int = 1,
    target: float | None = None,
    mean_target: float | None = None,
    uniformity: float | None = None,
    schemata: Iterable[Schema | str] = (),
    start: Any = None,
    seed: Seed = 0,
    vectorized: bool = False,
    executor: Executor | None = None,
    callback: Callback | None = None,
    history: bool = False,
    progress: bool = False,
) -> Evolution:
    """Maximise `fitness` over strings of `bits` bits, or over real parameters within `bounds`.

    With `bounds`, each parameter takes `bits` bits (24 unless given) in "gray" or "binary"
    `coding`, and `fitness` gets the decoded values. A `vectorized` fitness gets the whole
    population, a row each. NaN marks a failed trial.

    `selection` is "tournament" (of `tournament` strings), "rank" (with `pressure`) or "roulette".
    `crossover` is "uniform", "one-point", "multi-point" (with `cuts`), or a function
    `(mother, father, rng)` that returns two children. `mutation_rate` is for each bit, and is one
    over the string's length unless given. The `elite` best strings pass on unchanged. `start`
    holds members of the first population.

    The run ends after `generations`, or when the best fitness reaches `target`, the mean reaches
    `mean_target`, or the share of bits that agree with the majority reaches `uniformity`.
    Ctrl-C raises `Interrupted`, whose `result` holds the best string so far.
    """
    names = given_names(bounds)
    box = None if bounds is None else require_finite_box(read_bounds(bounds, names), names)
    code = (
        None
        if box is None
        else Coding(box[0], box[1], PARAMETER_BITS if bits is None else bits, coding)
    )
    length = code.length if code else check_count("bits", bits)
    size = check_count("population", population, 2, max(2, MAX_POPULATION_BITS // length))
    generations = check_count("generations", generations, 0)
    rng = generator(seed)
    breeder = Breeder(
        length,
        size,
        rng,
        selection=selection,
        tournament=tournament,
        pressure=pressure,
        crossover=crossover,
        cuts=cuts,
        crossover_rate=crossover_rate,
        mutation_rate=mutation_rate,
        elite=elite,
    )
    goals = _Goals(target, mean_target, uniformity)
    monitor = Monitor("genetic", names=names, maximize=True, callback=callback, history=history)
    run = _Run(Caller(fitness, vectorized, executor), code, breeder, schemata)
    strings = _first_population(rng, size, length, code, start)
    try:
        with progress_bar(progress, generations, "evolving") as advance:
            run.evaluate(strings)
            monitor.begin(run.best, -run.best_fitness)
            for _ in range(generations):
                goals.check(run)
                run.evaluate(breeder.breed(run.strings, run.fitness))
                monitor.record(run.best, -run.best_fitness)
                advance(1)
            goals.check(run)
        return run.result(monitor, "limit", f"ran for {generations:,} generations", box)
    except Stop as stop:
        return run.result(monitor, stop.status, stop.message, box)
    except KeyboardInterrupt:
        raise Interrupted(run.result(monitor, "interrupted", "interrupted", box)) from None


def _first_population(
    rng: np.random.Generator, size: int, length: int, code: Coding | None, start: Any
) -> Array:
    strings = rng.integers(0, 2, (size, length), bool)
    if start is None:
        return strings
    given = np.atleast_2d(np.asarray(start, float))
    width = len(code.low) if code else length
    if given.shape[1:] != (width,) or len(given) > size:
        raise ValueError(f"start must hold up to {size} rows of {width}, not shape {given.shape}")
    if not ((code.low <= given) & (given <= code.high) if code else np.isin(given, (0, 1))).all():
        raise ValueError(f"start must {'lie within the bounds' if code else 'hold only 0 and 1'}")
    strings[: len(given)] = [code.encode(point) for point in given] if code else given
    return strings


class _Run:
    """The latest population that was evaluated in full, the best string ever, and the records."""

    def __init__(
        self,
        caller: Caller,
        code: Coding | None,
        breeder: Breeder,
        schemata: Iterable[Schema | str],
    ) -> None:
        self.caller, self.code, self.breeder = caller, code, breeder
        self.strings = self.fitness = self.best = np.empty(0)
        self.best_fitness = -math.inf
        self.means: list[float] = []
        listed = [schemata] if isinstance(schemata, Schema | str) else schemata
        self.tracks: dict[Schema, list[tuple[int, float]]] = {
            schema if isinstance(schema, Schema) else Schema(schema): [] for schema in listed
        }

    def evaluate(self, strings: Array) -> None:
        decode = self.code.decode if self.code else np.asarray
        fitness = np.empty(len(strings))
        fitness.fill(np.nan)
        try:
            self.caller.fill(fitness, decode(strings))
        finally:
            fittest, mean = _survey(fitness)
            if fitness[fittest] > self.best_fitness or not self.best.size:
                self.best, self.best_fitness = decode(strings[fittest]), float(fitness[fittest])
        self.strings, self.fitness = strings, fitness
        self.means.append(mean)
        for schema, track in self.tracks.items():
            track.append((schema.matches(strings).sum(), self._bound(schema)))

    def _bound(self, schema: Schema) -> float:
        breeder = self.breeder
        if breeder.recombine is not None:
            return math.nan
        bound = schema.bound(
            self.strings,
            self.fitness,
            selection=breeder.selection.rule,
            tournament=breeder.selection.tournament,
            pressure=breeder.selection.pressure,
            crossover_rate=breeder.crossover_rate,
            mutation_rate=breeder.mutation_rate,
            cuts=breeder.cuts or None,
        )
        return bound * (1 - breeder.elite / len(self.strings))

    def result(self, monitor: Monitor, status: str, message: str, box: Array | None) -> Evolution:
        value = self.best_fitness
        if value == -math.inf and status != "interrupted":
            status, message, value = "failed", "the fitness was NaN for every string", math.nan
        monitor.x = self.best
        tracks = {schema.pattern: np.reshape(rows, (-1, 2)) for schema, rows in self.tracks.items()}
        result: Evolution = monitor.solution(
            status,
            message,
            self.caller.evaluations,
            Evolution,
            value=value,
            bounds=box,
            population=self.strings,
            fitness=self.fitness,
            mean_fitness=np.array(self.means),
            schema_counts={pattern: rows[:, 0].astype(int) for pattern, rows in tracks.items()},
            schema_bounds={pattern: rows[:, 1] for pattern, rows in tracks.items()},
        )
        return result


@kernel
def _survey(fitness: Array) -> tuple[int, float]:
    """Turn NaN into -inf. Returns the fittest string, and the mean of those that did not fail."""
    fittest, total, count = 0, 0.0, 0
    for index in range(len(fitness)):
        if fitness[index] > -math.inf:
            total, count = total + fitness[index], count + 1
        else:
            fitness[index] = -math.inf
        if fitness[index] > fitness[fittest]:
            fittest = index
    return fittest, total / count


class _Goals:
    def __init__(
        self, target: float | None, mean_target: float | None, uniformity: float | None
    ) -> None:
        self.target = None if target is None else check_number("target", target, -math.inf)
        self.mean = (
            None if mean_target is None else check_number("mean_target", mean_target, -math.inf)
        )
        self.uniformity = (
            None if uniformity is None else check_number("uniformity", uniformity, 0.5, 1, "(]")
        )

    def check(self, run: _Run) -> None:
        if self.target is not None and run.best_fitness >= self.target:
            raise Stop("converged", "the best fitness reached the target")
        if self.mean is not None and run.means[-1] >= self.mean:
            raise Stop("converged", f"the mean fitness reached {self.mean:g}")
        if self.uniformity is not None:
            agreement = 0.5 + np.abs(run.strings.mean(axis=0) - 0.5).mean()
            if agreement >= self.uniformity:
                raise Stop("uniform", f"the population is uniform: {agreement:.1%} of bits agree")
