"""A workflow's graph and its results as plain data, which is all that Dagster is told. It imports nothing heavy."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

Key = tuple[str, ...]
VERSION_IN_USE = "version_in_use"
MONTHLY = ("rows", "features", "scores", "monitoring")  # the assets that the store keeps a month a file


def dagster_name(name: str) -> str:
    """Dagster allows only ASCII letters, digits and _."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return plain if name.isascii() else f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


@dataclass(frozen=True)
class Asset:
    name: str
    description: str
    after: list[str] = field(default_factory=list)
    runs: str = "nightly"  # as a node's, or "observed" for what no run makes
    monthly: bool = False
    checks: list[tuple[str, str, bool]] = field(default_factory=list)  # name, description and whether it blocks
    code_version: str = ""
    reads_months: list[str] = field(default_factory=list)  # of monthly assets, where it has no months itself


@dataclass(frozen=True)
class Outline:
    workflow: str
    assets: list[Asset]
    store: str = ""
    months: list[str] = field(default_factory=list)
    is_open: bool = False  # whether months are added as time passes
    zone: str = "UTC"
    schedules: dict[str, str] = field(default_factory=dict)  # cron lines, by job
    fresh_seconds: float | None = None  # how long there may be no new scores
    poll_seconds: int = 30
    upstream: list[Key] = field(default_factory=list)  # the team's assets that write the inputs
    webhook: str | None = None  # the variable that holds its URL

    @property
    def group(self) -> str:
        return dagster_name(self.workflow)

    def key(self, asset: str) -> Key:
        return self.group, asset

    def asset(self, name: str) -> Asset | None:
        return next((asset for asset in self.assets if asset.name == name), None)

    def of_job(self, job: str) -> list[str]:
        runs = ("nightly",) if job == "rescore" else ("nightly", "training")
        return [asset.name for asset in self.assets if asset.runs in runs]


@dataclass(frozen=True)
class Record:
    """What the store holds of one asset, or of one month of it."""

    asset: str
    month: str | None = None
    data_version: str | None = None  # None where it follows from the code version and the assets before it
    code_version: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    is_new: bool = True  # otherwise Dagster is told only if it shows something else


@dataclass(frozen=True)
class Verdict:
    asset: str
    check: str
    problem: str | None


@dataclass
class Outcome:
    """All that one step of a run did, in order."""

    step: str
    records: list[Record] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class Launch:
    """A command's run, as its recorder is told of it."""

    outline: Outline
    home: str
    job: str
    assets: list[str] | None
    options: dict[str, Any]
