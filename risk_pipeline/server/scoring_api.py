"""The paths that every served workflow has: scores, labels, status, health and metrics."""

import asyncio
import json
import re
import time
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, PlainTextResponse

from risk_pipeline.errors import UserError
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.answer_frames import in_iso
from risk_pipeline.server.access import HEALTH
from risk_pipeline.server.service import Service
from risk_pipeline.store.journal import Unavailable

SCORE, LABELS = "/api/score", "/api/labels"
ONLY_ROW = re.compile(r"(?<=^the request)(, row 1( under the header)?|: row 1)(?!\d)")
router = APIRouter()


def _service(request: Request) -> Service:
    return request.app.state.service


async def _json(request: Request) -> Any:
    """Another site's form cannot claim to be JSON, so the type is part of the guard."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    try:
        return json.loads(await request.body(), object_pairs_hook=_object, parse_constant=_constant)
    except UserError:
        raise
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {str(error)[:200]}.") from None


def _object(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in fields:
        if name in found or not name.isprintable():
            raise UserError(f"The field {name[:100]!r} is given twice, or has a control character in its name.")
        found[name] = value
    return found


def _constant(word: str) -> float | None:
    """Python writes a missing number as NaN."""
    return None if word == "NaN" else float(word)


@router.post(SCORE)
async def score(request: Request) -> JSONResponse:
    """Score a row, keep it, and add it to the history that later rows see. A repeated id gets its first answer."""
    started, status, metrics = time.perf_counter(), 500, request.app.state.metrics
    try:
        if not isinstance(row := await _json(request), dict) or not row:
            raise UserError("The body must be one row, as a JSON object of its columns.")
        answer = await asyncio.wrap_future(_service(request).submit(row))
        status = 200
        metrics.decisions[answer["decision"]] += 1
        return JSONResponse(answer)
    except HTTPException as error:
        status = error.status_code
        raise
    except UserError as error:
        status = 503 if isinstance(error, Unavailable) else 422
        raise type(error)(ONLY_ROW.sub("", str(error))) if type(error) is UserError else error from None
    finally:
        metrics.observe(status, time.perf_counter() - started)


@router.post(LABELS)
async def labels(request: Request) -> dict[str, int]:
    """Keep a verdict on a row, or a list of them. History sees each from its time on."""
    body = await _json(request)
    given = body if isinstance(body, list) else [body]
    if not all(isinstance(each, dict) for each in given):
        raise UserError("The body must be a label, as a JSON object, or a list of them.")
    await run_in_threadpool(lambda: _service(request).issuer.record_labels(given))
    return {"recorded": len(given)}


@router.get("/api/status")
def status(request: Request) -> dict[str, Any]:
    """The versions that score, how fresh the history is, and any change that could not be taken up."""
    service = _service(request)
    route = service.issuer.route
    in_use = {
        f"{prefix}version" if prefix else "model_version": each
        for prefix, each in versions.scoring(route.snapshot).items()
    }
    return (
        {"workflow": route.snapshot.name}
        | {name: version.number for name, version in in_use.items()}
        | {name: in_iso(instant) for name, instant in route.freshness().items()}
        | {"problems": [*service.problems, *map(str, filter(None, [service.failure]))]}
    )


@router.get(HEALTH)
def health(request: Request) -> JSONResponse:
    """200 while rows can be scored and kept, and otherwise 503. It needs no token, and tells nothing else."""
    try:
        is_well = _service(request).issuer and not isinstance(_service(request).failure, Unavailable)
    except Unavailable:
        is_well = False
    return JSONResponse({"status": "ok" if is_well else "unavailable"}, 200 if is_well else 503)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> PlainTextResponse:
    """Counts and times in Prometheus's text format."""
    return PlainTextResponse(request.app.state.metrics.text(_service(request)), media_type="text/plain; version=0.0.4")
