"""What the assets that run every night do, and what they show."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.core.compiled import loading_compiler
from risk_pipeline.core.report_blocks import Note, Table
from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.freshness import staleness
from risk_pipeline.dataset.monthly import Monthly, Stamp
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import CheckFailed
from risk_pipeline.pipeline import outputs
from risk_pipeline.pipeline.column_meanings import meaning
from risk_pipeline.pipeline.node import Request, Result
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.card_files import export_card
from risk_pipeline.scoring.score_months import DECIDED_AGAIN, SCORES
from risk_pipeline.store.folder import WHOLE, signature
from risk_pipeline.training.report_status import restate


def sources(request: Request) -> Result:
    if not request.run.has_read_inputs:
        with loading_compiler():
            request.run.read_inputs(request.never_trains)
    snapshot = request.snapshot
    tables = snapshot.manifest.tables.values()
    pieces = [
        (
            table.name,
            piece.name,
            piece.rows,
            len(piece.types),
            ", ".join(f"{n} {why}" for why, n in (piece.skipped | piece.set_aside).items()),
        )
        for table in tables
        for piece in table.pieces
    ]
    listing = Table("Inputs", pd.DataFrame(pieces, columns=["table", "piece", "rows", "columns", "set aside"]))
    rows = sum(piece.rows for piece in snapshot.manifest.main.pieces)
    result = Result(f"{rows:,} rows", {"dagster/row_count": rows}, [listing], path=snapshot.store / "sources")
    # Each month of `rows` has its own signature. A version that followed every file would mark all months stale.
    types = {role: table.types for role, table in snapshot.manifest.tables.items()}
    result.version = signature(types, None if snapshot.workflow.time else snapshot.manifest.contents)
    for role, table in snapshot.manifest.tables.items():
        result.blocks.append(Table(f"The contract of {table.name}", table.contract.as_frame()))
        result.blocks += [
            Note(f"{table.name}: {text}", warning=True)
            for text in table.contract.remarks()
            if role in request.run.settled
        ]
    if len(moves := request.run.plan.table):
        result.blocks.insert(0, Table("What moves, and why", moves))
        changed = moves[["scores that change", "decisions that change"]].sum().tolist()
        result.summary += "; {:,} issued scores and {:,} decisions change".format(*changed) * any(changed)
    if stale := staleness(snapshot):  # whoever trains on an old extract knows that it is old
        (result.problems if request.never_trains else result.quiet_problems)["inputs_are_fresh"] = stale
    main, last = snapshot.manifest.main, snapshot.months[-1]
    if later := sum(main.rows(month) for month in main.months if month > last):
        advice = f"Write `months: {snapshot.months[0]}..` to score up to today."
        result.blocks.append(
            Note(
                f"{later:,} rows come after {last}, the last of `months`, and are not scored. {advice}",
                warning=True,
            )
        )
    if (as_of := snapshot.workflow.label.as_of) and request.never_trains and main.months[-1:] > [f"{as_of:%Y-%m}"]:
        text = "Rows now come after `label.as_of`, so their history sees no newer label. Move it on, or remove it."
        result.blocks.append(Note(text, warning=True))
    return result


def made_months(request: Request, table: Monthly, shown: tuple[str, ...] = ()) -> tuple[Result, dict[str, Stamp]]:
    """The months that were asked for, and every other that is stored, so that none is left stale."""
    snapshot, asked = request.snapshot, request.months
    store = table.store(snapshot)
    months = [each for each in snapshot.months if each in asked or store.month_file(table.name, each).exists()]
    months = months or snapshot.months[-1:]
    if asked and not request.only_stale:  # in order, since monitoring compares a month with those before it
        table.ensure_all(snapshot, [month for month in months if month < asked[0]])
        table.ensure_all(snapshot, asked, force=True)
    stamps = table.ensure_all(snapshot, months)
    written = [month for month, stamp in stamps.items() if stamp.get("rewritten")]
    which = written[0] if len(written) == 1 else f"{len(written)} months"
    done = "up to date" if not written else f"wrote {which}" if snapshot.workflow.time else "written"
    schema = pq.read_schema(store.month_file(table.name, months[-1]))
    words = {name: origin.words for name, origin in snapshot.layout.origins.items()}
    result = Result(
        f"{sum(stamp['rows'] for stamp in stamps.values()):,} rows × {len(schema)} columns, {done}",
        months={month: month_figures(stamp, month, shown) for month, stamp in stamps.items()},
        schema={f.name: (_type_name(f.type), meaning(table.name, f.name) or words.get(f.name, "")) for f in schema},
        path=snapshot.store / table.name,
    )
    return result, stamps


def _type_name(kind: pa.DataType) -> str:
    return "category" if pa.types.is_dictionary(kind) else str(kind)


def month_figures(stamp: Stamp, month: str, shown: tuple[str, ...] = ()) -> dict[str, Any]:
    count = "dagster/row_count" if month == WHOLE else "dagster/partition_row_count"
    figures = {count: stamp["rows"], "rewritten": bool(stamp.get("rewritten"))}
    return figures | {name: stamp[name] for name in shown if name in stamp}


def _expect_rows(month: str, found: int, expected: int) -> None:
    if found != expected:
        raise CheckFailed(
            "no_row_vanishes", f"{month} accounts for {found:,} of {expected:,} rows. Rescore that month."
        )


def _stored_rows(snapshot: Snapshot, table: Monthly, month: str) -> int:
    return pq.read_metadata(table.store(snapshot).month_file(table.name, month)).num_rows


def rows(request: Request) -> Result:
    sources(request)  # a backfill of rows alone must also see corrected files
    snapshot = request.snapshot
    result, stamps = made_months(request, ROWS, ("good", "bad", "set_aside"))
    for month, stamp in stamps.items():
        _expect_rows(
            month,
            _stored_rows(snapshot, ROWS, month) + sum(stamp["set_aside"].values()),
            snapshot.manifest.main.rows(month),
        )
    return result


def features(request: Request) -> Result:
    return made_months(request, FEATURES)[0]


def scores(request: Request) -> Result:
    snapshot = request.snapshot
    version = versions.scoring(snapshot)[""]
    result, stamps = made_months(
        request, DECIDED_AGAIN if request.run.decide_again else SCORES, ("model_version", "flagged")
    )
    for month in stamps:
        _expect_rows(month, _stored_rows(snapshot, SCORES, month), ROWS.ensure(snapshot, month)["rows"])
    export_card(snapshot, version)
    restate(snapshot)
    result.summary += f", by version {version.number}"
    return result


def _listed(frame: pd.DataFrame, request: Request, file: str) -> Result:
    figures = {"dagster/row_count": len(frame)}
    return Result(f"{len(frame):,} lines", figures, path=request.snapshot.store / file)


def submission(request: Request) -> Result:
    return _listed(outputs.write_submission(request.snapshot), request, "submission.csv")


def published(request: Request) -> Result:
    tables = outputs.publish(request.snapshot, outputs.publications(request.snapshot))
    summary = f"{tables['rows written'].sum():,} rows written to {tables['database'][0]}"
    return Result(summary, {"dagster/row_count": int(tables["rows"].sum())}, [Table("Tables", tables)])
