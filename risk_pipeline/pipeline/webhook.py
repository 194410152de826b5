"""Telling a team that a run or a check has failed. An alert waits in the store until it has been delivered."""

import json
import os
import time
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.pipeline.alert_formats import Alert, reports_error, request_body
from risk_pipeline.progress import log
from risk_pipeline.store.folder import signature, write_durably

TIMEOUT_SECONDS = 10
PAUSE_SECONDS = (1, 3)  # before the second and the third attempt
LONGEST_PAUSE_SECONDS = 30  # a webhook that asks for more is left until the next run


class _Undelivered(Exception):
    """Its text never holds the URL or the answer, since the URL is a secret and the answer may repeat it."""

    def __init__(self, reason: str, *, may_pass: bool = True, retry_after: str = "") -> None:
        super().__init__(reason)
        self.may_pass = may_pass  # the fault is the webhook's, so another alert would meet it too
        self.retry_after = int(retry_after) if retry_after.isdecimal() else 0


def notify(workspace: Workspace, asset: str, check: str | None, message: str) -> None:
    """Raise an alert, and deliver all that are waiting. One that is already waiting is not kept twice."""
    if not workspace.workflow.monitoring.webhook:
        return
    alert = Alert(workspace.name, asset, check, message, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")
    path = _folder(workspace) / f"{signature(asset, check, message)}.json"
    try:
        if not path.exists():
            _keep(alert, path)
    except OSError:  # a full disk is just what the team should hear of
        try:
            _send(alert, workspace)
        except _Undelivered as failure:
            log.warning("monitoring.webhook: an alert could be neither kept nor delivered: %s.", failure)
    else:
        deliver(workspace)


def deliver(workspace: Workspace) -> int:
    """Post the waiting alerts, oldest first, and return how many still wait. It needs no run and never raises."""
    if not workspace.workflow.monitoring.webhook or not _waiting(workspace):
        return 0
    reason = "another process is delivering"
    with suppress(OSError), FileLock(_folder(workspace) / ".lock", timeout=LONGEST_PAUSE_SECONDS):
        for path, alert in _waiting(workspace).items():
            try:
                _send(alert, workspace)
                path.unlink()
            except _Undelivered as failure:
                reason = str(failure)
                if failure.may_pass:
                    break
    if count := len(_waiting(workspace)):
        log.warning(
            "monitoring.webhook: %s could not be posted to the URL in %s (%s). The next run tries again.",
            "an alert" if count == 1 else f"{count} alerts",
            workspace.workflow.monitoring.webhook,
            reason,
        )
    return count


def redact(workspace: Workspace) -> None:
    """Remove the messages of the waiting alerts, which may quote the ids of people who are being erased."""
    for path, alert in _waiting(workspace).items():
        _keep(replace(alert, message="(its details were removed by an erasure)"), path)


def _folder(workspace: Workspace) -> Path:
    return workspace.store / "alerts"


def _keep(alert: Alert, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        write_durably(draft, json.dumps(asdict(alert), ensure_ascii=False))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _waiting(workspace: Workspace) -> dict[Path, Alert]:
    found = []
    for path in _folder(workspace).glob("*.json"):
        with suppress(OSError, ValueError, TypeError):  # delivered meanwhile, or not ours
            alert = Alert(**json.loads(path.read_bytes()))
            found.append((alert.time, path.stat().st_mtime_ns, path, alert))
    return {path: alert for *_, path, alert in sorted(found)}


def _send(alert: Alert, workspace: Workspace) -> None:
    url = os.environ.get(str(workspace.workflow.monitoring.webhook), "").strip()
    if not url.startswith(("https://", "http://")):
        raise _Undelivered("the variable holds no http or https URL")
    for pause in PAUSE_SECONDS:
        try:
            return _post(alert, url)
        except _Undelivered as failure:
            if not failure.may_pass or failure.retry_after > LONGEST_PAUSE_SECONDS:
                raise
            time.sleep(max(pause, failure.retry_after))
    return _post(alert, url)


def _post(alert: Alert, url: str) -> None:
    try:
        body = json.dumps(request_body(alert, urlsplit(url).hostname or ""), ensure_ascii=False).encode()
        request = urllib.request.Request(url, body, {"Content-Type": "application/json; charset=utf-8"})
        with urllib.request.build_opener(_PostAgain).open(request, timeout=TIMEOUT_SECONDS) as response:
            answer = response.read(2**16)
    except urllib.error.HTTPError as error:
        may_pass = error.code in (408, 429) or error.code >= 500
        retry_after = error.headers.get("Retry-After", "")
        raise _Undelivered(f"it answered {error.code}", may_pass=may_pass, retry_after=retry_after) from None
    except (OSError, ValueError, HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        raise _Undelivered(type(cause).__name__) from None
    if reports_error(answer):
        raise _Undelivered("its answer reports an error")


class _PostAgain(urllib.request.HTTPRedirectHandler):
    """urllib follows a redirect with a GET, which drops the alert. Nor may an alert leave its host, or TLS."""

    def redirect_request(self, request: urllib.request.Request, *response: Any) -> urllib.request.Request | None:
        old, new = urlsplit(request.full_url), urlsplit(response[-1])
        if new.hostname != old.hostname or new.scheme not in (old.scheme, "https"):
            return None
        return urllib.request.Request(new.geturl(), request.data, request.headers)
