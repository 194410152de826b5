"""The application: a recipe's pages and API, and the guard before them."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from risk_pipeline import __version__
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.server.access import Access, Guard
from risk_pipeline.workflow.registry import overridable


@overridable("serving")
def add_pages(workspace: Workspace, app: FastAPI) -> None:
    """A recipe's own pages. It may set `app.state.problem_page`, which shows an error to a person."""
    raise UserError(f"{workspace.name} has the recipe {workspace.recipe}, which has no page.")


def create_app(workspace: Workspace, access: Access) -> FastAPI:
    # FastAPI's own documentation pages load scripts from elsewhere, so only the description is served.
    app = FastAPI(title=f"risk-pipeline: {workspace.name}", version=__version__, docs_url=None, redoc_url=None)
    app.state.problem_page = None
    add_pages(workspace, app)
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
    if request.url.path.startswith("/api/") or not request.app.state.problem_page:
        return JSONResponse({"detail": text}, status)
    return request.app.state.problem_page(request, status, text, error)
