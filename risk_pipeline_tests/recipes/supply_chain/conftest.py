import pytest

from risk_pipeline_tests import trade


@pytest.fixture(scope="session")
def made():
    return trade.tables()


@pytest.fixture(scope="session")
def inspected(tmp_path_factory, made):
    """A trained project that no test may change."""
    return trade.trade(tmp_path_factory.mktemp("inspected"), made).run()


@pytest.fixture
def changeable(inspected, tmp_path):
    return inspected.copy(tmp_path / "copy")


@pytest.fixture(scope="session")
def page(inspected):
    return trade.client(inspected)
