"""A digest of the package's own code, so that nothing that other code made is taken for up to date."""

import functools
import hashlib
from pathlib import Path


@functools.cache
def code_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]
