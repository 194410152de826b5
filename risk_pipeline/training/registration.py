"""Storing a fitted bundle as a numbered version, with all that an auditor asks for."""

import hashlib
from dataclasses import asdict
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import numpy as np

from risk_pipeline import __version__
from risk_pipeline.core import stored
from risk_pipeline.core.keys import key_hashes
from risk_pipeline.monitoring.reference import Reference
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.scoring.versions import Version, contracts_record, identity, incumbent, versions
from risk_pipeline.store.folder import as_record, signature, write_durably
from risk_pipeline.training.fitting import Fitting
from risk_pipeline.training.gate import Gate, is_same, with_parent
from risk_pipeline.training.report import Report
from risk_pipeline.workflow.as_trained import definitions
from risk_pipeline.workflow.schema import Workflow

LIBRARIES = (
    *("dagster", "duckdb", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "xgboost"),
    *("skops", "lightgbm", "catboost"),
)
FIGURES = ("auc", "average_precision", "ks", "rows", "bad")


def digest(workflow: Workflow, bundle: Bundle) -> str:
    return signature(hashlib.sha256(stored.dumps(bundle)).hexdigest(), definitions(workflow))


def register(
    fitting: Fitting,
    bundle: Bundle,
    report: Report,
    verdict: Gate,
    reference: Reference,
    refit_of: int | None = None,
) -> Version:
    """A model that equals the latest version, or the one that scores, keeps its number. Its report is written again."""
    snapshot, store = fitting.snapshot, fitting.snapshot.store
    earlier = versions(snapshot)
    known = [*with_parent(fitting, incumbent(snapshot)), *with_parent(fitting, earlier[-1] if earlier else None)]
    if version := next((each for each in known if is_same(each, fitting, bundle)), None):
        if not (version.folder / "held_out.zip").exists():
            store.write(version.folder / "held_out.zip", _held_out(fitting, bundle))
        for name, text in report.files(version.number).items():
            store.write(version.folder / name, text)
        return version
    number = earlier[-1].number + 1 if earlier else 1
    ids = fitting.rows.read(snapshot, [], identity(snapshot))
    record = {
        "version": number,
        "trained_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "model": snapshot.workflow.model,
        "passed": not verdict.objections,
        "gate": asdict(verdict),
        "refit_of": refit_of,
        "training_rows": len(fitting.rows),
        "figures": {name: report.metrics.get(name) for name in FIGURES},
        "digest": digest(snapshot.workflow, bundle),
        "identity": identity(snapshot),
        "joined": list(snapshot.layout.copy_of),
        **_provenance(fitting),
    }
    files: dict[str, bytes | str] = {
        "bundle.zip": stored.dumps(bundle),
        "trained.zip": stored.dumps(np.sort(key_hashes(ids))),
        "held_out.zip": _held_out(fitting, bundle),
        "reference.zip": stored.dumps(reference),
        "contracts.json": as_record(contracts_record(snapshot.manifest)),
        "record.json": as_record(record),
        **report.files(number),
    }
    with store.replacing(store / "models" / str(number)) as folder:
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_durably(folder / name, data)
    # Which version scores may now be another, and what was worked out for the old one no longer holds.
    snapshot.views.remember.forget("versions in use")
    snapshot.remember.forget("scores", "client rows")
    return Version(store / "models" / str(number))


def _held_out(fitting: Fitting, bundle: Bundle) -> bytes:
    """Hashed ids in order, with the rows' held-out probabilities and weights, on which a policy fixes its shares."""
    probability = fitting.held_out(fitting.workflow.model)
    probability = bundle.calibration.apply(probability) if bundle.calibration else probability
    ids = key_hashes(fitting.rows.read(fitting.snapshot, [], identity(fitting.snapshot)))
    rows = np.flatnonzero(~np.isnan(probability))
    rows = rows[np.argsort(ids[rows], kind="stable")]
    return stored.dumps((ids[rows], probability[rows], fitting.rows.weight[rows]))


def _provenance(fitting: Fitting) -> dict[str, Any]:
    pieces = [piece for table in fitting.snapshot.manifest.tables.values() for piece in table.pieces]
    return {
        "settings": fitting.workflow.settings(),
        "inputs": [
            {
                "name": piece.name,
                "rows": piece.rows,
                "fingerprint": signature([copy.digest for copy in piece.copies.values()]),
            }
            for piece in pieces
        ],
        "snapshots": [each for table in fitting.snapshot.manifest.tables.values() for each in table.snapshots],
        "libraries": {"risk-pipeline": __version__}
        | {name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)},
    }
