"""Projects whose last rows are held back, so that they can be sent live and then compared with the night's."""

import pytest

from risk_pipeline_tests.conftest import Database
from risk_pipeline_tests.live.traffic import HELD_BACK, ROWS, rich_project
from risk_pipeline_tests.projects import Project


@pytest.fixture(scope="session")
def _plain(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("plain"), ROWS[:-HELD_BACK], derive=None).run()


@pytest.fixture
def plain(_plain, tmp_path):
    return _plain.copy(tmp_path / "project")


@pytest.fixture(scope="session")
def _rich(tmp_path_factory):
    return rich_project(tmp_path_factory.mktemp("rich"))


@pytest.fixture
def rich(_rich, tmp_path):
    return _rich.copy(tmp_path / "project")


@pytest.fixture
def shared_journal(postgresql_url, monkeypatch):
    """A value for `journal`: a schema of this test's own."""
    database = Database(postgresql_url)
    database.run("create schema @live")
    monkeypatch.setenv("JOURNAL_URL", f"{postgresql_url}?options=-csearch_path%3D{database.prefix}live")
    yield "${JOURNAL_URL}"
    database.run("drop schema @live cascade")
