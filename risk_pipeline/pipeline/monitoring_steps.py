"""The assets that watch the scores: `monitoring` and `monitoring_page`."""

from collections.abc import Iterator

from risk_pipeline.core.report_blocks import Note
from risk_pipeline.monitoring.monitored_months import MONITORING, alarms_of
from risk_pipeline.monitoring.monitoring_page import write_page
from risk_pipeline.pipeline.nightly_steps import made_months
from risk_pipeline.pipeline.node import Check, Node, Request, Result
from risk_pipeline.workflow.schema import Workflow

NO_DRIFT = Check("no_drift", "No alarm stands about volume, columns, scores or performance.", blocking=False)


def nodes(workflow: Workflow) -> Iterator[Node]:
    if workflow.is_monitored:
        about = "Each month's columns, scores and outcomes against the reference of the version that scores."
        yield Node("monitoring", about, ["scores"], monitoring, "nightly", monthly=True, checks=(NO_DRIFT,))
        about = "The alarms that stand, and plots of the monitored figures over time."
        yield Node("monitoring_page", about, ["monitoring"], monitoring_page, "nightly")


def monitoring(request: Request) -> Result:
    """The check is about how things stand now, whichever months this run has made."""
    result, _ = made_months(request, MONITORING, ("figures", "alarms"))
    alarms = alarms_of(request.snapshot)
    standing, seen = [str(each) for each in alarms if each.is_open], sum(bool(each.acknowledged) for each in alarms)
    result.summary = f"{len(standing) or 'no'} alarm{'s' * (len(standing) != 1)}{f', {seen} acknowledged' * bool(seen)}"
    result.blocks = [Note(alarm) for alarm in standing]
    if standing:
        result.problems["no_drift"] = "\n".join(standing)
    return result


def monitoring_page(request: Request) -> Result:
    return Result("written", blocks=write_page(request.snapshot), path=request.snapshot.store / "monitoring.html")
