"""The assets that a supply chain has beside the spine's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import row_hashes, to_frame
from risk_pipeline.core.report_blocks import Table
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.pipeline.node import Node, Request, Result
from risk_pipeline.publishing.shapes import DIGEST
from risk_pipeline.recipes.supply_chain import inspection_plan, officer_files, rankings, report_sections
from risk_pipeline.recipes.supply_chain.workflow_keys import RecipeWorkflow, of, roles
from risk_pipeline.store.folder import signature


def recipe_nodes(workflow: RecipeWorkflow) -> Iterator[Node]:
    days = workflow.supply_chain.ranked.days
    for kind in rankings.KINDS:
        description = f"The {kind} of the last {days} days from the riskiest, with levels and reasons."
        yield Node(f"ranked_{kind}", description, ["scores"], partial(_ranked, kind), "nightly")
    description = "Each day's declarations to inspect: the riskiest, and a share drawn at random."
    yield Node("inspection_plan", description, ["ranked_declarations"], _plan, "nightly")
    description = "The rankings, the plan and the directory of names as `risk-pipeline serve` reads them."
    yield Node("officer_page", description, ["ranked_chains", "ranked_firms", "inspection_plan"], _page, "nightly")


def _ranked(kind: str, request: Request) -> Result:
    snapshot = request.snapshot
    stamp = rankings.ensure(snapshot, kind)
    state = "" if "rewritten" in stamp else ", up to date"
    levels = rankings.read(snapshot, kind, ["level"])["level"].to_pandas().value_counts(sort=False)
    return Result(
        f"{stamp['rows']:,} {kind}, {stamp['high_risk']:,} of high risk{state}",
        {"dagster/row_count": stamp["rows"], "high risk": stamp["high_risk"]},
        [Table("By level", levels.rename_axis("level").rename(kind).reset_index())],
        path=snapshot.store.month_file(rankings.FOLDER, kind),
    )


def _plan(request: Request) -> Result:
    snapshot = request.snapshot
    picks = inspection_plan.issue(snapshot).to_pandas()
    day = picks["day"].max()
    newest = picks[picks["day"] == day]
    drawn = int((newest["pick"] == inspection_plan.RANDOM).sum())
    return Result(
        f"{len(newest):,} declarations of {day.date()}, {drawn:,} of them drawn at random",
        {"dagster/row_count": len(picks)},
        report_sections.as_issued(snapshot).blocks,
        path=snapshot.store.month_file(*inspection_plan.FILE),
    )


def _page(request: Request) -> Result:
    state = "written" if officer_files.ensure(request.snapshot) else "up to date"
    summary = f"{state}; open it with `risk-pipeline serve {request.snapshot.name}`"
    return Result(summary, path=request.snapshot.store / officer_files.FOLDER)


def recipe_publications(snapshot: Snapshot) -> dict[str, Any]:
    """Each table in parts by month, since a night touches a few rows of most months."""
    id, tables = of(snapshot).id, {kind: rankings.read(snapshot, kind) for kind in rankings.KINDS}
    return {
        "declarations": (_by_month(tables["declarations"], "time"), id, ["score"]),
        "chains": (_by_month(tables["chains"], "last"), [], ["score", *roles(of(snapshot))]),
        "firms": (_by_month(tables["firms"], "last"), ["role", "firm"], ["score"]),
        "inspection_plan": (_by_month(inspection_plan.issue(snapshot), "day"), [*id, "day"], ["day"]),
    }


def _by_month(table: pa.Table, time: str) -> dict[str, Any]:
    month, hashes = table[time].to_numpy().astype("datetime64[M]"), row_hashes(table).view(np.int64)
    table = table.append_column(DIGEST, [hashes])

    def part(rows: np.ndarray) -> tuple[str, Callable[[], pd.DataFrame]]:
        return signature(table.column_names, int(hashes[rows].sum())), lambda: to_frame(table.filter(rows))

    return {str(each): part(month == each) for each in np.unique(month)}
