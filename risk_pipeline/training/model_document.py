"""The model document: what a validator needs to sign off a version, as a Word file that can be edited."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import yaml

from risk_pipeline.core.report_blocks import Note, ReportBlock, Table
from risk_pipeline.scoring.versions import Version
from risk_pipeline.training.lending_report import DEFINITION, MASTER_SCALE, REJECTS
from risk_pipeline.training.report_status import metrics_of, sections_of
from risk_pipeline.training.verdict import verdict
from risk_pipeline.training.word_writer import WordWriter
from risk_pipeline.workflow.sections.lending import Document

Sections = dict[str, list[ReportBlock]]
TO_DO = "[To be completed: {}]"
ATTENTION = "What needs attention?"
OVERRIDES = {"iv": "IV", "iv_without": "IV without it", "auc_lost": "AUC lost"}
NOT_SHOWN = ("document", "publish", "schedule", "model_version", "challenger_version")


def model_document(version: Version, name: str, settings: Document) -> bytes:
    """Everything but `settings` comes from the version's own folder, so it describes that version as it was tested."""
    record, metrics = version.record, metrics_of(version)
    sections: Sections = dict(sections_of(version))
    answers, model, title = verdict(metrics), record["model"], settings.title or name
    about_model = [each for each in sections.pop(f"Model: {model}", []) if "override" not in getattr(each, "title", "")]
    chapters = {
        "Data": _inputs(record) + sections.pop("Data", []),
        DEFINITION: sections.pop(DEFINITION, [Note(metrics["about"]["bad"])]),
        REJECTS: sections.pop(REJECTS, []),
        "Characteristics considered": _definitions(record["settings"]) + sections.pop("Column sets", []),
        "The model": [_scale(record), *sections.pop("The card", []), *about_model],
        "Reason codes": sections.pop("Reason codes", []),
        "Overrides": _overrides(metrics["fits"][model].get("overrides", [])),
        MASTER_SCALE: sections.pop(MASTER_SCALE, []),
    }
    tests = {key: each for key, each in sections.items() if not key.startswith(("Model: ", "Steps of "))}
    details: list[ReportBlock] = []
    for blocks in (*chapters.values(), *tests.values()):
        details += [block for block in blocks if _is_detail(block)]
        blocks[:] = [block for block in blocks if not _is_detail(block)]
    details += sections.get(f"Steps of {model}", [])

    writer = WordWriter(f"Model document: {title}", f"{title} · version {version.number}")
    writer.grid(["", ""], _control(version, name, settings, answers.headline))
    number = iter(range(1, 100))
    writer.heading(f"{next(number)}  Purpose and summary")
    writer.paragraph(settings.purpose or TO_DO.format("what the model decides, and for which products and applicants"))
    for question, lines in answers.answers.items():
        if lines and question != ATTENTION:
            writer.heading(question, 2)
            writer.bullets(lines)
    for heading, blocks in chapters.items():
        if blocks:
            writer.heading(f"{next(number)}  {heading}", new_page=heading == "Data")
            writer.blocks(blocks)
    writer.heading(f"{next(number)}  Tests")
    writer.paragraph(
        "The test rows had no part in any fit or choice that the pipeline made. Their outcomes are known.",
        keep_with_next=True,
    )
    for heading, blocks in tests.items():
        writer.heading(heading, 2)
        writer.blocks(blocks)
    writer.heading(f"{next(number)}  Limits")
    found = [line for line in answers.answers.get(ATTENTION, []) if not line.startswith("Nothing")]
    writer.bullets([*settings.limits, *found, *_limits(record["settings"], metrics)])
    writer.heading(f"{next(number)}  Sign-off")
    writer.paragraph(
        f"The signatures below are for version {version.number}, whose fingerprint is {record['digest']}.",
        keep_with_next=True,
    )
    header = ["Role", "Name", "Decision and conditions", "Date", "Signature"]
    writer.grid(header, [[role, "", "", "", ""] for role in settings.signatories], height_mm=16)
    if details:
        writer.heading("Appendix: further tables, and the steps of the fit", new_page=True)
        writer.blocks(details)
    writer.heading("Appendix: settings and software", new_page=True)
    writer.paragraph("These are all the settings that the version was trained with, defaults included.")
    stated = {key: _filled(value) for key, value in record["settings"].items() if key not in NOT_SHOWN}
    writer.code(yaml.safe_dump(_filled(stated), sort_keys=False, allow_unicode=True, default_flow_style=None, width=76))
    writer.paragraph(", ".join(f"{library} {release}" for library, release in record["libraries"].items()), "Remark")
    return writer.saved()


