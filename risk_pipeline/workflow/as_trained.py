"""The workflow under which a stored version scores: its own definitions, run as today's file says."""

from collections.abc import Collection, Iterator
from typing import Any

from risk_pipeline.workflow.schema import Workflow, workflow_class
from risk_pipeline.workflow.values import Span

LOCATION = (
    "path",
    "url",
    "query",
    "changed",
    "sample",
    "part",
    "rows",
)  # of a table; its other keys say how to read it


def definitions(workflow: Workflow) -> dict[str, Any]:
    """The settings that give rows, features and the label their meaning."""
    return _without(workflow.settings(), workflow.OPERATING)


def as_trained(stored: dict[str, Any], today: Workflow, seen_labels: Collection[str] = ()) -> list[Workflow]:
    """First with its tables looked for where the file now has them, then, if that differs, where they were.

    A label value that the version never saw means what the file says today.
    """
    kind = workflow_class(stored["recipe"])
    own = _without(stored, kind.OPERATING)
    own["label"] = _with_new_values(own["label"], today, seen_labels)
    moved = _relocated(own, definitions(today))
    options = [moved, own | {"table": moved["table"]}, own]
    found = []
    for settings in (each for at, each in enumerate(options) if each not in options[:at]):
        workflow = kind.model_validate(settings | {"model": "", "months": stored.get("months")})
        found.append(_operated(workflow, today))
    return found


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each key whose value differs between two sets of settings, with both values."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and all(map(_is_section, old)):
        for number, pair in enumerate(zip(old, new, strict=True), 1):
            yield from differences(*pair, key=f"{key}.{number}" if len(old) > 1 else key)
    elif old != new:
        yield key, old, new


def _with_new_values(label: dict[str, Any], today: Workflow, seen: Collection[str]) -> dict[str, Any]:
    known = {value.strip().lower() for value in (*seen, *(label["bad"] or ()), *(label["good"] or ()), "0", "1")}
    bad, good = (
        [v for v in each or () if v.strip().lower() not in known] for each in (today.label.bad, today.label.good)
    )
    if not (seen and (bad or good)) or label["column"] != today.label.column or label["grades"]:
        return label
    is_rest_good = label["bad"] and not label["good"] and not good  # as it is where only `bad` is listed
    earlier = label["good"] or ([value for value in seen if value not in label["bad"]] if label["bad"] else ["0"])
    return label | {"bad": [*(label["bad"] or ["1"]), *bad], "good": None if is_rest_good else [*earlier, *good]}


def _is_section(value: Any) -> bool:
    return isinstance(value, dict)


def _without(settings: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    kept = {key: value for key, value in settings.items() if key not in keys}
    for section, _, key in (key.partition(".") for key in keys if "." in key):
        if kept.get(section):
            kept[section] = _without(kept[section], (key,))
    return kept


def _operated(workflow: Workflow, today: Workflow) -> Workflow:
    changed: dict[str, Any] = {}
    for section, _, key in (key.partition(".") for key in workflow.OPERATING):
        if hasattr(today, section):
            own, value = changed.get(section, getattr(workflow, section)), getattr(today, section)
            changed[section] = own.model_copy(update={key: getattr(value, key)}) if key else value
    # A later first month would cut the history of the months that remain, and so move their scores.
    both = workflow.months and today.months
    changed["months"] = Span(min(workflow.months.first, both.first), both.last) if both and workflow.months else None
    changed["months"] = changed["months"] or workflow.months
    return workflow.model_copy(update=changed)


def _relocated(old: Any, new: Any, key: str = "") -> Any:
    if key == "table" and isinstance(old, list) and isinstance(new, list):
        # A table that stays where it was is read as it was. One that has moved alone takes its settings along.
        by_place = {_place(source): source for source in old}
        moved = old[0] if len(old) == len(new) == 1 else None
        return [
            by_place.get(_place(source)) or (moved or source) | {name: source.get(name) for name in LOCATION}
            for source in new
        ]
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: _relocated(value, new.get(name), name) for name, value in old.items()}
    if isinstance(old, list) and isinstance(new, list):
        return [_relocated(item, _counterpart(item, old, new)) for item in old]
    return old


def _place(source: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(source.get(name) for name in (*LOCATION, "sheet"))


def _counterpart(join: Any, old: list[Any], new: list[Any]) -> Any:
    """Today's entry for the same join: one on the same keys that shares a table with it, or else a new one."""
    if not isinstance(join, dict) or "table" not in join:
        return None

    def places(entries: list[Any]) -> set[tuple[Any, ...]]:
        return {_place(source) for entry in entries for source in entry["table"]}

    alike = [each for each in new if all(each.get(key) == join.get(key) for key in ("key", "their_key", "name"))]
    sharing = [each for each in alike if places([each]) & places([join])]
    return next(iter(sharing or [each for each in alike if not places([each]) & places(old)]), None)
