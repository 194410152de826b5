import uuid

import pytest
import sqlalchemy as sa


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
