"""What is posted to a webhook, and how its answer is understood."""

import html
import json
import re
from dataclasses import asdict, dataclass
from typing import Any

LONGEST_TEXT, MOST_LINES = 2000, 30  # Teams refuses a message of over 28 kB
_SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")


@dataclass(frozen=True)
class Alert:
    workflow: str
    asset: str
    check: str | None
    message: str
    time: str  # when it was first raised, in UTC


def request_body(alert: Alert, host: str) -> dict[str, Any]:
    """Slack reads `text`, Teams reads the Adaptive Card, and a team's own receiver reads the alert's fields."""
    check = f" the check {alert.check}" if alert.check else ""
    text = f"{alert.workflow}/{alert.asset} failed{check}: {alert.message}"
    text = text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…"
    body: dict[str, Any] = {"text": html.escape(text, quote=False)}  # Slack reads <...> as a link or a mention
    if host in _SLACK_HOSTS:  # to which `attachments` means something else
        return body | {"mrkdwn": False}
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [  # a TextRun, unlike a TextBlock, is not read as Markdown
            {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]}
            for line in (*filter(None, text.split("\n", MOST_LINES)), alert.time)
        ],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    fields = asdict(alert) | {"message": alert.message[:LONGEST_TEXT]}
    return body | fields | {"type": "message", "attachments": [attachment]}


def reports_error(answer: bytes) -> bool:
    """Whether an answer with a status of success says, in its body, that the alert was not taken."""
    try:
        fields = json.loads(answer)
    except ValueError:
        fields = None
    if not isinstance(fields, dict):  # a page is no receipt either: it is a proxy's, or a login form
        return bool(re.search(rb"error|fail|invalid|<html", answer, re.IGNORECASE))
    return (
        any(fields.get(name) is False for name in ("ok", "success"))
        or any(fields.get(name) not in (None, 0, "0", "", [], {}) for name in ("error", "errors", "errcode"))
        or (isinstance(code := fields.get("code"), int) and code >= 300)
        or str(fields.get("status")).lower().startswith(("error", "fail"))
    )
