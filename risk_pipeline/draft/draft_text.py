"""Writing a draft as commented YAML."""

import json
import re
import textwrap
from datetime import timedelta
from typing import Any

from risk_pipeline.features.derive import keywords
from risk_pipeline.workflow.values import as_list, format_duration

WIDTH = 108


def _flow(value: Any) -> str:
    """YAML on one line. Text is quoted unless it is a plain word, so it can never become a key or comment."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    plain = r"(?!(?i:true|false|null|yes|no|on|off)$)[^\W\d][\w./-]*( [\w./-]+)*|0|\d+(d|h|min)|[1-9]\d*|\d{4}-[\d.-]+"
    if isinstance(value, str) and re.fullmatch(plain, value):
        return value
    if isinstance(value, str) and '"' in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(value, ensure_ascii=False))


def comment(text: str | list[str]) -> str:
    """Each item of a list begins a new line."""
    paragraphs = ("".join(c if c.isprintable() else " " for c in each) for each in as_list(text))
    return "\n".join(textwrap.fill(each, WIDTH, initial_indent="# ", subsequent_indent="# ") for each in paragraphs)


def _lines(head: str, value: Any, indent: str = "") -> list[str]:
    """On one line where it fits, and otherwise an item a line."""
    if len(line := f"{indent}{head} {_flow(value)}") <= WIDTH or not isinstance(value, dict | list):
        return [line]
    if isinstance(value, dict):
        inner = [line for name, item in value.items() for line in _lines(f"{_flow(name)}:", item, indent + "  ")]
        return [f"{indent}- {inner[0].lstrip()}", *inner[1:]] if head == "-" else [indent + head, *inner]
    if any(isinstance(item, dict | list) for item in value):
        return [indent + head, *(line for item in value for line in _lines("-", item, indent + "  "))]
    lines = [f"{indent}{head} ["]
    for item in map(_flow, value):
        lines += [] if len(lines) > 1 and len(lines[-1] + item) < WIDTH else [indent + " "]
        lines[-1] += f" {item},"
    return [*lines[:-1], lines[-1][:-1] + "]"]


def entry(why: str | list[str], off: bool = False, **keys: Any) -> str:
    """Keys under their comment, or nothing when none has a value. With `off`, they are only a suggestion."""
    lines = [line for key, value in keys.items() if value for line in _lines(f"{key}:", value)]
    return "\n".join([comment(why), *("# " * off + line for line in lines)]) if lines else ""


def listed(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def written(duration: timedelta) -> str:
    return format_duration(duration).replace("m", "min")


def sql_name(name: str) -> str:
    """Quoted, unless it is a plain word that SQL does not use."""
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.lower() not in keywords()
    return name if is_plain else '"' + name.replace('"', '""') + '"'
