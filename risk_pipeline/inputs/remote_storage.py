"""Object storage, and whatever else fsspec reaches. Each library finds its credentials in the environment."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.remote_secrets import scrubbed, with_variables

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_EXTRAS = {"s3fs": "s3", "gcsfs": "gcs", "adlfs": "azure", "deltalake": "delta", "pyiceberg": "iceberg"}


@dataclass(frozen=True)
class Place:
    """A file, a folder or a pattern, on this machine or elsewhere."""

    shown: str  # as the workflow has it, so free of secrets
    url: str  # with its variables filled in; a local one is an absolute path
    files: "AbstractFileSystem"
    path: str  # as `files` spells it

    @staticmethod
    def of(written: str, project: Path) -> "Place":
        url = with_variables(written)
        url = url if "://" in url else str((project / Path(url).expanduser()).absolute())
        with reaching(f"open {written}", url):
            import fsspec

            # A daemon lives for months, so it must remember neither listings nor credentials.
            files, path = fsspec.url_to_fs(url, use_listings_cache=False, skip_instance_cache=True)
        return Place(written.rstrip("/"), url.rstrip("/"), files, path.rstrip("/"))

    def __truediv__(self, name: str) -> "Place":
        return Place(f"{self.shown}/{name}", f"{self.url}/{name}", self.files, f"{self.path}/{name}")

    def name_of(self, path: str) -> str:
        """The URL of a file that was found here, without any password or signature."""
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", self.files.unstrip_protocol(path))


@contextmanager
def reaching(doing: str, url: str) -> Iterator[None]:
    """Failures in the block become "Cannot {doing}: ...", with the remedy."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # noqa: BLE001  The libraries share no base class, and may echo a secret.
        failure = UserError(f"Cannot {doing}: {_explained(error, url)}")
        error.args = ()
        raise failure from None


def _explained(error: Exception, url: str) -> str:
    for cause in (error, error.__cause__):
        if isinstance(cause, ImportError) and (package := str(cause.name).split(".")[0]) in _EXTRAS:
            return f"{package} is missing. pip install 'risk-pipeline[{_EXTRAS[package]}]'"
    text = "not found: " * isinstance(error, FileNotFoundError) + scrubbed(error, url)
    if "://" in url and not isinstance(error, ImportError):
        return f"{text}. Check the URL, the connection and the credentials in the environment, and run again."
    return f"{text}. Mend that and run again."


def delta_options() -> dict[str, str]:
    """Delta's library wants a second variable before it uses the plain-HTTP endpoint that the first one names."""
    return {"allow_http": "true"} if os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://") else {}
