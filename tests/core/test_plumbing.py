import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import adaptfit as af
from adaptfit.core.blocks import ArraySource, read_padded
from adaptfit.core.checks import as_numbers, require_finite
from adaptfit.core.results import Summary
from adaptfit.core.threads import map_jobs


def test_every_public_name_loads():
    assert all(getattr(af, name).__doc__ for name in af.__all__)


@pytest.mark.parametrize("start", range(-6, 8, 2))
def test_padded_reads_are_zero_outside_the_signal(start):
    expected = np.pad(np.arange(1.0, 5), 10)[start + 10 : start + 15]
    assert_array_equal(
        read_padded(ArraySource("x", [1, 2, 3, 4]), start, start + 5)[:, 0], expected
    )


def test_masked_entries_are_missing():
    values = as_numbers("x", np.ma.masked_equal([[1, 2], [9, 4]], 9))
    with pytest.raises(ValueError, match=r"x\[1, 0\] is nan"):
        require_finite("x", values)


def test_jobs_come_back_in_order():
    def job(n):
        time.sleep(0.001 * (n % 3))
        return n

    with ThreadPoolExecutor(4) as pool:
        for options in ({"threads": 1}, {"threads": 3}, {"executor": pool}):
            assert list(map_jobs(job, range(30), **options)) == list(range(30))


def test_a_summary_keeps_text_as_text():
    page = Summary("<b>", [["<b>"], ["<b>"]], [("<b>", "<b>")], ["<b>"]).html()
    assert page.count("&lt;b&gt;") == 6


def test_an_interruption_need_not_wait_for_running_jobs():
    started, released, ended = threading.Event(), threading.Event(), threading.Event()

    def job(index):
        if not index:
            started.wait(60)
            raise KeyboardInterrupt
        started.set()
        released.wait(60)
        ended.set()

    with pytest.raises(KeyboardInterrupt):
        list(map_jobs(job, range(2), threads=2, wait=False))
    assert not ended.is_set()
    released.set()
