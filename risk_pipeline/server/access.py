"""Who may reach the server, from which sites, and how much they may send."""

import base64
import ipaddress
import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from risk_pipeline.errors import UserError

VARIABLES = ("RISK_PIPELINE_PASSWORD", "RISK_PIPELINE_TOKEN")
LOOPBACK = ("localhost", "127.0.0.1", "::1")
HEALTH = "/health"  # open to all, since a load balancer has no token and names no host
SHORTEST_SECRET = 8
MOST_BYTES = 256 * 1024
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with no-referrer, a browser would hide the origin of our own forms too
    "Cache-Control": "no-store",
}


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _is_from_another_site(headers: Headers) -> bool:
    """A browser sends a stored password with any site's form, but says where the form was. Programs say nothing."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # That header comes only over TLS and on loopback. Elsewhere, the origin must be this host.
    return "origin" in headers and headers["origin"].partition("://")[2].lower() != headers.get("host", "").lower()


@dataclass(frozen=True)
class Access:
    hosts: tuple[str, ...] | None = LOOPBACK  # the names that a request may be addressed to, or None for any
    secrets: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def for_listening(cls, host: str, further_hosts: Iterable[str] = ()) -> "Access":
        """A further name means that a proxy brings others here, so that needs a secret too."""
        given = tuple(secret for name in VARIABLES if (secret := os.environ.get(name)))
        names = tuple(name.lower() for name in further_hosts)
        if any(len(secret) < SHORTEST_SECRET for secret in given):
            raise UserError(f"{' or '.join(VARIABLES)} is too short. Use at least {SHORTEST_SECRET} characters.")
        if not given and (opened := [name for name in (host, *names) if not _is_loopback(name)]):
            raise UserError(
                f"Serving on '{opened[0]}' would show its records to the network. Set {' or '.join(VARIABLES)} "
                "in the environment, or stay on 127.0.0.1."
            )
        return cls((*LOOPBACK, host.lower(), *names) if names or _is_loopback(host) else None, given)

    def refusal(self, method: str, headers: Headers) -> Response | None:
        host = headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self.hosts is not None and name not in self.hosts:  # or another site could point its own name here
            return PlainTextResponse("This host name is not served. See --allow-host.", 400)
        authorization = headers.get("authorization", "")
        has_token = authorization.lower().startswith("bearer ") and self._knows_secret(authorization)
        if method not in ("GET", "HEAD") and _is_from_another_site(headers) and not has_token:
            return PlainTextResponse("A request from another site may not change anything here.", 403)
        if self.secrets and not (has_token or self._knows_secret(authorization)):
            challenge = {"WWW-Authenticate": 'Basic realm="risk-pipeline", charset="UTF-8"'}
            return PlainTextResponse("Give the password, or the token as a bearer token.", 401, challenge)
        if "transfer-encoding" in headers:
            return PlainTextResponse("Send a Content-Length.", 411)
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return PlainTextResponse(f"A request may hold {MOST_BYTES:,} bytes.", 413)
        return None

    def _knows_secret(self, authorization: str) -> bool:
        scheme, _, text = authorization.partition(" ")
        offered = text.encode("latin-1") if scheme.lower() == "bearer" else b""
        if scheme.lower() == "basic":
            with suppress(ValueError):
                offered = base64.b64decode(text).partition(b":")[2]
        return any(secrets.compare_digest(offered, secret.encode()) for secret in self.secrets)


@dataclass
class Guard:
    """ASGI middleware that stands before every path."""

    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        is_open = scope["type"] == "lifespan" or (scope.get("method"), scope["path"]) == ("GET", HEALTH)
        refusal = None if is_open else self.access.refusal(scope.get("method", ""), Headers(scope=scope))
        await (refusal or self.app)(scope, receive, send_with_headers)
