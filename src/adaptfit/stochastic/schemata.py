"""Schemata: patterns of bits, and what the schema theorem promises of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, as_numbers, check_count, check_number
from adaptfit.stochastic.selection import Selection


@dataclass(frozen=True)
class Schema:
    """A pattern such as "1*0*01**", in which * matches either bit."""

    pattern: str

    def __post_init__(self) -> None:
        if not isinstance(self.pattern, str) or not self.pattern or self.pattern.strip("01*"):
            raise ValueError(f"a schema is text made of 0, 1 and *, not {self.pattern!r}")

    @property
    def _fixed(self) -> Array:
        return np.flatnonzero(self._symbols != ord("*"))

    @property
    def _symbols(self) -> Array:
        return np.frombuffer(self.pattern.encode(), np.uint8)

    @property
    def order(self) -> int:
        """The number of fixed bits."""
        return len(self._fixed)

    @property
    def defining_length(self) -> int:
        """The last fixed position minus the first."""
        return int(np.ptp(self._fixed)) if self.order else 0

    @property
    def instances(self) -> int:
        """The number of strings that match."""
        return 2 ** (len(self.pattern) - self.order)

    def matches(self, strings: ArrayLike) -> Array:
        """Which strings match. They are bits shaped (..., length), or text such as "10010111"."""
        bits = np.asarray(strings)
        if bits.dtype.kind == "U":
            bits = np.ascontiguousarray(bits[..., None]).view("U1")
            valid, bits = np.isin(bits, ("0", "1")).all(), bits == "1"
        else:
            valid = np.isin(bits, (0, 1)).all()
        if not valid or bits.shape[-1:] != (len(self.pattern),):
            raise ValueError(
                f"strings must hold {len(self.pattern)} bits each, all 0 or 1, to match the schema"
            )
        return (bits[..., self._fixed] == (self._symbols[self._fixed] == ord("1"))).all(axis=-1)

    def survival(
        self, crossover_rate: float, mutation_rate: float, *, cuts: int | None = 1
    ) -> float:
        """At least this share of matching parents leaves a matching child.

        Crossover makes `cuts` cuts, or is uniform if that is None.
        """
        return self._survival(crossover_rate, mutation_rate, self.disruption(cuts))

    def disruption(self, cuts: int | None = 1) -> float:
        """At most this share of crossovers parts the fixed bits."""
        if cuts is None:
            return 1 - 0.5 ** max(self.order - 1, 0)
        # They stay together if every cut falls outside the defining length.
        gaps = len(self.pattern) - 1
        left = gaps - np.arange(min(check_count("cuts", cuts), gaps))
        return float(1 - np.prod(np.maximum(1 - self.defining_length / left, 0)))

    def bound(
        self,
        strings: ArrayLike,
        fitness: ArrayLike,
        *,
        crossover_rate: float,
        mutation_rate: float,
        selection: str = "roulette",
        tournament: int = 2,
        pressure: float = 2.0,
        cuts: int | None = 1,
        mates: bool = False,
    ) -> float:
        """The theorem's lower bound on the expected number of matches one generation ahead.

        `mates=True` tightens it, since crossing with another match does no harm.
        """
        matching = self.matches(strings)
        values = as_numbers("fitness", fitness).astype(float)
        if matching.ndim != 1 or values.shape != matching.shape or not len(values):
            raise ValueError(f"fitness must hold one value for each string, not {values.shape}")
        rule = Selection.checked(selection, tournament, pressure)
        share = rule.probabilities(np.where(np.isnan(values), -np.inf, values))[matching].sum()
        disruption = self.disruption(cuts) * (1 - share if mates else 1)
        return (
            len(values) * float(share) * self._survival(crossover_rate, mutation_rate, disruption)
        )

    def _survival(self, crossover_rate: float, mutation_rate: float, disruption: float) -> float:
        crossed = check_number("crossover_rate", crossover_rate, 0, 1, "[]")
        flipped = check_number("mutation_rate", mutation_rate, 0, 1, "[]")
        return float((1 - crossed * disruption) * (1 - flipped) ** self.order)
