"""The check on `scores` that compares the rows that were scored live with the night's."""

from dataclasses import replace

from risk_pipeline.core.report_blocks import Table
from risk_pipeline.live.live_check import reconcile
from risk_pipeline.pipeline.node import Check, Node, Request, Result
from risk_pipeline.workflow.schema import Workflow

LIVE_MATCHES = Check(
    "live_matches_batch", "Rows that were scored live had the features that the night gives them.", blocking=False
)


def with_live_check(workflow: Workflow, scores: Node) -> Node:
    def make(request: Request) -> Result:
        result = scores.make(request)
        if findings := reconcile(request.snapshot):
            result.summary += f"; {findings.summary}"
            result.figures |= findings.figures
            result.blocks.append(Table("Rows that were scored live, in their last week", findings.table))
            result.problems |= {LIVE_MATCHES.name: findings.problem} if findings.problem else {}
        return result

    return replace(scores, make=make, checks=(*scores.checks, LIVE_MATCHES)) if workflow.runs_nightly else scores
