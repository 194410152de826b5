import os
import socket
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import sqlalchemy as sa

from risk_pipeline_tests.relay import Relay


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
    """Each kind of database in turn, at the URL ${TEST_DB}. With `_replicated`, one that insists on primary keys."""
    local = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/test.db" if local else _server(f"RISK_PIPELINE_TEST_{request.param.upper()}")
    monkeypatch.setenv("TEST_DB", url)
    database = Database(url)
    yield database
    for name in sa.inspect(database.engine).get_table_names():
        if name.startswith(database.prefix):
            database.run(f"DROP TABLE {name}{' CASCADE' * (database.kind == 'postgresql')}")


@pytest.fixture(scope="session", autouse=True)
def _no_cloud():
    """S3 clients find keys, a region and an endpoint that refuses them, so no test looks beyond this machine."""
    with socket.socket() as unanswered, pytest.MonkeyPatch.context() as patch:
        unanswered.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.startswith(("AWS_", "PYICEBERG_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{unanswered.getsockname()[1]}",
            "AWS_ACCESS_KEY_ID": "nobody",
            "AWS_SECRET_ACCESS_KEY": uuid.uuid4().hex,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
            "NO_PROXY": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        yield


class Bucket:
    """A folder of its own on the S3 server. The product reaches it through `relay`, and `files` goes straight there."""

    def __init__(self, files, relay):
        self.files, self.relay, self.url = files, relay, f"s3://risk/{uuid.uuid4().hex[:8]}"


@pytest.fixture
def bucket(monkeypatch):
    server = urlsplit(_server("RISK_PIPELINE_TEST_S3"))
    s3fs = pytest.importorskip("s3fs")
    s3fs.S3FileSystem.clear_instance_cache()  # PyIceberg's would still ask the last test's relay
    endpoint = f"http://127.0.0.1:{server.port}"
    files = s3fs.S3FileSystem(
        endpoint_url=endpoint, key=server.username, secret=server.password, use_listings_cache=False
    )
    files.makedirs("risk", exist_ok=True)
    with Relay(server.port) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", server.username)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.password)
        yield Bucket(files, relay)
