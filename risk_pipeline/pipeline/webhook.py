"""Telling a team that a run or a check has failed."""

import json
import os
import urllib.request
from http.client import HTTPException

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.progress import log

SECONDS = 10


def notify(workspace: Workspace, asset: str, check: str | None, message: str) -> None:
    """POST to the URL in the workflow's variable. Such a URL is a secret, so no message repeats it."""
    variable = workspace.workflow.monitoring.webhook
    if not variable:
        return
    url = os.environ.get(variable, "")
    if not url.startswith(("https://", "http://")):
        log.warning("monitoring.webhook: the variable %s holds no http or https URL, so nobody was told.", variable)
        return
    text = f"{workspace.name}/{asset} failed{f' the check {check}' if check else ''}: {message}"
    for sign, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):  # chat tools read these as markup
        text = text.replace(sign, entity)
    body = {"text": text, "workflow": workspace.name, "asset": asset, "check": check, "message": message}
    try:
        request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=SECONDS).close()
    except (OSError, ValueError, HTTPException) as error:
        log.warning("monitoring.webhook: the call to the URL in %s failed (%s).", variable, type(error).__name__)
