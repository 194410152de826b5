"""What `risk-pipeline serve` shows for a supply chain."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from risk_pipeline.dataset.latest import Latest
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.recipes.supply_chain.officer_files import FOLDER
from risk_pipeline.recipes.supply_chain.page import exports, json_api, pages
from risk_pipeline.recipes.supply_chain.page.rendering import problem_page
from risk_pipeline.recipes.supply_chain.page.requests import opened


def add_pages(workspace: Workspace, app: FastAPI) -> None:
    app.state.latest = Latest(workspace.project, workspace.name, opened, f"{FOLDER}/current.json")
    app.state.problem_page = problem_page
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "page" / "static"))
    app.include_router(json_api.router)
    app.include_router(exports.router)
    app.include_router(pages.router)
