"""The application: the paths that score, a recipe's pages, and the guard before them all."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from risk_pipeline import __version__
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.server import scoring_api
from risk_pipeline.server.access import Access, Guard
from risk_pipeline.server.openapi import with_contract
from risk_pipeline.server.prometheus import Metrics
from risk_pipeline.server.service import Service
from risk_pipeline.store.journal import Unavailable
from risk_pipeline.workflow.registry import overridable


@overridable("serving")
def add_pages(workspace: Workspace, app: FastAPI) -> None:
    """A recipe's own pages.

    It may set `app.state.problem_page`, which shows an error to a person, and `app.state.latest`, which is then kept
    up to date between requests.
    """
    app.add_api_route("/", lambda: RedirectResponse("api/status"), include_in_schema=False)


@asynccontextmanager
async def _working(app: FastAPI) -> AsyncIterator[None]:
    worker = threading.Thread(target=app.state.service.work, name="scoring", daemon=True)
    worker.start()
    yield
    app.state.service.stop()
    worker.join()


def create_app(workspace: Workspace, access: Access) -> FastAPI:
    """The model and the history are read by `app.state.service.start()`, or else when they are first needed."""
    # FastAPI's own documentation pages load scripts from elsewhere, so only the description is served.
    title = f"risk-pipeline: {workspace.name}"
    app = FastAPI(title=title, version=__version__, docs_url=None, redoc_url=None, lifespan=_working)
    app.state.service, app.state.metrics = Service(workspace), Metrics()
    app.state.problem_page = app.state.latest = None
    app.include_router(scoring_api.router)
    add_pages(workspace, app)
    app.state.service.followed += filter(None, [app.state.latest])

    def described() -> dict[str, Any]:
        description = get_openapi(title=title, version=__version__, routes=app.routes)
        with suppress(Unavailable):
            return with_contract(description, app.state.service.issuer.route)
        return description

    app.openapi = described  # type: ignore[method-assign]
    app.add_middleware(Guard, access=access)
    for kind in (UserError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _problem)
    return app


async def _problem(request: Request, error: Exception) -> Response:
    status, text = (error.status_code, error.detail) if isinstance(error, HTTPException) else (422, str(error))
    if isinstance(error, RequestValidationError):
        faults = [(each["loc"], each["msg"]) for each in error.errors()]
        status = 404 if any(place[0] == "path" for place, _ in faults) else 422
        text = " ".join(f"{'.'.join(map(str, place[1:]))}: {message}." for place, message in faults[:5])
    status = 503 if isinstance(error, Unavailable) else status
    if request.url.path.startswith("/api/") or not request.app.state.problem_page:
        text = text.encode(errors="replace").decode()  # it may quote half of a surrogate pair
        return JSONResponse({"detail": text}, status, {"Retry-After": "1"} if status == 503 else None)
    return request.app.state.problem_page(request, status, text, error)
