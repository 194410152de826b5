"""One asset of the graph, described without Dagster."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from risk_pipeline.core.report_blocks import ReportBlock
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.pipeline.run import Run
from risk_pipeline.scoring import versions


@dataclass(frozen=True)
class Request:
    run: Run
    asked: list[str]  # months
    only_stale: bool = True  # otherwise those months are made again, whatever their stamps say
    never_trains: bool = False

    @property
    def months(self) -> list[str]:
        """Those asked for that retention has not passed."""
        return [month for month in self.asked if month in self.snapshot.months]

    @property
    def snapshot(self) -> Snapshot:
        """The inputs under the workflow file's definitions."""
        return self.run.snapshot


@dataclass
class Result:
    summary: str
    figures: dict[str, Any] = field(default_factory=dict)
    blocks: list[ReportBlock] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # by check; the other checks passed
    quiet_problems: dict[str, str] = field(default_factory=dict)  # the same, with no warning and no alert
    months: dict[str, dict[str, Any]] = field(default_factory=dict)  # each month's own figures
    schema: dict[str, tuple[str, str]] = field(default_factory=dict)  # each column's type and meaning
    path: Path | None = None
    version: str | None = None  # a signature of what was made, where the assets before it do not tell that


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    blocking: bool = True


@dataclass(frozen=True)
class Node:
    name: str
    description: str
    after: list[str]
    make: Callable[[Request], Result]
    runs: Literal["nightly", "training", "on request"] = "training"  # nightly ones run with training too
    monthly: bool = False
    checks: tuple[Check, ...] = ()
    settings: tuple[str, ...] = ()  # keys such as `models.xgboost`, an edit of which makes it stale


class _ChampionRequest(Request):
    @property
    def snapshot(self) -> Snapshot:
        return versions.champion(self.run.snapshot.views)


def under_champion(node: Node) -> Node:
    """The same asset, whose request has the inputs under the definitions of the version that scores."""
    return replace(node, make=lambda request: node.make(_ChampionRequest(**vars(request))))
