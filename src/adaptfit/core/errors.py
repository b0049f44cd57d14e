"""The failures that are not bad input. Bad input raises `ValueError`."""

from typing import Any


class DivergenceError(ArithmeticError):
    """A filter ran away. It keeps the state that it had before the call.

    `sample` is the index in the block where this showed, and `stable_step` a step that would hold.
    """

    def __init__(self, message: str, sample: int = 0, stable_step: float | None = None) -> None:
        super().__init__(message)
        self.sample = sample
        self.stable_step = stable_step


class ConvergenceError(RuntimeError):
    """A solver stopped without a verified answer. `result` holds the best point so far."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a solver. `result` holds the best point so far."""

    def __init__(self, result: Any = None) -> None:
        super().__init__("interrupted; this exception's .result holds the best point so far")
        self.result = result
