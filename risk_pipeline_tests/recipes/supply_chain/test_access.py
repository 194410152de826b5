import pytest
from click.testing import CliRunner

from risk_pipeline.cli import main
from risk_pipeline.errors import UserError
from risk_pipeline.server.access import MOST_BYTES, VARIABLES, Access
from risk_pipeline_tests import trade

SECRET = "口令 for this test"


@pytest.fixture(autouse=True)
def no_secret(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def serve(inspected, monkeypatch):
    """The command, up to the point where it would listen."""
    listened = []
    monkeypatch.chdir(inspected.folder)
    monkeypatch.setattr("uvicorn.run", lambda app, host, **_: listened.append(host))
    return lambda *options: (CliRunner().invoke(main, ["serve", *options]), listened)


def test_it_listens_on_loopback_by_default(serve):
    result, listened = serve()
    assert result.exit_code == 0 and listened == ["127.0.0.1"]


@pytest.mark.parametrize(
    "options", [("--host", "0.0.0.0"), ("--host", "::"), ("--host", ""), ("--allow-host", "risk.example")]
)
def test_it_refuses_to_go_further_without_a_secret(serve, options):
    result, listened = serve(*options)
    assert result.exit_code == 1 and "RISK_PIPELINE_PASSWORD" in result.output and not listened


def test_a_short_secret_is_refused(monkeypatch):
    monkeypatch.setenv("RISK_PIPELINE_TOKEN", "abc")
    with pytest.raises(UserError, match="too short"):
        Access.for_listening("127.0.0.1")


def test_every_path_needs_the_secret(inspected, monkeypatch):
    monkeypatch.setenv("RISK_PIPELINE_PASSWORD", SECRET)
    monkeypatch.setenv("RISK_PIPELINE_TOKEN", "token-for-this-test")
    access = Access.for_listening("127.0.0.1", ["Risk.example"])
    page = trade.client(inspected, access)
    for path in ("/", "/firms.csv", "/api/about", "/openapi.json", "/static/page.css"):
        assert page.get(path).status_code == page.get(path, auth=("officer", "wrong")).status_code == 401
        assert page.get(path, auth=("officer", SECRET)).status_code == 200
    bearer = {"Authorization": "Bearer token-for-this-test"}
    assert page.get("/api/about", headers=bearer | {"Host": "risk.example:8000"}).status_code == 200
    assert page.get("/api/about", headers=bearer | {"Host": "other.example"}).status_code == 400
    assert page.get("/", headers={"Authorization": "Basic %%%"}).status_code == 401
    assert SECRET not in repr(access)


def test_other_host_names_and_large_requests_are_refused(page):
    hosts = {"localhost:8000": 200, "[::1]:8000": 200, "localhost.example": 400, "": 400}
    assert {host: page.get("/api/about", headers={"Host": host}).status_code for host in hosts} == hosts
    assert page.post("/api/assess", json={"owners": "x" * MOST_BYTES}).status_code == 413
    assert page.post("/api/assess", content=iter([b"{}"])).status_code == 411
    assert "default-src 'none'" in page.get("/").headers["Content-Security-Policy"]
