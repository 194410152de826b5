import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import jsonschema
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from risk_pipeline.api import Results
from risk_pipeline.server import service
from risk_pipeline.server.access import Access
from risk_pipeline.server.app import create_app
from risk_pipeline_tests.live.test_recording import COUNTING, SENT, burst
from risk_pipeline_tests.live.traffic import HELD_BACK, ISSUED, RICH_ROWS, ROWS, as_json, plainly

ROW = as_json(burst(1))[0]


@contextmanager
def served(project, access=None):
    with TestClient(create_app(project.workspace(), access or Access()), "http://127.0.0.1") as client:
        yield client


def soon(holds):
    for _ in range(1200):
        with suppress(httpx.TransportError):
            if holds():
                return
        time.sleep(0.05)
    pytest.fail("it never happened")


@contextmanager
def process(project):
    """The command, which is killed when the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "risk_pipeline", "serve", "--port", str(port)]
    with subprocess.Popen(command, cwd=project.folder) as server:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                soon(lambda: server.poll() is not None or client.get("/health").status_code == 200)
                yield client
        finally:
            server.kill()


def post(client, row):
    answer = client.post("/api/score", json=row)
    assert answer.status_code == 200, answer.text
    return answer.json()


@pytest.mark.parametrize("servers", [1, 2])
def test_a_replay_with_a_kill_and_a_night_gives_the_backfills_scores(plain, request, servers):
    """One server on SQLite, or two that take turns on PostgreSQL."""
    backfill = plain.copy(plain.folder.with_name("backfill")).write(ROWS)
    backfill.rescore()
    plain.set(journal=request.getfixturevalue("shared_journal") if servers == 2 else None)
    rows, answers = as_json(SENT), []
    with ExitStack() as others:
        clients = [others.enter_context(process(plain)) for _ in range(servers - 1)]
        with process(plain) as first:
            answers += [post([first, *clients][at % servers], row) for at, row in enumerate(rows[:40])]
        clients.append(others.enter_context(process(plain)))
        assert post(clients[-1], rows[38] | {"amount": 1}) == answers[38]
        with ThreadPoolExecutor(1) as pool:
            night = pool.submit(plain.write(ROWS[: 30 - HELD_BACK]).rescore)
            answers += [post(clients[at % servers], row) for at, row in enumerate(rows[40:80])]
            night.result()
        soon(
            lambda: all(each.get("/api/status").json()["stored_until"][:19] == rows[29]["at"][:19] for each in clients)
        )
        answers += [post(clients[at % servers], row) for at, row in enumerate(rows[80:])]
    night = backfill.table("scores").loc[SENT["id"]]
    assert plainly(pd.DataFrame(answers), ISSUED) == plainly(night, ISSUED)
    plain.write(ROWS).rescore()
    assert plain.results["scores"].figures["live_rows_compared"] == HELD_BACK and not plain.results["scores"].problems


def test_bad_input_is_refused_by_name_and_nothing_is_kept(plain):
    def refusal(body, kind="application/json", path="/api/score"):
        text = body if isinstance(body, str | bytes) else json.dumps(body)
        answer = client.post(path, content=text, headers={"content-type": kind})
        return answer.status_code, answer.json()["detail"]

    faults = {"amount": ["much", [1], {"a": 1}], "at": ["soon", None, 5], "id": [None, 1.5, "x"], "card": ["seven"]}
    with served(plain) as client:
        for name, value in ((name, value) for name, values in faults.items() for value in values):
            status, text = refusal(ROW | {name: value})
            assert status == 422 and f"'{name}'" in text and "row 1" not in text, (name, value, text)
        for name in ROW.keys() - {"channel"}:
            status, text = refusal({each: value for each, value in ROW.items() if each != name})
            assert status == 422 and f"'{name}'" in text
        assert refusal('{"id": 1, "id": 2}') == (
            422,
            "The field 'id' is given twice, or has a control character in its name.",
        )
        assert [refusal(body)[0] for body in ("{", "", b"\xff", "[" * 50_000, [ROW], "7", {})] == [400] * 4 + [422] * 3
        assert (
            refusal(ROW, "text/plain")[0] == refusal({}, "application/x-www-form-urlencoded", "/api/labels")[0] == 415
        )
        for label, word in [
            ({"verdict": "bad"}, "'id'"),
            ({"id": 1}, "verdict"),
            ({"id": "x1", "verdict": "bad"}, "'id'"),
            ({"id": 1, "verdict": "bad", "at": "soon"}, "'at'"),
            ({"id": 1, "verdit": "bad"}, "Did you"),
        ]:
            assert word in refusal([{"id": 1, "verdict": "good"}, label], path="/api/labels")[1]
        assert client.post("/api/score", json=ROW | {"note": "x" * 300_000}).status_code == 413
        assert not (plain.store / "recorded" / "labels.sqlite").exists()
        assert not Results("pay", plain.folder).log()["live"].any()
        odd = json.dumps(ROW | {"amount": float("nan"), "channel": "\ud800"})
        assert client.post("/api/score", content=odd, headers={"content-type": "application/json"}).status_code == 200
        assert (
            post(client, ROW | {"id": 7, "amount": None, "channel": "电话", "basket": [1], "extra": {"a": 1}})["id"]
            == 7
        )


def test_only_the_same_site_or_the_token_may_write(plain):
    token, elsewhere = {"authorization": "Bearer long enough"}, {"origin": "http://other.test"}
    with served(plain, Access(secrets=("long enough",))) as client:
        for path, body in (("/api/score", ROW), ("/api/labels", {"id": 1, "verdict": "bad"})):
            assert client.post(path, json=body).status_code == 401
            assert client.post(path, json=body, headers=elsewhere, auth=("", "long enough")).status_code == 403
            assert (
                client.post(path, json=body, headers=elsewhere | {"authorization": "Bearer wrong"}).status_code == 403
            )
            assert client.post(path, json=body, headers=elsewhere | token).status_code == 200
        assert [client.get(path).status_code for path in ("/metrics", "/api/status", "/openapi.json")] == [401] * 3
        assert client.get("/health", headers={"host": "10.0.0.7"}).json() == {"status": "ok"}


def test_the_description_fits_real_rows_and_answers_and_metrics_count_them(rich):
    row = as_json(RICH_ROWS.dropna()[-1:].astype({"card": int}))[0]
    with served(rich) as client:
        answers = [post(client, each := row | {"logins": [{"when": row["at"], "tries": 2}]}), post(client, row)]
        client.post("/api/score", json={})
        schemas = client.get("/openapi.json").json()["components"]["schemas"]
        lines = dict(line.rsplit(" ", 1) for line in client.get("/metrics").text.splitlines() if line[0] != "#")
    jsonschema.validate(each, schemas["Row"])
    jsonschema.validate(answers[0], schemas["Score"])
    assert set(schemas["Row"]["required"]) == row.keys() and list(schemas["Score"]["properties"]) == list(answers[0])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(row | {"logins": [{"when": row["at"], "tries": "two"}]}, schemas["Row"])
    wanted = {'requests_total{status="200"}': 2, 'requests_total{status="422"}': 1, "repeats_total": 1}
    wanted |= {'request_seconds_bucket{le="+Inf"}': 3, "model_version": 1, "problems": 0}
    assert {name: float(lines[f"risk_pipeline_{name}"]) for name in wanted} == wanted


def test_overload_is_refused_at_once_and_a_bad_row_in_the_queue_fails_no_other(plain, monkeypatch):
    monkeypatch.setattr(service, "MOST_WAITING", 3)
    monkeypatch.setattr(service, "LONGEST_WAIT", 60)
    rows = as_json(burst(5))
    rows[2]["amount"] = "much"
    with served(plain.set(decisions=COUNTING)) as client, ThreadPoolExecutor(4) as pool:
        working, waiting = client.app.state.service, []
        with working.issuer.route.lock:  # as if a row took very long
            for at, row in enumerate(rows[:4]):
                waiting.append(pool.submit(client.post, "/api/score", json=row))
                soon(lambda at=at: working._busy_since and working.waiting == at)
            refused = client.post("/api/score", json=rows[4])
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert [each.result().json().get("rule") for each in waiting] == ["1 today", "2 today", None, "3 today"]
        assert post(client, rows[4])["rule"] == "4 today"


def test_the_server_answers_through_a_broken_file_a_new_version_and_a_lost_connection(plain, shared_journal):
    plain.set(journal=shared_journal)
    with served(plain) as client:
        answers, stop = [post(client, ROW)], threading.Event()

        def keep_sending():
            while not stop.wait(0.05):
                answers.append(post(client, ROW | {"id": 100_000 + len(answers)}))

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(keep_sending)
            try:
                (plain.folder / "workflows" / "pay.yaml").write_text("recipe: [")
                soon(lambda: "pay.yaml" in str(client.get("/api/status").json()["problems"]))
                assert client.get("/health").status_code == 200
                plain.set(history={"windows": ["2d"]}).run().set(model_version=2)
                soon(lambda: sending.done() or answers[-1]["model_version"] == 2)
            finally:
                stop.set()
            sending.result()
        assert not client.get("/api/status").json()["problems"]
        client.app.state.service.issuer.route.recorded.journal._connection.close()
        post(client, ROW | {"id": 1})
    assert Results("pay", plain.folder).log()["live"].sum() == len(answers) + 1


def test_a_journal_that_cannot_be_written_is_a_503_and_no_answer(plain):
    with served(plain) as client:
        post(client, ROW)
        (plain.store / "recorded").rename(plain.store / "away")
        (plain.store / "recorded").write_text("")
        assert client.post("/api/score", json=ROW | {"id": 1}).status_code == 503
        soon(lambda: client.get("/health").status_code == 503)
        (plain.store / "recorded").unlink()
        (plain.store / "away").rename(plain.store / "recorded")
        soon(lambda: client.get("/health").status_code == 200)
        post(client, ROW | {"id": 1})
