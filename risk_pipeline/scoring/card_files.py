"""A scorecard version's exported files, which carry today's policy."""

from risk_pipeline.core.code import code_digest
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.inputs.kinds import kind_of
from risk_pipeline.scorecard.fitted_card import PointsModel
from risk_pipeline.scoring.deciding import policy
from risk_pipeline.scoring.versions import Version
from risk_pipeline.store.folder import read_record, signature


def export_card(snapshot: Snapshot, version: Version) -> None:
    """Write the version's `card/`, unless it is no card or its files are up to date."""
    if not isinstance(version.bundle.model, PointsModel):
        return
    view, record = version.view(snapshot), version.folder / "exported.json"
    inputs = signature(code_digest(), view.workflow.settings("decisions", "reasons"))
    if read_record(record).get("inputs") != inputs:
        from risk_pipeline.scorecard.exports import card_files  # SQLGlot and XlsxWriter load only for a card

        known = {field.name: kind_of(field.type) for field in view.layout.schema}
        files = card_files(version.bundle, view.workflow, policy(view, version), version.number, known)
        for name, data in files.items():
            snapshot.store.write(version.folder / "card" / name, data)
        for path in (path for path in (version.folder / "card").iterdir() if path.name not in files):
            path.unlink()
        snapshot.store.write_record(record, {"inputs": inputs})
