"""`evolve` beside DEAP, PyGAD and pymoo: time per evaluation, counting ones."""

import random

import numpy as np

import adaptfit as af
from benchmarks.timing import print_table, race

# Peers take the operators that are fastest for them, and vectorised fitness where they have it.
PEER_GENERATIONS = 5


def ones(strings):
    return strings.sum(axis=1)


def with_deap(bits, size):
    from deap import algorithms, base, tools

    class Fitness(base.Fitness):
        weights = (1.0,)

    class String(list):
        def __init__(self, values):
            super().__init__(values)
            self.fitness = Fitness()

    box = base.Toolbox()
    box.register("clone", String)  # far quicker than the default, a deep copy
    box.register("evaluate", lambda string: (sum(string),))
    box.register("mate", tools.cxOnePoint)
    box.register("mutate", tools.mutFlipBit, indpb=1 / bits)
    box.register("select", tools.selTournament, tournsize=3)
    strings = [String(random.choices((0, 1), k=bits)) for _ in range(size)]
    return lambda: algorithms.eaSimple(strings, box, 0.9, 1.0, PEER_GENERATIONS, verbose=False)


def with_pygad(bits, size):
    import pygad

    return pygad.GA(
        num_generations=PEER_GENERATIONS,
        num_parents_mating=size,
        fitness_func=lambda run, strings, indices: ones(np.asarray(strings)),
        fitness_batch_size=size,
        initial_population=np.random.default_rng(0).integers(0, 2, (size, bits)),
        gene_type=int,
        gene_space=[0, 1],
        parent_selection_type="tournament",
        mutation_num_genes=1,
        suppress_warnings=True,
    ).run


def with_pymoo(bits, size):
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.operators.crossover.ux import UniformCrossover
    from pymoo.operators.mutation.bitflip import BitflipMutation
    from pymoo.operators.sampling.rnd import BinaryRandomSampling
    from pymoo.optimize import minimize

    class Ones(Problem):
        def _evaluate(self, strings, out, *args, **kwargs):
            out["F"] = -ones(strings)

    operators = {"crossover": UniformCrossover(), "mutation": BitflipMutation()}
    method = GA(size, BinaryRandomSampling(), eliminate_duplicates=False, **operators)
    problem = Ones(n_var=bits, xl=0, xu=1, vtype=bool)
    return lambda: minimize(problem, method, ("n_gen", PEER_GENERATIONS), seed=0)


def row(bits, size, generations=200):
    ours, *peers = race(
        lambda: af.evolve(ones, bits, population=size, generations=generations, vectorized=True),
        *(peer(bits, size) for peer in (with_deap, with_pygad, with_pymoo)),
        rounds=2,
    )
    ours *= 1e6 / (size * (generations + 1))
    peers = [1e6 * seconds / (size * PEER_GENERATIONS) for seconds in peers]
    return bits, size, ours, *peers, min(peers) / ours


def main():
    print_table(
        "Counting ones, microseconds per evaluation",
        ["bits", "population", "evolve", "DEAP", "PyGAD", "pymoo", "times the fastest"],
        (row(*size) for size in [(32, 50), (128, 200), (128, 2000), (1280, 200)]),
    )
