"""The application: the pages, the API and the guard before them."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from risk_pipeline import __version__
from risk_pipeline.errors import UserError
from risk_pipeline.web import api, pages
from risk_pipeline.web.access import Access, Guard
from risk_pipeline.web.rendering import render
from risk_pipeline.web.requests import Latest


def create_app(project: Path, name: str, file: Path, access: Access) -> FastAPI:
    # FastAPI's own documentation pages load scripts from elsewhere, so only the description is served.
    app = FastAPI(title=f"risk-pipeline: {name}", version=__version__, docs_url=None, redoc_url=None)
    app.state.latest = Latest(project, name, file)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    app.include_router(api.router)
    app.include_router(pages.router)
    app.add_middleware(Guard, access=access)
    for kind in (UserError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _problem)
    return app


async def _problem(request: Request, error: Exception) -> Response:
    status, text = (error.status_code, error.detail) if isinstance(error, HTTPException) else (422, str(error))
    is_api = request.url.path.startswith("/api/")
    if isinstance(error, RequestValidationError):
        faults = [(each["loc"], each["msg"]) for each in error.errors()]
        status = 404 if any(place[0] == "path" for place, _ in faults) else 422
        text = " ".join(f"{'.'.join(map(str, place[1:]))}: {message}." for place, message in faults[:5])
    if is_api:
        return JSONResponse({"detail": text}, status)
    return render(request, "problem", None, status, text=text, code=status)
