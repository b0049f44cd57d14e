"""The settings that filters choose for themselves, which the theory in `surface` must know too."""

# Of the step limit 2/tr R, a tenth: the error settles 10% above its minimum.
STEP_SHARE = 0.2
# Of a transform coefficient's natural power, the share that is added to its measured power.
BAND_RIDGE = 1e-3


def band_forgetting(taps: int) -> float:
    """For the running power of each transform coefficient."""
    return 1 - 1 / max(100, 2 * taps)


def matrix_forgetting(size: int) -> float:
    """For a running correlation matrix over `size` weights."""
    return 1 - 1 / max(1000, 20 * size)
