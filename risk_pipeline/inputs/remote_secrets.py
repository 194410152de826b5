"""Filling a URL's `${NAME}` from the environment, and keeping what was filled in out of messages."""

import os
import re
from urllib.parse import quote, unquote, unquote_plus

from risk_pipeline.errors import UserError
from risk_pipeline.workflow.sections.sources import VARIABLE

_SECRET_NAME = r"\w*(?:pass|pwd|secret|token|key|sig)\w*"


def with_variables(url: str) -> str:
    """The URL with its variables filled in. A password needs no escaping."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UserError(f"The URL {url} needs the environment variable {match[1]}. Set it.")
        escaped = "@" in url[match.end() :] or "?" in url[: match.start()]
        return quote(os.environ[match[1]], safe="") if escaped else os.environ[match[1]]

    return VARIABLE.sub(value, url)


def scrubbed(error: Exception, filled_url: str) -> str:
    """A library's error on one line, without the secrets of the URL or of the cloud's variables."""
    text = str(getattr(error, "orig", None) or error) or type(error).__name__
    written = re.findall(r"://[^:/]*:([^@]+)@", filled_url) + re.findall(f"(?i){_SECRET_NAME}=([^&]+)", filled_url)
    secrets = {spelled for each in written for spelled in (each, unquote(each), unquote_plus(each))}
    cloud_secret = re.compile(f"(AWS|AZURE|GOOGLE|OSS|PYICEBERG)_({_SECRET_NAME}|.*CREDENTIAL)(?<!_ID)", re.IGNORECASE)
    secrets |= {value for name, value in os.environ.items() if value and cloud_secret.fullmatch(name)}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return " ".join(text.split())[:500].rstrip(".")
