from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def outside_data():
    """The folder of real data sets, which is not part of this repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside data sets are not at ../shared/data")
    return folder
