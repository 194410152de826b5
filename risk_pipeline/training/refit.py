"""An explicit refit on all mature rows. It is a version of its own, which says that it was not tested."""

from dataclasses import replace

from risk_pipeline.core.report_blocks import Note
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import HeldBack
from risk_pipeline.scoring.versions import Version, held_back
from risk_pipeline.training.fitting import Fitting
from risk_pipeline.training.gate import Gate
from risk_pipeline.training.references import refit_reference
from risk_pipeline.training.registration import register
from risk_pipeline.training.split import after_warm_up, labelled
from risk_pipeline.training.testing import Evaluated, evaluate


def refit_on_all_rows(snapshot: Snapshot, tested: Evaluated | None = None) -> Version:
    """It inherits the verdict of the tested version, which is made first if it is not given."""
    workflow, tested = snapshot.workflow, tested or evaluate(snapshot)
    if not tested.version.may_score:
        raise HeldBack(f"Nothing was refitted. {held_back(snapshot, tested.version)}")
    rows = after_warm_up(snapshot, labelled(snapshot)).at_most(workflow.split.max_rows, workflow.seed)
    fitting, number = Fitting(snapshot, rows), tested.version.number
    note = Note(
        f"This version was refitted on all {len(rows):,} mature rows, the test rows too, so it has no test of its "
        f"own. Every figure here is that of version {number}.",
        warning=True,
    )
    report = replace(tested.report, sections=tested.report.sections | {"Refit": [note]})
    bundle = fitting.bundle(workflow.model)
    reference = refit_reference(fitting, bundle, tested.version.load("reference"))
    return register(fitting, bundle, report, Gate([]), reference, number)
