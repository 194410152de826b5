"""Saving fitted objects as a zip of JSON, NumPy and Parquet, so that loading runs no code from the file."""

import dataclasses
import functools
import importlib
import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from risk_pipeline.core import plugins
from risk_pipeline.core.migrations import tag_of_format_1
from risk_pipeline.errors import UserError

FORMAT = 2
PACKAGE = Path(__file__).parents[1]
CLASSES: dict[str, type["Stored"]] = {}  # by tag


class Stored:
    """Marks a dataclass that `dumps` may save.

    Fields hold JSON scalars, lists, tuples, dicts, bytes, NumPy arrays, data frames or other `Stored`
    objects. The tag and the field names are the stored format, so a class may move or change its name, and a new
    field needs a default. A subclass states its tag as in `class Card(Model, tag="card")`. In another package the
    tag begins with that package's name, as in "acme.rule".
    """

    tag: ClassVar[str | None] = None

    def __init_subclass__(cls, tag: str | None = None) -> None:
        cls.tag, package = tag, cls.__module__.partition(".")[0]
        if tag and not package.startswith("risk_pipeline") and not tag.startswith(f"{package}."):
            raise TypeError(f'the tag of {cls.__qualname__} must begin with its package, as in "{package}.{tag}"')
        if tag and CLASSES.setdefault(tag, cls).__qualname__ != cls.__qualname__:
            raise TypeError(f"{cls.__qualname__} takes the tag '{tag}' of {CLASSES[tag].__qualname__}")


def dumps(value: Any) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        tree = {"format": FORMAT, "value": _flatten(value, archive)}
        _attach(archive, json.dumps(tree).encode(), "index.json")
    return buffer.getvalue()


def loads(data: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        tree = json.loads(archive.read("index.json"))
        if tree["format"] > FORMAT:
            raise UserError(f"it has format {tree['format']}, from a newer release. Upgrade risk-pipeline.")
        return _rebuild(tree["value"], archive)


def _attach(archive: zipfile.ZipFile, data: bytes, name: str | None = None) -> str:
    # A bare ZipInfo has a fixed date, so equal objects give equal bytes.
    entry = zipfile.ZipInfo(name or str(len(archive.filelist)))
    archive.writestr(entry, data)
    return entry.filename


def _flatten(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case np.generic():
            return _flatten(value.item(), archive)
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_flatten(item, archive) for item in value]
        case tuple():
            return {"tuple": _flatten(list(value), archive)}
        case dict():
            return {"dict": [_flatten(list(pair), archive) for pair in value.items()]}
        case bytes():
            return {"bytes": _attach(archive, value)}
        case np.ndarray():
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            return {"array": _attach(archive, buffer.getvalue())}
        case pd.DataFrame():
            return {"frame": _attach(archive, value.to_parquet())}
        case Stored() if value.tag and dataclasses.is_dataclass(value):
            fields = {f.name: _flatten(getattr(value, f.name), archive) for f in dataclasses.fields(value)}
            return {"tag": value.tag, "fields": fields}
    raise TypeError(f"cannot store a {type(value).__name__}: use plain values, arrays or a dataclass with a tag")


def _rebuild(node: Any, archive: zipfile.ZipFile) -> Any:
    match node:
        case list():
            return [_rebuild(item, archive) for item in node]
        case {"tuple": items}:
            return tuple(_rebuild(items, archive))
        case {"dict": pairs}:
            return dict(_rebuild(pairs, archive))
        case {"bytes": name}:
            return archive.read(name)
        case {"array": name}:
            return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        case {"frame": name}:
            return pd.read_parquet(io.BytesIO(archive.read(name)))
        case {"class": path, "fields": fields}:
            return _rebuild({"tag": tag_of_format_1(path), "fields": fields}, archive)
        case {"tag": tag, "fields": fields}:
            return _stored_class(tag)(**{name: _rebuild(item, archive) for name, item in fields.items()})
    return node


def _stored_class(tag: str) -> type:
    """Only the module that declares the tag is imported, since importing every kind of model takes seconds."""
    if tag not in CLASSES and (module := _declared_tags().get(tag)):
        importlib.import_module(module)
    if tag not in CLASSES and "." in tag:
        package = tag.partition(".")[0]
        for group in (plugins.MODELS, plugins.SELECTION):
            for name, point in plugins.offered(group).items():
                if point.module.partition(".")[0] == package:
                    _ = plugins.load(group, name).model_construct().code  # importing it declares its classes
        if tag not in CLASSES:
            raise UserError(f"it needs '{tag}' from the package {package}. Install the release that trained it.")
    if tag not in CLASSES:
        raise UserError(f"it names '{tag}', which is not part of a model. Restore it from a backup.")
    return CLASSES[tag]


@functools.cache
def _declared_tags() -> dict[str, str]:
    return {
        tag.decode(): ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for path in PACKAGE.rglob("*.py")
        for tag in re.findall(rb', tag="(\w+)"\):', path.read_bytes())
    }
