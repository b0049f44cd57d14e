from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import adaptfit as af
from adaptfit.core.errors import Interrupted
from adaptfit.stochastic.breeding import Breeder
from adaptfit.stochastic.coding import Coding
from adaptfit.stochastic.selection import Selection

FITNESS = np.array([0.9, 0.6, 0.6, 0.3])


def ones(strings):
    return strings.sum(axis=-1)


@pytest.mark.parametrize("seed", range(10))
def test_defaults_count_ones_and_find_the_highest_ripple(seed):
    assert af.evolve(ones, bits=128, generations=150, seed=seed, vectorized=True).value >= 127
    result = af.evolve(
        lambda x: x[:, 0] + abs(np.sin(32 * x[:, 0])), bounds=(0, np.pi), seed=seed, vectorized=True
    )
    assert result.value == pytest.approx(4.092993589, abs=1e-8)
    assert result.x == pytest.approx([3.093481990], abs=1e-5)


@pytest.mark.parametrize("selection", ["roulette", "tournament", "rank"])
@pytest.mark.parametrize("crossover", ["one-point", "multi-point", "uniform"])
def test_every_operator_climbs_negative_fitness(selection, crossover):
    result = af.evolve(
        lambda s: ones(s) - 1000, 30, selection=selection, crossover=crossover, vectorized=True
    )
    assert result.value == -970
    assert result.x.all()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Selection("roulette", 2, 2), [0.375, 0.25, 0.25, 0.125]),
        (Selection("tournament", 2, 2), np.array([7, 4, 4, 1]) / 16),
        (Selection("rank", 2, 2), [0.5, 0.25, 0.25, 0]),
        (Selection("rank", 2, 2 - 1 / 4), np.array([7, 4, 4, 1]) / 16),
    ],
)
def test_known_selection_probabilities(rule, expected):
    np.testing.assert_allclose(rule.probabilities(FITNESS), expected, atol=1e-15)


@pytest.mark.parametrize(
    ("fitness", "expected"),
    [
        ([-3, -1, -2], [0, 2 / 3, 1 / 3]),
        ([0, 0], [0.5, 0.5]),
        ([-np.inf, -2, -2], [0, 0.5, 0.5]),
        ([-np.inf, 1, 3], [0, 0.25, 0.75]),
        ([np.inf, 1], [1, 0]),
        ([1e308, 1e308, -1e308], [0.5, 0.5, 0]),
    ],
)
def test_roulette_takes_any_fitness(fitness, expected):
    chances = Selection("roulette", 2, 2).probabilities(np.array(fitness, float))
    np.testing.assert_allclose(chances, expected)


def test_roulette_alone_loses_the_best_string_as_often_as_theory_says():
    breeder = Breeder(
        4,
        4,
        np.random.default_rng(0),
        selection="roulette",
        crossover_rate=0,
        mutation_rate=0,
        elite=0,
    )
    strings = np.eye(4, dtype=bool)
    copies = np.array([breeder.breed(strings, FITNESS).sum(axis=0) for _ in range(10_000)])
    np.testing.assert_allclose(copies.mean(axis=0), [1.5, 1, 1, 0.5], atol=0.035)
    assert (copies[:, 0] == 0).mean() == pytest.approx(0.152588, abs=0.012)


@pytest.mark.parametrize("selection", ["tournament", "rank"])
def test_parents_are_drawn_with_their_probabilities(selection):
    rng, strings = np.random.default_rng(0), np.tile(np.eye(4, dtype=bool), (20_000, 1))
    breeder = Breeder(4, 80_000, rng, selection=selection, crossover_rate=0, mutation_rate=0)
    fitness = np.tile(FITNESS, 20_000)
    expected = breeder.selection.probabilities(fitness) @ strings
    np.testing.assert_allclose(breeder.breed(strings, fitness).mean(axis=0), expected, atol=0.006)


def children_of_opposites(length, **settings):
    strings = np.repeat(np.arange(4000)[:, None] % 2 == 0, length, axis=1)
    breeder = Breeder(
        length,
        4000,
        np.random.default_rng(1),
        crossover_rate=1,
        mutation_rate=0,
        elite=0,
        **settings,
    )
    children = breeder.breed(strings, np.zeros(4000))
    first, second = children[::2], children[1::2]
    return first[(first != second).all(axis=1)]


@pytest.mark.parametrize(("crossover", "cuts"), [("one-point", 1), ("multi-point", 3)])
def test_cuts_are_distinct_and_fall_evenly(crossover, cuts):
    edges = np.diff(children_of_opposites(9, crossover=crossover, cuts=cuts))
    assert (edges.sum(axis=1) == cuts).all()
    np.testing.assert_allclose(edges.mean(axis=0), cuts / 8, atol=0.05)


