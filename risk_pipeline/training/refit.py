"""An explicit refit on all mature rows. It is a version of its own, which says that it was not tested."""

from dataclasses import replace

from risk_pipeline.core.report_blocks import Note
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.scoring.versions import Version
from risk_pipeline.training.fitting import Fitting
from risk_pipeline.training.registration import register
from risk_pipeline.training.split import after_warm_up, labelled
from risk_pipeline.training.testing import evaluate


def refit_on_all_rows(snapshot: Snapshot) -> Version:
    workflow, tested = snapshot.workflow, evaluate(snapshot)
    if not tested.version.record["passed"]:
        raise UserError(
            f"Version {tested.version.number}, which these settings give, did not pass its checks. Mend that first."
        )
    rows = after_warm_up(snapshot, labelled(snapshot)).at_most(workflow.split.max_rows, workflow.seed)
    fitting, number = Fitting(snapshot, rows), tested.version.number
    note = Note(
        f"This version was refitted on all {len(rows):,} mature rows, the test rows too, so it has no test of its "
        f"own. Every figure here is that of version {number}.",
        warning=True,
    )
    report = replace(tested.report, sections=tested.report.sections | {"Refit": [note]})
    return register(fitting, fitting.bundle(workflow.model), report, True, tested.version.load("reference"), number)
