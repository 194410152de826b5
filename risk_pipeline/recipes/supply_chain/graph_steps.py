"""The assets that a supply chain has beside the spine's."""

from collections.abc import Iterator
from functools import partial

from risk_pipeline.core.report_blocks import Table
from risk_pipeline.pipeline.node import Node, Request, Result
from risk_pipeline.recipes.supply_chain import officer_files, rankings
from risk_pipeline.recipes.supply_chain.workflow_keys import RecipeWorkflow

SHOWN = 20
recipe_publications = rankings.publications


def recipe_nodes(workflow: RecipeWorkflow) -> Iterator[Node]:
    days = workflow.supply_chain.ranked.days
    for kind in rankings.KINDS:
        description = f"The {kind} of the last {days} days from the riskiest, with levels and reasons."
        yield Node(f"ranked_{kind}", description, ["scores"], partial(_ranked, kind), "nightly")
    description = "The indexed rankings and history that `risk-pipeline serve` reads."
    yield Node("officer_page", description, [f"ranked_{kind}" for kind in rankings.KINDS], _page, "nightly")


def _ranked(kind: str, request: Request) -> Result:
    snapshot = request.snapshot
    stamp = rankings.ensure(snapshot, kind)
    state = "" if "rewritten" in stamp else ", up to date"
    top = rankings.read(snapshot, kind).slice(0, SHOWN).to_pandas()
    return Result(
        f"{stamp['rows']:,} {kind}, {stamp['high_risk']:,} of high risk{state}",
        {"dagster/row_count": stamp["rows"], "high risk": stamp["high_risk"]},
        [Table(f"The riskiest {kind}", top)],
        path=snapshot.store.month_file(rankings.FOLDER, kind),
    )


def _page(request: Request) -> Result:
    state = "written" if officer_files.ensure(request.snapshot) else "up to date"
    return Result(f"{state}; open it with `risk-pipeline serve {request.snapshot.name}`")
