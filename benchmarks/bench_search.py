"""`search` on COCO's bbob functions, beside cma with restarts and differential evolution."""

import numpy as np
from scipy.optimize import differential_evolution

import adaptfit as af
from benchmarks.timing import print_table, race

BUDGET = 10_000
TARGETS = np.logspace(2, -8, 51)


class Finished(Exception):
    pass


class Scored:
    """Ends every method alike: at the budget, or at the last target."""

    def __init__(self, function, optimum, budget=BUDGET):
        self.function, self.optimum, self.left, self.gap = function, optimum, budget, np.inf

    def __call__(self, x):
        value = self.function(x)
        self.left -= 1
        self.gap = min(self.gap, value - self.optimum)
        if not self.left or self.gap <= TARGETS[-1]:
            raise Finished
        return value

    def run(self, method, size, seed):
        try:
            while True:
                method(self, size, seed)
                seed += 1000
        except Finished:
            return np.mean(self.gap <= TARGETS)


def hybrid(f, size, seed):
    af.search(f, [(-5, 5)] * size, budget=f.left, seed=seed)


def cma_with_restarts(f, size, seed):
    import cma

    rng = np.random.default_rng(seed)
    options = {"bounds": [-5, 5], "verbose": -9, "seed": seed, "verb_log": 0}
    cma.fmin2(f, lambda: rng.uniform(-4, 4, size), 2, options, restarts=9)


def evolution(f, size, seed):
    differential_evolution(f, [(-5, 5)] * size, seed=seed, tol=0)


def share_of_targets(method, size, instances):
    import cocoex

    shares = []
    for function in range(1, 25):
        for instance in range(1, instances + 1):
            problem = cocoex.BareProblem("bbob", function, size, instance)
            scored = Scored(problem, problem.best_value())
            shares.append(scored.run(method, size, 100 * function + instance))
    return float(np.mean(shares))


def overhead(size, budget=3000):
    """The whole time of each method on a rugged function that itself takes about 1 µs."""
    import cocoex

    problem = cocoex.BareProblem("bbob", 15, size, 1)
    ours, theirs = race(
        lambda: Scored(problem, -np.inf, budget).run(hybrid, size, 1),
        lambda: Scored(problem, -np.inf, budget).run(cma_with_restarts, size, 1),
        rounds=2,
    )
    return size, 1e6 * ours / budget, 1e6 * theirs / budget, theirs / ours


def main():
    print_table(
        "Microseconds per evaluation",
        ["dimension", "search", "cma", "times as fast"],
        map(overhead, (2, 5, 20, 50)),
    )
    peers = {"cma": cma_with_restarts, "differential evolution": evolution}
    print_table(
        "Share of bbob's targets in 10,000 evaluations",
        ["method", "dimension", "instances", "share"],
        [("search", size, 5, share_of_targets(hybrid, size, 5)) for size in (2, 5, 10, 20)]
        + [(name, 5, 1, share_of_targets(method, 5, 1)) for name, method in peers.items()],
    )
