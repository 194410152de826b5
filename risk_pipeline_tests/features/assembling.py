"""Assembling a few rows through the real readers."""

import json

import pyarrow as pa

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.features.assembly import assemble
from risk_pipeline.pipeline.reading import read_inputs
from risk_pipeline.pipeline.run import running
from risk_pipeline.workflow.load import parse


def scanned(folder, rows, others, **settings):
    for name, table in ({"rows": rows.assign(bad=0, id=range(len(rows)))} | others).items():
        table.to_parquet(folder / f"{name}.parquet")
    label = {"column": "bad"} | ({"known_after": "1d"} if "time" in settings else {})
    text = json.dumps({"recipe": "fraud", "table": "rows.parquet", "id": "id", "label": label} | settings)
    name = f"run{len(list(folder.glob('data/store/*')))}"
    with running(Workspace.at(folder, name, parse(text, project=folder))) as run:
        return read_inputs(run.workspace).of_file


def assembled(folder, rows, others, **settings):
    """The rows come back in the order given."""
    snapshot = scanned(folder, rows, others, **settings)
    main = snapshot.manifest.main
    staged = pa.concat_tables(snapshot.staging.read(main, month, snapshot.clock.zone) for month in main.months)
    return assemble(staged.sort_by("id"), snapshot.sides, snapshot.workflow, snapshot.inputs)
