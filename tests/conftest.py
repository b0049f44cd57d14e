import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")

DATA = Path(os.environ.get("ADAPTFIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of real records, which are not ours to redistribute."""
    if not DATA.is_dir():
        pytest.skip("needs the real records; set ADAPTFIT_DATA to their folder")
    return DATA
