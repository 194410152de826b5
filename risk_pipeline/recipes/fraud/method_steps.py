"""What the fraud method's own assets do: the client key, the encodings, the client means and the submission."""

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import key_codes, to_frame
from risk_pipeline.core.report_blocks import Table
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.names import LABEL, TIME
from risk_pipeline.pipeline.node import Request, Result
from risk_pipeline.publishing.files import csv_bytes
from risk_pipeline.scoring.score_months import client_means
from risk_pipeline.training.fitting import Fitting, training
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.training.sampling import read_features
from risk_pipeline.training.split import after_warm_up, labelled, split


def _key(request: Request) -> list[str]:
    return next(iter(request.snapshot.workflow.entities.values()), [])


def client_key(request: Request) -> Result:
    """A key that really names clients leaves few of them with both good and bad rows."""
    snapshot, rows = request.snapshot, split(request.snapshot)
    codes = key_codes(pa.concat_tables(side.read(snapshot, [], _key(request)) for side in (rows.train, rows.test)))
    train, test = codes[: len(rows.train)], codes[len(rows.train) :]
    sizes, bad = (np.bincount(train + 1, each)[1:] for each in (None, rows.train.y))
    repeating = sizes > 1
    kinds = {"always good": bad == 0, "always bad": bad == sizes, "both good and bad": (bad > 0) & (bad < sizes)}
    shares = {name: float(np.mean(mask[repeating])) if repeating.any() else 0.0 for name, mask in kinds.items()}
    new = float(np.mean(~np.isin(np.unique(test[test >= 0]), train))) if (test >= 0).any() else 0.0
    figures = {"training clients": int(np.count_nonzero(sizes)), **shares, "new among test clients": new}
    table = pd.DataFrame(shares.items(), columns=["repeat clients who are", "share"])
    note = f"Of {repeating.sum():,} clients with several training rows, by {' + '.join(_key(request))}."
    summary = (
        f"{figures['training clients']:,} clients; {shares['both good and bad']:.1%} of those who return are mixed"
    )
    return Result(summary, figures, [Table("Clients and their labels", table, note, ["share"])])


def encodings(request: Request) -> Result:
    sample = training(request.snapshot).sample
    encoded = [
        name for name in sample.columns if sample.origins[name].kind == "encoding" or name.endswith("_frequency_table")
    ]
    table = pd.DataFrame(
        [(name, sample.origins[name].words, sample.X[name].nunique()) for name in encoded],
        columns=["column", "meaning", "distinct values"],
    )
    return Result(f"{len(table)} encoded columns", {"columns": len(table)}, [Table("Encodings", table)])


def client_mean_gain(request: Request) -> Result:
    snapshot, test = request.snapshot, split(request.snapshot).test
    names = ["probability", "client_probability"]
    scores = pa.concat_tables(
        snapshot.store.read_month("scores", snapshot.months[at]).select(names).take(test.position[test.month == at])
        for at in np.unique(test.month)
    )
    own, averaged = (auc(test.y, scores[name].to_numpy(), test.weight) for name in names)
    summary = f"test AUC {own:.3f} for each row alone, and {averaged:.3f} for its client's mean"
    looks_ahead = snapshot.workflow.client_mean == "whole_table"
    return Result(summary + ", with look-ahead" * looks_ahead, {"auc": own, "client_mean_auc": averaged})


def submission(request: Request) -> Result:
    """As in the competition, a model of all labelled months scores the rest. It is no version, having no test."""
    snapshot, workflow = request.snapshot, request.snapshot.workflow
    training(snapshot).release()
    rows = after_warm_up(snapshot, labelled(snapshot)).at_most(workflow.split.max_rows, workflow.seed)
    bundle = Fitting(snapshot, rows).bundle(workflow.model)
    parts = []
    for index, month in enumerate(snapshot.months):
        own = ROWS.read(snapshot, month, list(dict.fromkeys([*workflow.id_columns, *_key(request), TIME, LABEL])))
        if count := len(own):
            every = RowSet(np.full(count, index), np.arange(count), np.zeros(count), np.ones(count))
            probability = bundle.predict(to_frame(read_features(snapshot, every, bundle.reads)))
            parts.append(own.append_column("_probability", pa.array(probability)))
    scored = pa.concat_tables(parts)
    probability = client_means(snapshot, scored) if workflow.client_mean else scored["_probability"].to_numpy()
    frame = to_frame(scored.select(workflow.id_columns)).assign(**{workflow.label.column or "probability": probability})
    frame = frame[np.isnan(scored[LABEL].to_numpy())]
    snapshot.store.write(path := snapshot.store / "submission.csv", csv_bytes(frame))
    summary = f"{len(frame):,} lines, from a model of all {len(rows):,} labelled rows"
    return Result(summary, {"dagster/row_count": len(frame)}, path=path)
