"""Keeping stored reports true. A pin, an acceptance or a new policy changes one long after it was written."""

from typing import Any

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.reports.page import Sections, amended
from risk_pipeline.reports.saved_blocks import from_json, to_json
from risk_pipeline.scoring import versions
from risk_pipeline.store.folder import read_record
from risk_pipeline.training.verdict import verdict


def restate(workspace: Workspace) -> None:
    """Make each version's report say whether it scores now, and put the one that does at the top of the store."""
    champion = versions.incumbent(workspace)
    for version in versions.versions(workspace):
        metrics, status = metrics_of(version), status_of(workspace, version, champion)
        if metrics and metrics.get("status") != status:
            amend_report(workspace, version, metrics | {"status": status})
    if champion:
        versions.show_chosen(workspace)


def metrics_of(version: versions.Version) -> dict[str, Any]:
    return read_record(version.folder / "metrics.json")


def sections_of(version: versions.Version) -> Sections:
    """The blocks of the version's report as it stands now, by section. An earlier release kept none."""
    path = version.folder / "sections.json"
    return from_json(path.read_bytes()) if path.exists() else {}


def amend_report(
    workspace: Workspace, version: versions.Version, metrics: dict[str, Any], sections: Sections | None = None
) -> None:
    """Give the version these metrics, and its page their verdict and these sections."""
    if (path := version.folder / "report.html").exists():
        page = amended(path.read_text("utf-8"), verdict(metrics), sections, metrics["look_ahead"])
        workspace.store.write(path, page)
    if sections and (path := version.folder / "sections.json").exists():
        workspace.store.write(path, to_json(sections, path.read_bytes()))
    workspace.store.write_record(version.folder / "metrics.json", metrics)  # last, as it tells what is done


def status_of(workspace: Workspace, version: versions.Version, champion: versions.Version | None) -> dict[str, Any]:
    name, record, workflow = f"Version {version.number}", version.record, workspace.workflow
    objections = record.get("gate", {}).get("objections", ["It was clearly worse than the one before."])
    why = [] if record["passed"] else list(objections)
    instead = f"Version {champion.number} scores instead." if champion else "No version scores."
    if champion and champion.number == version.number:
        by = "it is pinned" if workflow.model_version else "it was accepted" if why else ""
        text = f"{name} scores{f', because {by}' * bool(by)}{', though it failed the gate' * bool(why)}."
        state = "warning" if why else "good"
    elif not version.may_score:
        state, text = "bad", f"{name} is held back. {instead}"
        why.append(f"To let it score all the same, run `risk-pipeline accept {workspace.name} {version.number}`.")
    else:
        state, text = "warning", f"{name} does not score. {instead}"
        why += ["The workflow pins that version with `model_version`."] * bool(workflow.model_version)
    if version.number == workflow.challenger_version:
        text += " This one runs beside it as the challenger."
    if note := version.standing.get("note"):
        why.append(f"Its note reads: {note}")
    return {"state": state, "text": text, "why": why}
