"""A lender's sections of the report. A workflow that uses none of these steps gets none."""

from risk_pipeline.core.outcomes import Part
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.evidence import Evidence
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.training.bad_definition import bad_definition, has_definition
from risk_pipeline.training.fitting import training
from risk_pipeline.training.master_scale import master_scale
from risk_pipeline.training.reject_inference import inference

DEFINITION, REJECTS, MASTER_SCALE = "Definition of bad", "Reject inference", "Master scale"


def sections(snapshot: Snapshot, bundle: Bundle, evidence: Evidence) -> dict[str, Part]:
    workflow, found = snapshot.workflow, {}
    if has_definition(workflow):
        found[DEFINITION] = bad_definition(snapshot)
    if workflow.rejects:
        found[REJECTS] = inference(training(snapshot))
    if workflow.master_scale:
        found[MASTER_SCALE] = master_scale(snapshot)
    return found
