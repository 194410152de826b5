import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def outside_data():
    """The folder of real data sets, which is not part of this repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside data sets are not at ../shared/data")
    return folder


def _server(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set; .ci/servers starts a server for it")
    return os.environ[variable]


@pytest.fixture(scope="session")
def postgresql_url():
    """A database that all tests share, so each must use table names of its own."""
    return _server("RISK_PIPELINE_TEST_POSTGRESQL")


@pytest.fixture(scope="session")
def mysql_url():
    """The same, on MariaDB."""
    return _server("RISK_PIPELINE_TEST_MYSQL")