def test_uniform_crossover_swaps_bits_independently():
    children = children_of_opposites(70, crossover="uniform")
    np.testing.assert_allclose(np.corrcoef(children.T), np.eye(70), atol=0.16)


@pytest.mark.parametrize("rate", [0, 0.01, 0.5, 1])
def test_each_bit_mutates_at_the_rate(rate):
    breeder = Breeder(7, 20_001, np.random.default_rng(2), mutation_rate=rate, elite=0)
    strings = np.zeros((20_001, 7), bool)
    flipped = breeder.breed(strings, np.zeros(20_001)).mean(axis=0)
    np.testing.assert_allclose(flipped, rate, atol=4 * np.sqrt(rate * (1 - rate) / 20_001))


def test_own_recombination():
    def union(mother, father, rng):
        return mother | father, mother | father

    result = af.evolve(ones, 200, crossover=union, mutation_rate=0, generations=8, population=41)
    assert result.value == 200


def test_elite_pass_on_unchanged():
    options = {"population": 11, "mutation_rate": 0.5, "elite": 3}
    before, after = (af.evolve(ones, 40, generations=count, **options) for count in (4, 5))
    np.testing.assert_array_equal(after.fitness[-3:], np.sort(before.fitness)[-3:])


def test_the_best_is_kept_without_elitism():
    seen = []
    result = af.evolve(
        lambda s: seen.append(ones(s)) or seen[-1], 40, population=6, mutation_rate=0.5, elite=0
    )
    assert result.value == max(seen) == result.x.sum()
    assert result.evaluations == len(seen) == 6 * 201


@pytest.mark.parametrize("coding", ["binary", "gray"])
def test_coding_covers_the_grid(coding):
    code = Coding(np.array([-1.0]), np.array([6.0]), 3, coding)
    strings = np.array([code.encode(np.array([value])) for value in range(-1, 7)])
    np.testing.assert_allclose(code.decode(strings)[:, 0], range(-1, 7), atol=1e-15)
    expected = [0, 1, 3, 2, 6, 7, 5, 4] if coding == "gray" else range(8)
    np.testing.assert_array_equal(strings @ [4, 2, 1], expected)


def test_stops():
    options = {"bits": 40, "vectorized": True}
    by_mean = af.evolve(ones, mean_target=35, **options)
    assert by_mean.mean_fitness[-1] >= 35 > by_mean.mean_fitness[-2]
    uniform = af.evolve(ones, uniformity=1, mutation_rate=0, **options)
    assert (uniform.population == uniform.population[0]).all()
    assert "uniform" in uniform.message
    assert af.evolve(ones, target=40, **options).converged
    assert af.evolve(ones, generations=3, **options).iterations == 3
    assert af.evolve(ones, callback=lambda x, value: value > 30, **options).iterations < 10


def test_one_seed_gives_one_answer():
    def run(**options):
        return af.evolve(ones, 50, population=31, generations=8, **options).population.tobytes()

    with ThreadPoolExecutor(3) as pool:
        assert run() == run(vectorized=True) == run(executor=pool)
        assert run() == run(vectorized=True, executor=pool) != run(seed=1)


def test_ctrl_c_leaves_the_best_string():
    seen = []

    def fitness(string):
        if len(seen) == 450:
            raise KeyboardInterrupt
        seen.append(len(seen))
        return seen[-1]

    with pytest.raises(Interrupted) as caught:
        af.evolve(fitness, 16)
    assert caught.value.result.value == 449


def test_nan_is_a_failed_trial():
    result = af.evolve(lambda s: np.where(s[:, 0], np.nan, ones(s)), 20, vectorized=True)
    assert result.value == 19
    assert np.isfinite(result.mean_fitness).all()


def test_named_parameters_and_a_start():
    bounds = {"a": (0, 1), "b": (-4, 4)}
    result = af.evolve(
        lambda x: -abs(x - 0.5).sum(), bounds=bounds, start=[0.5, 0.5], generations=0
    )
    assert result.params == pytest.approx({"a": 0.5, "b": 0.5}, abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"bits": None},
        {"bits": 64, "bounds": (0, 1)},
        {"population": 1},
        {"population": 10**9},
        {"elite": 200},
        {"mutation_rate": 2},
        {"pressure": 3},
        {"cuts": 8, "crossover": "multi-point"},
        {"crossover": lambda mother, father, rng: mother},
        {"start": [2] * 8},
    ],
)
def test_bad_input_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        af.evolve(ones, **{"bits": 8} | options)
