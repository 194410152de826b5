"""Describing versions to a person: where each stands, and what differs between two."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from risk_pipeline.core.migrations import current_settings
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.scoring.versions import Version, chosen, incumbent, versions
from risk_pipeline.store.folder import signature
from risk_pipeline.workflow.as_trained import differences

LONGEST = 80  # characters of a value


def version_table(workspace: Workspace) -> pd.DataFrame:
    rows = [
        [
            *(each.number, each.record["trained_at"][:16], each.record["model"], each.record["training_rows"]),
            *(each.record["figures"][key] for key in ("auc", "average_precision", "rows")),
            *(_state_of(workspace, each), each.standing.get("note")),
        ]
        for each in versions(workspace) or [chosen(workspace)]
    ]
    header = ["version", "trained (UTC)", "model", "train rows", "AUC", "AP", "test rows", "state", "note"]
    return pd.DataFrame(rows, columns=header)


def _state_of(workspace: Workspace, version: Version) -> str:
    workflow, scoring, parent = workspace.workflow, incumbent(workspace), version.record["refit_of"]
    states = {
        "pinned" if workflow.model_version else "scores": scoring and scoring.number == version.number,
        "challenger": version.number == workflow.challenger_version,
        "accepted" if version.may_score else "held back": not version.record["passed"],
        f"refit of {parent}, whose figures these are": parent,
    }
    return ", ".join(state for state, holds in states.items() if holds)


def differences_between(old: Version, new: Version) -> Iterator[tuple[str, str, Any, Any]]:
    """Lines of a table: the topic, what differs, and its value in each version."""
    for topic, describe in {"setting": _settings, "feature": _features, "figure": _figures, "input": _inputs}.items():
        for key, *values in differences(describe(old), describe(new)):
            yield topic, key, *map(_short, values)  # type: ignore[misc]
    for one, other in ((new, old), (old, new)):
        if (gate := one.record.get("gate", {})).get("against") == other.number:
            for name, figures in gate["measures"].items():
                pair = (figures["old"], figures["new"])[:: 1 if one is new else -1]
                yield "figure", f"{name} on the same {gate['rows']:,} rows", pair[0], pair[1]


def _settings(version: Version) -> dict[str, Any]:
    settings = current_settings(version.record)
    for how in (how for how in settings["derive"].values() if isinstance(how, dict)):
        how["code"] = signature(how["code"])[:8]  # a Python column's, which is too long to show
    return settings


def _features(version: Version) -> dict[str, str]:
    return dict.fromkeys(version.bundle.model.columns, "used")


def _figures(version: Version) -> dict[str, Any]:
    own = {f"{name} in its own test": value for name, value in version.record["figures"].items()}
    return own | {"training rows": version.record["training_rows"], "cut-off": version.bundle.cutoff}


def _inputs(version: Version) -> dict[str, str]:
    files = {each["name"]: f"{each['rows']:,} rows, {each['fingerprint'][:8]}" for each in version.record["inputs"]}
    return files | version.record["libraries"]


def _short(value: Any) -> Any:
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
    return f"{text[: LONGEST - 1]}…" if isinstance(text, str) and len(text) > LONGEST else "–" if text is None else text
