import pytest

from risk_pipeline_tests.projects import Project, payments


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    """A trained project that no test may change."""
    return Project(tmp_path_factory.mktemp("original"), payments()).run()


@pytest.fixture
def trained(original, tmp_path):
    return original.copy(tmp_path / "trained")
