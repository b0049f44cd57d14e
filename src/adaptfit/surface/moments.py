"""How the variances Kᵢ of the weight error along the principal axes evolve.

The excess error is Σ λᵢ·Kᵢ. `c` is 2 for real and 1 for circular complex Gaussian input.
"""

import math
from dataclasses import dataclass

import numpy as np

from adaptfit.core.blocks import spans
from adaptfit.core.checks import Array


@dataclass(frozen=True, eq=False)
class Recursion:
    """K ← K − loss·K + couplingᵀ·coupling·K + drive·Cmin, with few rows in `coupling`."""

    powers: Array
    loss: Array
    coupling: Array
    drive: Array

    def settled(self) -> Array:
        """K(∞) for Cmin = 1, by the inversion lemma; infinite where the recursion is unstable."""
        unstable = np.full(len(self.powers), np.inf)
        if np.any(self.loss <= 0) or np.isinf(self.drive).any():
            return unstable
        relative = self.coupling / self.loss
        margin = np.eye(len(relative)) - relative @ self.coupling.T
        if np.any(np.linalg.eigvalsh(margin) <= 0):
            return unstable
        return self.drive / self.loss + np.linalg.solve(margin, relative @ self.drive) @ relative

    def excess(self, error: Array, floor: float, samples: int) -> Array:
        """The excess error at each sample, from this weight error along the axes."""
        from adaptfit.surface.recursion import advance

        curve, variances = np.empty(samples), np.abs(error) ** 2
        drive = floor * self.drive if floor else np.zeros_like(self.drive)
        coupling = np.ascontiguousarray(self.coupling)
        for start, stop in spans(0, samples, 1 + 10**8 // (len(error) + coupling.size)):
            advance(variances, self.powers, self.loss, coupling, drive, curve[start:stop])
        return np.nan_to_num(curve, copy=False, nan=np.inf, posinf=np.inf)


def descent(powers: Array, step: float) -> Recursion:
    rates = step * powers
    return Recursion(powers, rates * (2 - rates), np.zeros((0, len(powers))), 0 * powers)


def stochastic(powers: Array, step: float, c: int) -> Recursion:
    """LMS: Kᵢ ← (1 − 2·step·λᵢ + c·step²·λᵢ²)·Kᵢ + step²·λᵢ·C."""
    rates = step * powers
    return Recursion(powers, rates * (2 - c * rates), rates[None], step * rates)


def normalised(powers: Array, step: float, regularization: float, c: int) -> Recursion:
    """NLMS, with its moments of x/s, s = ε + ‖x‖², from 1/s = ∫exp(−βs)dβ and 1/s² = ∫β·exp(−βs)dβ.

    Under the integrals the expectations are Gaussian, and the trapezoid rule in log β is exact
    to rounding.
    """
    spacing = 0.3
    beta = np.exp(np.arange(-math.log(powers.sum()) - 32, 60 - math.log(powers.min()), spacing))
    widening = 1 + c * np.outer(beta, powers)
    weight = spacing * beta * np.exp(-np.log(widening).sum(axis=1) / c - beta * regularization)
    tilted = powers / widening
    # E[|xᵢ|²·|xⱼ|²/s²] = (1 + c·δᵢⱼ)·(factorᵀ·factor)ᵢⱼ
    factor = step * np.sqrt(weight * beta)[:, None] * tilted
    loss = 2 * step * (weight @ tilted) - c * np.sum(factor**2, axis=0)
    drive = step**2 * ((weight * beta) @ tilted)
    if len(powers) <= c and not regularization:
        drive[:] = np.inf  # E[1/‖x‖²] does not exist
    strengths, mixtures = np.linalg.eigh(factor @ factor.T)
    return Recursion(powers, loss, mixtures[:, strengths > 1e-13 * strengths[-1]].T @ factor, drive)


@dataclass(frozen=True, eq=False)
class Forgetting:
    """RLS as weighted ridge regression, by the deterministic equivalent of its random matrix.

    With sample weights uₜ, (Σ uₜ·x̄xᵀ + δI)⁻¹ acts as (aR + δI)⁻¹, where a = Σ uₜ/(1 + q·uₜ) and
    q = Σ λᵢ/(a·λᵢ + δ). With b = Σ uₜ²/(1 + q·uₜ)² and s = Σ λᵢ²/(a·λᵢ + δ)², the excess error is
    (bias + b·s·Cmin)/(1 − b·s). Without forgetting or δ that is Cmin·N/(k − N).
    """

    powers: Array
    forgetting: float
    regularization: float

    def settled(self) -> Array:
        if self.forgetting == 1:
            return 0 * self.powers
        misadjustment = self._excess_at(np.array([np.inf]), 0 * self.powers, 1.0)[0]
        return misadjustment / len(self.powers) / self.powers

    def excess(self, error: Array, floor: float, samples: int) -> Array:
        initial = np.abs(error) ** 2
        counts = np.unique(np.geomspace(1, max(samples, 1), 600).round())
        excess = np.r_[self.powers @ initial, self._excess_at(counts, initial, floor)]
        logarithm = np.log(np.maximum(excess, np.finfo(float).tiny))
        return np.exp(np.interp(np.arange(samples), np.r_[0, counts], logarithm))

    def _excess_at(self, counts: Array, initial: Array, floor: float) -> Array:
        return self._least_squares(counts, initial, floor)[0]

    def _least_squares(self, counts: Array, initial: Array, floor: float) -> tuple[Array, Array]:
        """The excess error and q after these numbers of samples."""
        powers = self.powers
        rate = max(-math.log(self.forgetting), 1e-15)
        ridge = self.regularization * np.exp(-rate * counts)[:, None]
        # Sums over t as integrals, from half a sample after the newest to half before the oldest.
        newest = math.exp(rate / 2)
        fallen = -newest * np.expm1(-rate * counts)
        oldest = newest - fallen
        low, high = np.full(len(counts), -40.0), np.full(len(counts), 200.0)
        for _ in range(50):
            middle = (low + high) / 2
            q = np.exp(middle)
            growth = np.log1p(q * fallen / (1 + q * oldest)) / rate
            gains = powers / (np.outer(growth / q, powers) + ridge)
            below = q < gains.sum(axis=1)
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        b = (growth - q * fallen / rate / (1 + q * oldest) / (1 + q * newest)) / q**2
        feedback = np.minimum(b * np.sum(gains**2, axis=1), 1 - 1e-9)
        bias = (gains * ridge) ** 2 @ (initial / powers)
        return (bias + feedback * floor) / (1 - feedback), q


@dataclass(frozen=True, eq=False)
class Boosted(Forgetting):
    """LMS/Newton with a running estimate of R, which takes a multiple of the RLS gain.

    Like RLS it solves the first N samples outright. From then on J = vᴴ·(Σ uₜ·x̄xᵀ)·v obeys a scalar
    recursion in the share g of its own error that an update removes, and the excess is J·q/N.
    """

    step: float

    def settled(self) -> Array:
        size = len(self.powers)
        if self.forgetting == 1:
            return stochastic(np.ones(size), self.step / size, 0).settled() / self.powers
        return super().settled()

    def _excess_at(self, counts: Array, initial: Array, floor: float) -> Array:
        excess, q = self._least_squares(counts, initial, floor)
        size, forgetting = len(self.powers), self.forgetting
        memory = 1 / (1 - forgetting) if forgetting < 1 else counts
        g = np.minimum(self.step / size * memory * q / (1 + q), 1)
        loss = 1 - forgetting + (2 * g - g**2 - q * (1 - g) ** 2) / size
        level = floor * g**2 * (1 + 1 / q) / loss
        if np.isinf(counts[0]):
            return np.where(loss > 0, level * q / size, np.inf)
        # With less than the RLS gain, the first samples leave part of the initial error.
        boost = self.step / size * np.min(memory)
        left = max(1 - boost, 0) ** 2 if forgetting < 1 else 0
        excess += left * np.maximum(self.powers @ initial - excess, 0)
        for k in np.flatnonzero(counts[:-1] > 1.25 * size):
            kept = (1 - loss[k]) ** (counts[k + 1] - counts[k])
            state = level[k] + (excess[k] * size / q[k] - level[k]) * kept
            excess[k + 1] = state * q[k + 1] / size
        return excess
