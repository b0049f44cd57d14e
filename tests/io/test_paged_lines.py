import numpy as np
import pytest

from adaptfit.io.paged_lines import PagedLines


@pytest.mark.parametrize("size", [0, 1, 8192, 8193, 50_000])
@pytest.mark.parametrize("breaks", [0, 0.001, 0.3, 1])
def test_paged_lines_act_as_a_list(size, breaks):
    rng = np.random.default_rng(size)
    text = "".join(rng.choice(["\n", "a", "é"], size, p=[breaks, *[(1 - breaks) / 2] * 2]))
    paged, lines = PagedLines(text), text.split("\n")
    assert (len(paged), list(paged)) == (len(lines), lines)
    for start, stop in rng.integers(0, len(lines), (20, 2)):
        assert paged[start] == lines[start]
        assert paged[start:stop] == lines[start:stop]
        assert paged[start::97] == lines[start::97]
