"""The column names that a workflow uses."""

from collections.abc import Iterator
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel

from risk_pipeline.workflow.values import Column


def mentions(section: BaseModel, key: str = "") -> Iterator[tuple[str, str]]:
    """Each column name in the settings, with the key that names it."""
    for name, field in type(section).model_fields.items():
        path = f"{key}.{name}".lstrip(".")
        yield from _within(getattr(section, name), field.annotation, Column in field.metadata, path)


def _within(value: Any, annotation: Any, marked: bool, key: str) -> Iterator[tuple[str, str]]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(value, BaseModel):
        yield from mentions(value, key)
    elif origin is Annotated:
        yield from _within(value, arguments[0], marked or Column in arguments, key)
    elif origin is list:
        for item in value if isinstance(value, list) else ():
            yield from _within(item, arguments[0], marked, key)
    elif origin is dict:
        for name, item in value.items() if isinstance(value, dict) else ():
            yield from _within(name, arguments[0], False, key)
            yield from _within(item, arguments[1], marked, f"{key}.{name}")
    elif marked and isinstance(value, str):
        yield value, key
    else:
        for member in arguments:
            yield from _within(value, member, marked, key)
