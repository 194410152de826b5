"""The asset `back_test`, which keeps the report in step with the policy and with the version that scores."""

from collections.abc import Iterator

from risk_pipeline.pipeline.node import Node, Request, Result
from risk_pipeline.scoring import versions
from risk_pipeline.training.policy_report import follow_policy
from risk_pipeline.training.report_status import restate
from risk_pipeline.workflow.schema import Workflow


def nodes(workflow: Workflow) -> Iterator[Node]:
    about = "The policy in force on the test rows of the version that scores, in its report. Nothing is trained."
    yield Node("back_test", about, ["scores"], back_test, "nightly")


def back_test(request: Request) -> Result:
    snapshot = request.snapshot
    sections = follow_policy(snapshot, versions.chosen(snapshot))
    restate(snapshot)
    blocks = [block for section in (sections or {}).values() for block in section]
    summary = "written for the new policy" if sections else "up to date"
    return Result(summary, blocks=blocks, path=snapshot.store / "report.html")