def _is_detail(block: ReportBlock) -> bool:
    return isinstance(block, Table) and bool(block.fold) and block.title != "The card"


def _control(version: Version, name: str, settings: Document, status: str) -> list[list[str]]:
    record = version.record
    lines = {
        "Workflow": f"{name} (recipe {record['settings']['recipe']}, model {record['model']})",
        "Version": f"{version.number}, trained on {record['trained_at'][:10]}",
        "Fingerprint": record["digest"],
        "Status": status,
        "Owner": settings.owner or TO_DO.format("who answers for the model"),
        "Note": version.standing.get("note"),
    }
    return [[key, text] for key, text in lines.items() if text]


def _inputs(record: dict[str, Any]) -> list[ReportBlock]:
    frame = pd.DataFrame(record["inputs"]).rename(columns={"name": "input"}).drop_duplicates()
    return [Table("Inputs", frame, "A fingerprint changes with any value in its input.")]


def _definitions(settings: dict[str, Any]) -> list[ReportBlock]:
    made = [
        (name, how if isinstance(how, str) else f"Python: {how['python']}") for name, how in settings["derive"].items()
    ]
    return [Table("Derived characteristics", pd.DataFrame(made, columns=["column", "definition"]))]


def _scale(record: dict[str, Any]) -> Note:
    points = record["settings"]["points"]
    return Note(
        f"A score of {points['base']:g} means odds of {points['odds']:g} good to 1 bad. The odds double every "
        f"{points['double']:g} points (PDO), and a higher score is {points['higher_is']}."
    )


def _overrides(overrides: list[dict[str, Any]]) -> list[ReportBlock]:
    if not overrides:
        return [Note("The modeller overrode none of the automatic choices of bins and characteristics.")]
    frame = pd.DataFrame(overrides)
    frame["reason"] = frame["reason"].fillna("").replace("", TO_DO.format("no reason is stated"))
    costs = frame.reindex(columns=list(OVERRIDES)).astype(float).rename(columns=OVERRIDES)
    words = frame[[column for column in ("segment", "column", "override", "reason") if column in frame]]
    note = "The cost is against the automatic choice, on training rows. A negative loss is a gain."
    return [Table("Each override, with the modeller's reason and its cost", pd.concat([words, costs], axis=1), note)]


def _limits(settings: dict[str, Any], metrics: dict[str, Any]) -> Iterator[str]:
    """Those that follow from how the version was made."""
    train, test = metrics["split"]["train"], metrics["split"]["test"]
    if "first day" in train:
        yield f"It learned from {train['first day']} to {train['last day']}, and knows no other economic conditions."
    else:
        yield "The rows have no time, so the test is a random sample. It does not show how the model lasts."
    yield f"Its test rests on {test['bad']:,} bad rows."
    if inference := metrics.get("reject_inference"):
        how = "were left out of training" if inference["method"] == "none" else "have inferred outcomes in training"
        yield f"Declined applicants {how}, and none is in the test. Its accuracy for such applicants is not measured."
    else:
        yield "It was trained and tested on rows whose outcomes are known, which earlier decisions may have selected."
    if rate := (settings.get("master_scale") or {}).get("long_run_rate"):
        yield f"The long-run default rate of {rate:.2%} is the modeller's figure. Nothing here tests it."


def _filled(value: Any) -> Any:
    """Without the settings that are empty."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _filled(each)) not in (None, [], {})}
    return [_filled(each) for each in value] if isinstance(value, list) else value
