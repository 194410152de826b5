"""Which columns the model leans on, and whether they and the score held still from training to test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.report_blocks import Chart, ReportBlock
from risk_pipeline.evaluation.drift import MISSING, NEW, Histogram, expected_of, psi_of_shares
from risk_pipeline.evaluation.evidence import Evidence, Finding
from risk_pipeline.evaluation.figures import Record, by, table, words
from risk_pipeline.evaluation.metrics import ratio

MOST_BARS = 10
SHARES = ("importance", "missing_in_training", "missing_in_test", "new_categories")


def column_records(evidence: Evidence) -> list[Record]:
    """The most important first, or without importances the least stable."""
    weights = {name: abs(evidence.scoring.importances.get(name, 0)) for name in evidence.columns}
    total = sum(weights.values())
    moves = in_threads(lambda name: _move(evidence, name), evidence.columns)
    records: list[Record] = [
        {"column": name, "meaning": _meaning(evidence, name), "importance": ratio(weights[name], total)} | move
        for name, move in zip(evidence.columns, moves, strict=True)
    ]
    return sorted(records, key=lambda record: -np.nan_to_num(record["importance" if total else "psi"]))


def columns_and_stability(evidence: Evidence, records: list[Record]) -> Finding:
    finding = _columns(records) + _stability(evidence, records)
    return Finding(sorted(finding.blocks, key=lambda block: not isinstance(block, Chart)), finding.metrics)


def _columns(records: list[Record]) -> Finding:
    blocks: list[ReportBlock] = []
    shown = table("Columns of the model", records, shares=SHARES)
    idle = [name for name, column in shown.frame.items() if column.isin(["", 0, np.nan]).all()]
    frame = shown.frame.drop(columns=idle)
    if "importance" in frame:
        first = frame.head(MOST_BARS)
        blocks.append(
            Chart("Most important columns", "ranking", first, "column", ["importance"], percent=["importance"])
        )
    if records:
        blocks.append(replace(shown, frame=frame))
    return Finding(blocks, {"columns": by("column", records)})


def _stability(evidence: Evidence, records: list[Record]) -> Finding:
    note = "From training to test. A PSI under 0.1 is a small move, and over 0.25 a large one."
    if any(evidence.train.origins[name].is_history for name in evidence.columns):
        note += " History features also move as the history lengthens."
    moves = pd.DataFrame([(r["column"], r["psi"]) for r in records], columns=["column", "PSI"]).astype({"PSI": float})
    chart = Chart(
        "Least stable columns",
        "ranking",
        moves.nlargest(MOST_BARS, "PSI"),
        "column",
        ["PSI"],
        note,
        limits=[evidence.workflow.monitoring.psi],
    )
    return _score(evidence) + Finding([chart])


def _meaning(evidence: Evidence, name: str) -> str:
    return evidence.workflow.reasons.wording.get(name) or evidence.train.origins[name].words


def _move(evidence: Evidence, name: str) -> Record:
    before = expected_of(evidence.train.X[name], evidence.train.weight)
    after = before.shares_of(evidence.test.X[name], evidence.test.weight)
    return {
        "psi": psi_of_shares(before.shares, after),
        "missing_in_training": before.shares[MISSING],
        "missing_in_test": after[MISSING],
        "new_categories": after[NEW],
    }


def _score(evidence: Evidence) -> Finding:
    scores = evidence.train_scores["score"], evidence.scores["score"]
    weights = evidence.train.weight[evidence.train_rows], evidence.test.weight
    psi = Histogram.of(scores[0], weights[0]).psi(scores[1], weights[1])
    both = pd.concat(scores).to_numpy(np.float64)
    if not len(both):
        return Finding(metrics={"score_psi": psi})
    low, high = np.quantile(both, [0.001, 0.999]).round()
    edges = np.arange(low - 0.5, high + (step := (high - low) // 30 + 1), step)  # whole points fill bins evenly
    frame = pd.DataFrame({"score": (edges[1:] + edges[:-1]) / 2})
    for name, score, weight in zip(("test", "training"), scores[::-1], weights[::-1], strict=True):
        frame[name] = np.histogram(score.clip(low, high), edges, weights=weight)[0] / (weight.sum() or 1)
    note = f"Shares of rows. The score's PSI from training to test is {words(psi)}."
    chart = Chart(
        "Stability of the score",
        "line",
        frame,
        "score",
        ["test", "training"],
        note,
        percent=["test", "training"],
    )
    return Finding([chart], {"score_psi": psi})
