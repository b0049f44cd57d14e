"""The bases and the perceptron beside scikit-learn."""

import warnings
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import PolynomialFeatures

import adaptfit as af
from benchmarks.timing import print_table, race


def row(name, ours, theirs, **timing):
    ours, theirs = race(ours, theirs, **timing)
    return name, ours * 1e3, theirs * 1e3, theirs / ours


def bumps(x):
    return rbf_kernel(x, KMeans(30, n_init=1, random_state=0).fit(x).cluster_centers_)


def bases():
    for samples in 1000, 30_000, 300_000:
        x = np.random.default_rng(0).normal(size=(samples, 3))
        peer = partial(PolynomialFeatures(4, order="F").fit_transform, x)
        yield row(f"polynomial, {samples:,}", partial(af.bases.polynomial, x, 4), peer, rounds=1)
        ours = partial(af.bases.gaussian_rbf, x, 30)
        yield row(f"30 bumps, {samples:,}", ours, partial(bumps, x), rounds=1)


def perceptron():
    random = np.random.default_rng(0)
    x = random.uniform(-1.7, 1.7, (22_000, 2))
    truth = 1.4 * np.sin(2 * x[:, 0]) * x[:, 1]
    d = truth + random.normal(0, 0.05, len(x))
    peer = partial(MLPRegressor, hidden_layer_sizes=10, activation="tanh", random_state=0)
    trainings = {
        "Levenberg-Marquardt; L-BFGS": ({}, {"solver": "lbfgs", "max_iter": 2000}),
        "20 passes; SGD in batches of 32": (
            {"method": "samples", "max_iterations": 20},
            {"solver": "sgd", "batch_size": 32, "max_iter": 20, "learning_rate_init": 0.03},
        ),
    }
    for name, (our_options, their_options) in trainings.items():
        for samples in 200, 2000, 20_000:
            models = {}

            def ours(n=samples, options=our_options, models=models):
                models["ours"] = af.Perceptron(10).fit(x[:n], d[:n], **options)

            def theirs(n=samples, options=their_options, models=models):
                models["theirs"] = peer(**options).fit(x[:n], d[:n])

            times = row(f"{name}, {samples:,}", ours, theirs, rounds=1)
            errors = (np.std(m.predict(x[-2000:]) - truth[-2000:]) for m in models.values())
            yield *times, *errors


def main():
    warnings.simplefilter("ignore")  # scikit-learn's, about its iteration limit
    header = ["job", "adaptfit ms", "peer ms", "speed ratio"]
    print_table("Bases beside scikit-learn", header, bases())
    errors = ["adaptfit error", "peer error"]
    print_table("Perceptron beside MLPRegressor", [*header, *errors], perceptron())
