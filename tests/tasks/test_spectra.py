import numpy as np
import pytest

from adaptfit.core.blocks import spans
from adaptfit.tasks.spectra import Meter


def test_white_noise_halved_has_its_known_density_and_6_db_less_power():
    signal = 1e6 + np.random.default_rng(0).normal(size=(50_000, 2))
    meter = Meter(len(signal), rate=1000, resolution=2)
    for start, stop in spans(0, len(signal), 7000):
        meter.add(signal[start:stop], signal[start:stop] / 2)
    measured = meter.result()
    assert measured.frequencies[-1] == 500
    assert measured.spectra.mean(axis=1) == pytest.approx([1 / 500, 0.25 / 500], rel=0.03)
    assert measured.levels.mean(axis=1) == pytest.approx([1, 0.25], rel=0.03)
    assert measured.reduction_db == pytest.approx(6.02, abs=0.01)
