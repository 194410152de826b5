"""Rehearsing a night on a copy of the store, to show its plan."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.pipeline.plan import Plan, plan
from risk_pipeline.pipeline.reading import read_inputs
from risk_pipeline.pipeline.run import locked
from risk_pipeline.scoring import versions
from risk_pipeline.store.folder import Store


def rehearse(workspace: Workspace) -> Plan:
    """The copy is made of hard links, which cost nothing. That is safe, as a store's files are only ever replaced."""
    versions.chosen(workspace)
    with locked(workspace), tempfile.TemporaryDirectory(prefix=".plan", dir=workspace.store.root.parent) as scratch:
        copy = replace(workspace, store=Store(Path(scratch), writable=True))
        shutil.copytree(
            workspace.store.root,
            scratch,
            copy_function=_linked,
            ignore=shutil.ignore_patterns(".*"),
            dirs_exist_ok=True,
        )
        return plan(read_inputs(copy), Edition.read(copy.store), is_night=True, whole=True)


def _linked(source: str, target: str) -> None:
    """SQLite changes its files in place, so they are copied."""
    (shutil.copy if ".sqlite" in source else os.link)(source, target)
