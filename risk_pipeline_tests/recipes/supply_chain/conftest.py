import shutil

import pytest
import yaml

from risk_pipeline_tests import trade
from risk_pipeline_tests.projects import Project


@pytest.fixture(scope="session")
def made():
    return trade.tables()


@pytest.fixture(scope="session")
def inspected(tmp_path_factory, made):
    """A trained project that no test may change."""
    return trade.trade(tmp_path_factory.mktemp("inspected"), made).run()


@pytest.fixture(scope="session")
def customs(tmp_path_factory, outside_data):
    """The same on the Korea Customs Service's declarations."""
    project = Project(tmp_path_factory.mktemp("customs"))
    project.settings = {}
    shutil.copytree(outside_data / "customs", project.raw("customs"), copy_function=shutil.copyfile)
    project.set(**yaml.safe_load((outside_data.parent / "workflows" / "customs.yaml").read_text()))
    return project.set(models={"challenger": False}).run()


@pytest.fixture
def changeable(inspected, tmp_path):
    return inspected.copy(tmp_path / "copy")


@pytest.fixture(scope="session")
def page(inspected):
    return trade.client(inspected)
