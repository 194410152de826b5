"""What the inspection plan finds: replayed on the test period, and as it was issued."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import key_hashes, to_frame
from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Note, ReportBlock, Table
from risk_pipeline.dataset.past import stored_rows
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.evidence import Evidence
from risk_pipeline.evaluation.metrics import share
from risk_pipeline.names import LABEL, TIME
from risk_pipeline.recipes.supply_chain import flags
from risk_pipeline.recipes.supply_chain.inspection_plan import RANDOM, RISKIEST, issued, picks
from risk_pipeline.recipes.supply_chain.rankings import last_day
from risk_pipeline.recipes.supply_chain.score_columns import any_listed, flags_read
from risk_pipeline.recipes.supply_chain.workflow_keys import of
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.scoring.score_months import features_for_scoring
from risk_pipeline.workflow.sections.scores import Reasons

TITLE = "Inspection plan"
NEARLY_ALL = 0.95  # of the random picks need an outcome, or someone has chosen among them


def hit_rates(plan: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """For each kind of pick, how many were inspected and seized. `seized` in the plan is 1, 0 or missing."""
    found = {}
    for kind in (RISKIEST, RANDOM):
        own = plan[plan["pick"] == kind]
        done = own[own["seized"].notna()]
        hits, weight = (done["seized"] == 1).to_numpy(), done["stands_for"].fillna(1).to_numpy()
        rate, low, high = share(hits, weight) if len(done) else (np.nan,) * 3
        counts = {"picks": len(own), "inspected": len(done), "seized": int(hits.sum())}
        found[kind] = counts | {"hit_rate": rate, "low": low, "high": high}
    return found


def _blocks(title: str, rates: dict[str, dict[str, Any]]) -> list[ReportBlock]:
    random, riskiest = rates[RANDOM], rates[RISKIEST]
    if not random["inspected"]:
        note = "No random pick has an outcome, so the seizure rate of all declarations is not known."
    elif random["inspected"] >= NEARLY_ALL * random["picks"]:
        note = (
            f"The random picks give an unbiased hit rate: inspecting any declaration would end in a seizure "
            f"{random['hit_rate']:.1%} of the time."
        ) + f" For the riskiest picks it is {riskiest['hit_rate']:.1%}." * bool(riskiest["inspected"])
    else:
        note = (
            f"Only {random['inspected']:,} of the {random['picks']:,} random picks have an outcome. Their hit rate is "
            "unbiased once all have one, or if those were inspected without regard to risk."
        )
    names = {"hit_rate": "hit rate", "low": "95% from", "high": "95% to"}
    frame = pd.DataFrame([{"pick": kind, **each} for kind, each in rates.items()]).rename(columns=names)
    return [Table(title, frame, note, list(names.values()))]


def with_outcomes(snapshot: Snapshot, plan: pa.Table) -> pd.DataFrame:
    """Issued picks, with `seized` from the stored labels."""
    id, first = snapshot.workflow.id, str(plan["day"].to_numpy().min().astype("datetime64[M]"))
    rows = stored_rows(snapshot, [month for month in snapshot.months if month >= first], [*id, LABEL])
    position = pc.index_in(pa.array(key_hashes(plan.select(id))), pa.array(key_hashes(rows.select(id))))
    return to_frame(plan.append_column("seized", rows[LABEL].take(position)))


def as_issued(snapshot: Snapshot) -> Part:
    """Without the newest day, whose inspections are still to come."""
    plan = issued(snapshot)
    if plan is None or not len(plan := plan.filter(plan["day"].to_numpy() < last_day(snapshot))):
        return Part(blocks=[Note("No earlier day has been planned yet. Each night adds its plan and its outcomes.")])
    rates, days = hit_rates(with_outcomes(snapshot, plan)), plan["day"].to_numpy().astype("datetime64[D]")
    return Part(blocks=_blocks(f"The plans issued from {days.min()} to {days.max()}", rates), figures=rates)


def _replayed(snapshot: Snapshot, bundle: Bundle, first: np.datetime64, last: np.datetime64) -> pd.DataFrame:
    """The picks among all declarations of these days, inspected or not."""
    workflow, clock = of(snapshot), snapshot.clock
    months = [month for month in snapshot.months if str(first)[:7] <= month <= str(last)[:7]]
    rows = stored_rows(snapshot, months, [*workflow.id, TIME, LABEL, *flags_read(snapshot)])
    features = pa.concat_tables(
        features_for_scoring(snapshot, month, [*workflow.id, *bundle.reads]) for month in months
    )
    scores = bundle.score(to_frame(features), Reasons(count=0))
    level = flags.levels(scores["band"].array, any_listed(snapshot, rows))["level"]
    order = np.lexsort((-scores["probability"].to_numpy(), -level.codes))
    days = clock.local(rows[TIME].to_numpy()).astype("datetime64[D]")[order]
    order, days = (each[(first <= days) & (days <= last)] for each in (order, days))
    plan = picks(rows.select(workflow.id).take(order), days, workflow.supply_chain.inspection_plan, str(workflow.seed))
    return plan.assign(seized=rows[LABEL].to_numpy()[order[plan.index]])


def recipe_sections(snapshot: Snapshot, bundle: Bundle, evidence: Evidence) -> dict[str, Part]:
    if evidence.test.time is None or not snapshot.workflow.learns_from_rows:
        return {}
    first, last = evidence.test.time[[0, -1]].astype("datetime64[D]")
    rates, live = hit_rates(_replayed(snapshot, bundle, first, last)), as_issued(snapshot)
    blocks = [*_blocks(f"The plan, replayed on the test days from {first} to {last}", rates), *live.blocks]
    return {TITLE: Part(blocks=blocks, figures={"inspection_plan": {"test": rates, "issued": live.figures}})}


def monitoring_sections(snapshot: Snapshot) -> dict[str, list[ReportBlock]]:
    return {TITLE: as_issued(snapshot).blocks}
