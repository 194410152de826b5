"""Fitted scikit-learn estimators as skops files, which unlike pickles list what they will build before they do."""

import io
import re
import sys
import zipfile
from typing import Any

from risk_pipeline.errors import UserError

# skops names objects and files by their address in memory, or at random.
ADDRESS = re.compile(rb'(?<="__id__": )\d+|(?<="file": ")[\w-]+')
CONTAINERS = ("collections.", "builtins.dict", "builtins.list", "builtins.set", "builtins.tuple", "functools.partial")


def _skops() -> Any:
    try:
        import skops.io
    except ImportError:
        raise UserError(
            "`kind: sklearn` needs skops. Install it with `pip install 'risk-pipeline[sklearn]'`."
        ) from None
    return skops.io


def dumps(estimator: Any) -> bytes:
    """Equal estimators give equal bytes, so that fitting again makes no new version."""
    numbers: dict[bytes, int] = {}
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(_skops().dumps(estimator))) as given, zipfile.ZipFile(buffer, "w") as renamed:
        schema = ADDRESS.sub(lambda m: b"%d" % numbers.setdefault(m[0], len(numbers) + 1), given.read("schema.json"))
        for name in given.namelist():
            stem, _, suffix = name.partition(".")
            entry = zipfile.ZipInfo(f"{numbers.get(stem.encode(), stem)}.{suffix}")
            renamed.writestr(entry, schema if stem == "schema" else given.read(name), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def loads(data: bytes) -> Any:
    """It builds classes of installed packages and of the project, but of Python's own library only containers."""
    needed = _skops().get_untrusted_types(data=data)
    for name in needed:
        if name.partition(".")[0] in sys.stdlib_module_names and not name.startswith(CONTAINERS):
            raise UserError(
                f"The estimator holds a {name}, which is not part of a model. Keep it out of the estimator."
            )
    return _skops().loads(data, trusted=needed)
