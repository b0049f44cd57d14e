"""What `cancel` returns."""

from dataclasses import dataclass, field

from adaptfit.core.checks import Array
from adaptfit.core.results import Result, Summary
from adaptfit.tasks.spectra import BeforeAfter


@dataclass(frozen=True, eq=False)
class Cancellation(Result):
    """A cleaned signal, and what was taken out of it.

    `delay` is how many samples the interference lags its reference at the start, and `drift_ppm`
    how many samples that grows by in a million. They describe the strongest interference, as do
    `taps` and `path`. `reduction_db` compares the variances before and after, speech and all.
    """

    cleaned: Array | None = field(repr=False)  # None if it went to a sink
    delay: int
    drift_ppm: float
    reduction_db: float
    taps: int  # 0 if nothing was removed
    method: str
    rate: float | None
    message: str
    # For each channel and reference. None where no interference was found.
    delays: list[list[int] | None]
    path: Array = field(repr=False)  # (taps, references), in signal units per reference unit
    lags: Array = field(repr=False)  # each tap's delay in samples at the start
    measured: BeforeAfter = field(repr=False)

    def summary(self) -> Summary:
        if not self.taps:
            return Summary("Nothing was cancelled", notes=[self.message])
        facts = [
            ("delay", self._samples(self.delay)),
            ("drift", f"{self.drift_ppm:.1f} ppm"),
            ("filter", f"{self.method}, {self._samples(self.taps, 'taps')}"),
            ("reduction", f"{self.reduction_db:.1f} dB"),
        ]
        return Summary("Cancellation", facts=facts, notes=[self.message])

    def _samples(self, count: int, unit: str = "samples") -> str:
        if self.rate is None:
            return f"{count} {unit}"
        seconds = count / self.rate
        time = f"{1000 * seconds:.1f} ms" if abs(seconds) < 10 else f"{seconds:.4g} s"
        return f"{count} {unit} ({time})"
