"""Writes docs/reference.md and workflow.schema.json from the settings' own definitions."""

import json
from pathlib import Path
from typing import Any

from risk_pipeline.workflow.json_schema import json_schema, schema_text
from risk_pipeline.workflow.registry import kinds
from risk_pipeline.workflow.step import ModelSettings, SelectionSettings

ROOT = Path(__file__).parents[1]
INTRODUCTION = """# Reference of keys

A project is a folder with `workflows/NAME.yaml`, and paths are relative to it. Only `recipe`, `table` and `label`
are always needed. The recipe lays its own defaults over those listed here, and the file lays its keys over the
recipe's: mappings merge, and lists replace. Durations read `30d`, `12h` or `15min`. Ranges read `FIRST..LAST`,
both ends included. One value may stand for a list of one. Column names match in any case, with spaces, `-` or `_`.

`risk-pipeline init` writes `workflow.schema.json`, with which editors complete and check these keys.
"""


def _parts(node: Any, key: str) -> list[Any]:
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    own = [node[key]] if isinstance(node, dict) and key in node else []
    return own + [found for child in children for found in _parts(child, key)]


def _table(section: dict[str, Any], skipped: set[str]) -> str:
    lines = []
    for key, field in section.get("properties", {}).items():
        if key in skipped:
            continue
        meaning = " ".join(field.get("description", "").split()).replace("|", "\\|")
        if key not in ("selection", "models"):
            choices = dict.fromkeys(choice for each in _parts(field, "enum") for choice in each)
            meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}." * bool(choices)
            for name in dict.fromkeys(each.rpartition("/")[2] for each in _parts(field, "$ref")):
                meaning += f" See [{name}](#{name.lower()})."
        default = field.get("default")
        is_shown = not (default in (None, []) or isinstance(default, dict))
        shown = (
            "needed" if key in section.get("required", ()) else f"`{json.dumps(default)}`".replace('"', "") * is_shown
        )
        lines.append(f"| `{key}` | {shown} | {meaning.strip()} |\n")
    return "| Key | Default | Meaning |\n|---|---|---|\n" + "".join(lines) if lines else ""


def reference() -> str:
    schema = json_schema()
    sections = {name: each.get("anyOf", [each])[-1] for name, each in schema["$defs"].items()}
    by_kind = {
        each["properties"]["kind"]["const"]: name
        for name, each in sections.items()
        if "const" in each.get("properties", {}).get("kind", {})
    }

    def described(title: str, section: dict[str, Any], skipped: set[str]) -> list[str]:
        return [f"### {title}\n", " ".join(section.get("description", "").split()) + "\n", _table(section, skipped)]

    blocks = [INTRODUCTION, _table(schema, set()), "## Sections\n"]
    for name, section in sections.items():
        if name not in by_kind.values():
            blocks += described(name, section, set())
    blocks.append("## Selection steps\n\nWrite each as `- NAME` or `- NAME: {SETTINGS}` under `selection`.\n")
    for kind in kinds(SelectionSettings):
        blocks += described(f"`{kind}`", sections[by_kind[kind]], {"kind"})
    blocks.append("## Models\n\nWrite each as `NAME: {SETTINGS}` under `models`. `kind` defaults to it. All take:\n")
    blocks.append(_table(ModelSettings.model_json_schema(), set()))
    for kind in kinds(ModelSettings):
        blocks += described(f"`{kind}`", sections[by_kind[kind]], {"kind", *ModelSettings.model_fields})
    return "\n".join(filter(None, blocks))


if __name__ == "__main__":
    (ROOT / "docs" / "reference.md").write_text(reference(), encoding="utf-8")
    (ROOT / "workflow.schema.json").write_text(schema_text(), encoding="utf-8")
