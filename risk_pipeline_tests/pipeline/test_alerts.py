import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from risk_pipeline.pipeline import webhook
from risk_pipeline.pipeline.alert_formats import Alert, request_body
from risk_pipeline_tests.projects import Project

OK = (200, {}, "ok")


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answers.pop(0) if self.server.answers else OK
        if answer is None:  # the connection drops
            return
        if answer[0] < 300 and answer in self.server.receipts:
            self.server.taken.append((self.path, body))
        self.send_response(answer[0])
        for name, value in answer[1].items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer[2].encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.answers, server.taken, server.receipts, server.pauses, server.logged = [], [], [OK], [], []
        server.messages = lambda: [body["message"] for _, body in server.taken]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/secret")
        monkeypatch.setattr(webhook, "time", SimpleNamespace(sleep=server.pauses.append))
        monkeypatch.setattr(webhook.log, "warning", lambda text, *values: server.logged.append(text % values))
        yield server
        server.shutdown()


@pytest.fixture
def workspace(tmp_path):
    return Project(tmp_path, monitoring={"webhook": "HOOK"}).workspace()


FAULTS = [
    None,
    (500, {}, ""),
    (429, {}, ""),
    (200, {}, '{"ok": false, "error": "channel_not_found"}'),
    (200, {}, '{"errcode": 310000, "errmsg": "/secret"}'),
    (200, {}, "Microsoft Teams endpoint returned HTTP error 429"),
    (200, {}, "<html><form>Sign in</form></html>"),
]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(hook, workspace, fault):
    hook.answers = [fault, fault]
    webhook.notify(workspace, "rows", None, "one")
    assert (hook.messages(), hook.logged, webhook.deliver(workspace)) == (["one"], [], 0)


@pytest.mark.parametrize("fault", [*FAULTS, (404, {}, "no_service"), (301, {}, "")])
def test_alerts_wait_until_they_are_delivered_once_and_in_order(hook, workspace, fault):
    hook.answers = [fault] * 100
    for message in ("one", "two", "one", "three"):
        webhook.notify(workspace, "rows", None, message)
    assert "3 alerts" in hook.logged[-1] and "HOOK" in hook.logged[-1]
    assert "secret" not in str(hook.logged) + "".join(p.read_text() for p in workspace.store.root.rglob("*.json"))
    hook.answers = []
    assert [webhook.deliver(workspace) for _ in range(2)] == [0, 0]
    assert hook.messages() == ["one", "two", "three"]


@pytest.mark.parametrize("body", ["", "1", '{"ok": true, "error": null}', '{"errcode": 0}', '{"code": 200}'])
def test_the_usual_receipts_count_as_delivered(hook, workspace, body):
    hook.answers, hook.receipts = [(202, {}, body)], [OK, (202, {}, body)]
    webhook.notify(workspace, "rows", None, "error")
    assert (hook.messages(), hook.pauses) == (["error"], [])


def test_retry_after_is_obeyed_unless_it_would_hold_up_the_run(hook, workspace):
    hook.answers = [(429, {"Retry-After": "7"}, ""), (429, {"Retry-After": "3600"}, "")]
    webhook.notify(workspace, "rows", None, "one")
    assert (hook.pauses, hook.taken) == ([7], [])


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_followed_with_the_alert_but_not_to_another_host(hook, workspace, status):
    hook.answers = [(status, {"Location": f"http://localhost:{hook.server_port}/other"}, "")]
    webhook.notify(workspace, "rows", None, "one")
    hook.answers = [(status, {"Location": "/moved"}, "")]
    webhook.deliver(workspace)
    assert [(path, body["message"]) for path, body in hook.taken] == [("/moved", "one")]


def test_a_refused_alert_does_not_hold_up_the_others(hook, workspace):
    hook.answers = [(400, {}, "")] * 2
    webhook.notify(workspace, "rows", None, "one")
    webhook.notify(workspace, "rows", None, "two")
    assert hook.messages() == ["two"]


def test_an_alert_waits_for_its_variable_and_forgets_erased_people(hook, workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("HOOK")
        webhook.notify(workspace, "rows", "unique_ids", "ann@example.com is there twice")
    webhook.redact(workspace)
    webhook.deliver(workspace)
    assert hook.taken[0][1]["check"] == "unique_ids" and "ann@" not in str(hook.taken)


def test_a_store_that_cannot_be_written_does_not_silence_the_alert(hook, workspace):
    workspace.store.root.mkdir(parents=True)
    (workspace.store / "alerts").touch()
    webhook.notify(workspace, "rows", None, "the disk is full")
    assert hook.messages() == ["the disk is full"]


def test_users_text_is_no_markup_in_slack_or_teams_and_fits():
    alert = Alert("pay", "rows", "unique_ids", "<!channel> & [a](b)", "2024-01-01T00:00:00Z")
    text = "pay/rows failed the check unique_ids: &lt;!channel&gt; &amp; [a](b)"
    assert request_body(alert, "hooks.slack.com") == {"text": text, "mrkdwn": False}
    teams = request_body(alert, "prod-1.westeurope.logic.azure.com")
    [attachment] = teams["attachments"]
    assert (teams["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    assert attachment["content"]["body"][0]["inlines"] == [
        {"type": "TextRun", "text": "pay/rows failed the check unique_ids: <!channel> & [a](b)"}
    ]
    for message in ("数" * 100_000, "a\n" * 100_000, "&" * 100_000):
        body = request_body(Alert("pay", "rows", None, message, alert.time), "")
        assert len(json.dumps(body, ensure_ascii=False).encode()) < 28_000


def test_a_failed_night_reaches_the_team_once_the_webhook_is_back(hook, trained):
    def night():
        command = [sys.executable, "-m", "risk_pipeline", "rescore", "pay"]
        return subprocess.run(command, cwd=trained.folder, capture_output=True, text=True)

    trained.set(monitoring={"webhook": "HOOK"}).rescore()
    trained.raw("payments.csv").rename(aside := trained.folder / "aside")
    hook.answers = [(404, {}, "no_service")] * 10
    failed = night()
    assert failed.returncode and "could not be posted" in failed.stdout + failed.stderr and not hook.taken
    aside.rename(trained.raw("payments.csv"))
    hook.answers = []
    assert night().returncode == 0
    [message] = hook.messages()
    assert "No file matches" in message
