import numpy as np
import pytest
from scipy import signal

import adaptfit as af
from tests.surface.references import coloured, decibels, noise


def record(samples, pole):
    rng = np.random.default_rng(0)
    x = coloured(rng, samples, pole)
    return x, signal.lfilter(noise(rng, 16), 1, x) + 0.03 * noise(rng, samples)


def test_the_race_ranks_filters_as_theory_does_on_coloured_input():
    x, d = record(30_000, 0.9)
    race = af.compare(x + 10, d - 4, 16)
    entries = {entry.method: entry for entry in race.entries}
    assert set(entries) == {"lms", "nlms", "affine", "transform", "newton", "rls"}
    assert race.wiener_db == pytest.approx(decibels(0.03**2 / d.var()), abs=0.3)
    assert not race.drifting
    assert entries["rls"].floor_db < race.wiener_db + 0.3
    assert (
        entries["rls"].converged_at
        < entries["transform"].converged_at
        < entries["nlms"].converged_at
    )
    assert all(0 < entry.ns_per_sample < np.inf for entry in race.entries)
    assert [entry.floor_db for entry in race.entries] == sorted(e.floor_db for e in race.entries)


def test_floor_and_time_agree_with_a_run_and_with_theory():
    x, d = record(20_000, 0)
    race = af.compare(x, d, 16, methods=["nlms"])
    filter = af.NLMS(16, **race.entries[0].settings)
    predicted = race.surface.learning_curve(filter, 20_000)
    assert race.entries[0].converged_at == pytest.approx(
        np.argmax(predicted < 2 * predicted[-1]), rel=0.25
    )
    error = filter.process(x, d)[1][10_008:]
    assert race.entries[0].floor_db == pytest.approx(decibels(error.var() / race.power), abs=0.02)


def test_a_long_record_is_raced_where_x_is_lively():
    x, d = (np.r_[np.zeros(20_000), values] for values in record(10_000, 0))
    race = af.compare(x, d, 16, methods="rls", samples=4000)
    assert race.samples == 4000
    assert race.first_sample >= 18_000
    assert "of 30,000" in str(race)


def test_long_filters_include_the_frequency_domain():
    race = af.compare(*record(20_000, 0.5), 64, methods=["frequency", "kalman"])
    assert all(entry.floor_db < race.wiener_db + 1 for entry in race.entries)


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="methods must be"):
        af.compare(*record(100, 0), methods=["magic"])
