import itertools

import numpy as np
import pytest

import adaptfit as af

SCHEMA = af.Schema("1*0*01**")
RATES = {"crossover_rate": 0.7, "mutation_rate": 0.01}


def test_known_answers():
    assert (SCHEMA.order, SCHEMA.defining_length, SCHEMA.instances) == (4, 5, 16)
    assert SCHEMA.matches(list(itertools.product([0, 1], repeat=8))).sum() == 16
    assert SCHEMA.survival(**RATES) == pytest.approx(0.480298, abs=1e-6)
    assert af.Schema("***").survival(**RATES) == 1


@pytest.mark.parametrize(("rule", "copies"), [("roulette", 1.5), ("tournament", 1.75), ("rank", 2)])
def test_known_bounds(rule, copies):
    strings = ["10010111", "00000000", "11111111", "01010101"]
    bound = SCHEMA.bound(strings, [0.9, 0.6, 0.6, 0.3], selection=rule, **RATES)
    assert bound == pytest.approx(0.480298 * copies, abs=1e-6)


@pytest.mark.parametrize("rule", ["roulette", "tournament", "rank"])
@pytest.mark.parametrize(
    ("crossover", "cuts"), [("one-point", 1), ("multi-point", 2), ("uniform", None)]
)
def test_the_bound_holds_over_many_runs(rule, crossover, cuts):
    # Every other string is the opposite of the match, so that the bound is nearly reached.
    strings = np.array([[1, 0, 0, 1, 0, 1, 1, 1]] * 4 + [[0, 1, 1, 0, 1, 0, 0, 0]] * 16, bool)
    options = RATES | {"selection": rule, "tournament": 2}
    counts = [
        af.evolve(
            lambda s: 1 + s[:, 0],
            8,
            start=strings,
            population=20,
            generations=1,
            elite=0,
            crossover=crossover,
            seed=seed,
            vectorized=True,
            **options,
        ).population
        for seed in range(400)
    ]
    counts = SCHEMA.matches(counts).sum(axis=1)
    error = counts.std() / np.sqrt(len(counts))
    loose, tight = (
        SCHEMA.bound(strings, 1 + strings[:, 0], cuts=cuts, mates=mates, **options)
        for mates in (False, True)
    )
    assert loose < tight < counts.mean() + 3 * error
    assert counts.mean() < 1.1 * tight + 3 * error
    assert counts.min() < loose  # it bounds the expectation, not the count


def test_a_schema_is_tracked_through_a_run():
    pattern = "11" + "*" * 28
    runs = [
        af.evolve(
            lambda s: s.sum(axis=1),
            30,
            schemata=[pattern],
            generations=12,
            seed=seed,
            vectorized=True,
        )
        for seed in range(30)
    ]
    counts = np.mean([run.schema_counts[pattern] for run in runs], axis=0)
    bounds = np.mean([run.schema_bounds[pattern] for run in runs], axis=0)
    assert (counts[1:] >= bounds[:-1]).all()
    assert runs[0].schema_counts[pattern][-1] == runs[0].population[:, :2].all(axis=1).sum()


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"made of 0, 1 and \*"):
        af.Schema("1x0")
    with pytest.raises(ValueError, match="8 bits"):
        SCHEMA.matches(["101"])
