import os
import uuid
from pathlib import Path

import pytest
import sqlalchemy as sa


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


class Database:
    """A database as its other users see it, with a prefix that keeps one test's tables apart."""

    def __init__(self, url):
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        self.kind, self.prefix = self.engine.dialect.name, f"t{uuid.uuid4().hex[:8]}_"

    def run(self, sql, rows=None):
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(sql.replace("@", self.prefix)), rows)
            return [tuple(row) for row in result] if result.returns_rows else None


@pytest.fixture(params=["sqlite", "postgresql", "mysql"])
def database(request, tmp_path, monkeypatch):
    """Each kind of database in turn, at the URL ${TEST_DB}."""
    local = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/test.db" if local else request.getfixturevalue(f"{request.param}_url")
    monkeypatch.setenv("TEST_DB", url)
    database = Database(url)
    yield database
    for name in sa.inspect(database.engine).get_table_names():
        if name.startswith(database.prefix):
            database.run(f"DROP TABLE {name}")
