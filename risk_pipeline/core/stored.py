"""Saving fitted objects as a zip of JSON, NumPy and Parquet, so that loading runs no code from the file."""

import dataclasses
import importlib
import io
import json
import re
import zipfile
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.errors import UserError

FORMAT = 1
PACKAGE = "risk_pipeline."


class Stored:
    """Marks a dataclass that `dumps` may save.

    Fields hold JSON scalars, lists, tuples, dicts, bytes, NumPy arrays, data frames or other `Stored`
    objects. The module, class and field names are the stored format: a new field needs a default.
    """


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
        case Stored() if dataclasses.is_dataclass(value):
            kind = type(value)
            fields = {f.name: _flatten(getattr(value, f.name), archive) for f in dataclasses.fields(value)}
            return {"class": f"{kind.__module__.removeprefix(PACKAGE)}:{kind.__name__}", "fields": fields}
    raise TypeError(f"cannot store a {type(value).__name__}")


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
            return _stored_class(path)(**{name: _rebuild(item, archive) for name, item in fields.items()})
    return node


def _stored_class(path: str) -> type:
    if re.fullmatch(r"[a-z]\w*(\.[a-z]\w*)*:\w+", path):
        module, name = path.split(":")
        with suppress(ModuleNotFoundError):
            kind = getattr(importlib.import_module(PACKAGE + module), name, None)
            if isinstance(kind, type) and issubclass(kind, Stored):
                return kind
    raise UserError(f"it names '{path}', which is not part of a model. Restore it from a backup.")
