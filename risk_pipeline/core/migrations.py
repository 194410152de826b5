"""All that is known of earlier stored formats. Files are converted as they are read, and never rewritten."""

import copy
import json
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def tag_of_format_1(path: str) -> str:
    """Format 1 named a class as `module:ClassName`. Its tag is `class_name`, but for the one name used twice."""
    if path == "models.shared.boosting:Trees":
        return "xgboost_trees"
    return re.sub(r"(?<!^)([A-Z])", r"_\1", path.partition(":")[2]).lower()


def current_settings(record: dict[str, Any]) -> dict[str, Any]:
    """A version's settings, with a value for each key that came later: the one that gives what it had then."""
    settings = copy.deepcopy(record["settings"])
    if record["format"] == 1:
        # Every workflow listed the keys of every recipe. Those of another recipe are named after it.
        sections = {key for key, value in settings.items() if isinstance(value, dict) and "firm_register" in value}
        settings = {key: value for key, value in settings.items() if key not in sections - {settings["recipe"]}}
        register = settings.get(settings["recipe"], {}).get("firm_register")
        for join in settings["join"]:
            if register and join["table"] == register["table"]:
                join["as_of_else"] = register["registered"]
    return settings


def with_decisions(entries: pa.Table) -> pa.Table:
    """Format 1 logged only `flagged`, which sent a row to review."""
    if "decision" in entries.column_names:
        return entries
    decision = pc.if_else(entries["flagged"], "review", "approve")
    return entries.append_column("decision", decision).append_column("rule", pa.nulls(len(entries), pa.string()))


def erased_entries(record: dict[str, Any], store: Path) -> list[dict[str, Any]]:
    """Format 1 kept plain hashes in each store, of people's keys and of their rows' ids alike."""
    if "keys" not in record:
        return record.get("entries", [])
    settings = [json.loads(path.read_bytes())["settings"] for path in store.glob("models/*/record.json")]
    ids, names = [each["id"] for each in settings], [store.name]
    names += [each["name"] for each in json.loads((store / "sources/manifest.json").read_bytes())["tables"].values()][
        :1
    ]
    return [
        {"columns": columns, "hashes": hashes, "ids_of": names * (columns in ids), "as_spelled": True}
        for columns, hashes in record["keys"]
    ]
