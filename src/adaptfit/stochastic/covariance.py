"""Random search whose steps learn the shape of the cost: CMA-ES with negative weights.

The equations and constants are those of Hansen, The CMA Evolution Strategy: A Tutorial (2016).
"""

import math

import numpy as np

from adaptfit.core.checks import Array


def usual_population(size: int) -> int:
    return 4 + int(3 * math.log(size))


class AdaptedGaussian:
    """Draws points of the unit cube from Normal(mean, sigma²·C), and learns from their ranks."""

    def __init__(self, mean: Array, sigma: float, population: int) -> None:
        n = len(mean)
        self.mean, self.sigma, self.population = mean, sigma, population
        self.generations = 0
        self.axes, self.lengths = np.eye(n), np.ones(n)
        self._covariance = np.eye(n)
        self._sigma_path, self._covariance_path = np.zeros(n), np.zeros(n)

        raw = math.log((population + 1) / 2) - np.log(np.arange(1, population + 1))
        self._parents = population // 2
        good, bad = raw[: self._parents], raw[self._parents :]
        mass, bad_mass = good.sum() ** 2 / (good @ good), bad.sum() ** 2 / (bad @ bad)
        self._mass = mass
        self._c_sigma = (mass + 2) / (n + mass + 3)
        self._damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1) + self._c_sigma
        self._c_path = (4 + mass / n) / (n + 4 + 2 * mass / n)
        self._c_one = c_one = 2 / ((n + 1.3) ** 2 + mass)
        self._c_mu = c_mu = min(1 - c_one, 2 * (mass - 1.75 + 1 / mass) / ((n + 2) ** 2 + mass))
        # The last of these keeps C positive definite.
        bad_sum = min(
            1 + c_one / c_mu, 1 + 2 * bad_mass / (mass + 2), (1 - c_one - c_mu) / (n * c_mu)
        )
        self._weights = np.concatenate([good / good.sum(), -bad_sum * bad / bad.sum()])
        self._decay = 1 - c_one - c_mu * (1 - bad_sum)
        self._mean_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
        # C changes slowly in many dimensions, where factoring it is dear.
        self._factor_every = max(1, int(0.5 / (n * (c_one + c_mu))))

    @property
    def reach(self) -> float:
        """The standard deviation along the longest axis."""
        return float(self.sigma * self.lengths[-1])

    @property
    def degenerate(self) -> bool:
        """Whether rounding now hides the steps, or the shortest axis."""
        lost = self.reach <= 1e-15 * np.abs(self.mean).max() + 1e-24
        return bool(lost or self.lengths[0] <= 2e-8 * self.lengths[-1])

    def draw(self, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((self.population, len(self.mean)))
        return self.mean + (normal * (self.sigma * self.lengths)) @ self.axes.T

    def learn(self, ranked: Array) -> None:
        """Move towards the first of the points, which are ordered best first."""
        n, parents = len(self.mean), self._parents
        self.generations += 1
        steps = (ranked - self.mean) / self.sigma
        white = steps @ self.axes / self.lengths
        good = self._weights[:parents]
        move = good @ steps[:parents]
        self.mean = self.mean + self.sigma * move

        c = self._c_sigma
        self._sigma_path *= 1 - c
        self._sigma_path += math.sqrt(c * (2 - c) * self._mass) * (
            self.axes @ (good @ white[:parents])
        )
        length = math.sqrt(self._sigma_path @ self._sigma_path) / self._mean_length
        self.sigma *= math.exp(min(1.0, float(c / self._damping * (length - 1))))

        # While sigma is far too small, a long path says nothing about the shape.
        steady = length / math.sqrt(1 - (1 - c) ** (2 * self.generations)) < 1.4 + 2 / (n + 1)
        c, path = self._c_path, self._covariance_path
        path *= 1 - c
        if steady:
            path += math.sqrt(c * (2 - c) * self._mass) * move
        weights = self._c_mu * self._weights
        weights[parents:] *= n / ((white[parents:] ** 2).sum(axis=1) + 1e-300)
        self._covariance *= self._decay + (not steady) * self._c_one * c * (2 - c)
        self._covariance += self._c_one * path[:, None] * path + (steps.T * weights) @ steps
        if self.generations % self._factor_every == 0:
            variances, self.axes = np.linalg.eigh(self._covariance)
            self.lengths = np.sqrt(np.maximum(variances, 1e-16 * variances[-1]))
