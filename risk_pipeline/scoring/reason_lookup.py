"""The wording that a workflow's versions use."""

from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.scoring.reason_wording import Wording
from risk_pipeline.workflow.registry import overridable


@overridable("score_columns")
def recipe_wording(snapshot: Snapshot, wording: Wording, bundle: Bundle) -> Wording:
    """The wording with a recipe's own `phrases` and `names`, in its language."""
    return wording


def wording_for(snapshot: Snapshot, bundle: Bundle, language: str | None = None) -> Wording:
    """Made once for each snapshot, bundle and language, so that a single row's reasons cost little."""
    spoken = language or snapshot.workflow.reasons.language

    def made() -> tuple[Bundle, Wording]:
        workflow = snapshot.workflow
        keys = {column for key in workflow.entities.values() for column in key}
        # The layout also describes the columns that the model leaves out, and tells more than an old bundle does.
        origins = bundle.origins | snapshot.layout.origins
        general = Wording(origins, bundle.usual, workflow.reasons, spoken, keys)
        return bundle, recipe_wording(snapshot, general, bundle)  # holding the bundle keeps its id from being reused

    return snapshot.remember(("wording", id(bundle), spoken), made)[1]
