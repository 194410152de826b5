"""A table that is delivered file by file."""

import numpy as np
import pandas as pd

from risk_pipeline.inputs import intake
from risk_pipeline.inputs.erased import Erased
from risk_pipeline.inputs.input_tables import inputs
from risk_pipeline.inputs.manifest import Manifest
from risk_pipeline.inputs.staging import Staging
from risk_pipeline.store.folder import Store
from risk_pipeline.workflow.schema import Workflow


class Feed:
    """Files that arrive one after another, and are staged as a night stages them."""

    def __init__(self, folder, derived=None, **keys):
        keys = {"recipe": "scorecard", "model": "card", "table": "main*", "id": "id", "label": "bad"} | keys
        self.folder, self.inputs = folder, inputs(Workflow.model_validate(keys), derived)
        store = Store(folder / "store", writable=True)
        self.staging, self.manifest = Staging(store, folder, Erased(store, folder)), Manifest()
        self.files = self.ids = 0

    def add(self, name="main", /, suffix="csv", **columns):
        frame, self.files = pd.DataFrame(columns), self.files + 1
        if name == "main" and "id" not in frame:
            frame.insert(0, "id", np.arange(len(frame)) + self.ids)
            self.ids += len(frame)
        self.last = self.folder / f"{name}_{self.files}.{suffix}"
        getattr(frame, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(self.last, index=False)
        return self

    def night(self, anew=False):
        tables = self.staging.stage_all(self.inputs, {} if anew else self.manifest.contracts, [self.manifest])
        self.manifest = Manifest.model_validate_json(Manifest(tables=tables).model_dump_json())
        return self

    def column(self, name, role="table"):
        table = self.manifest.tables[role]
        return [value for month in table.months for value in self.staging.read(table, month, "UTC")[name].to_pylist()]

    def bound(self, role="table"):
        return self.staging.bound(self.inputs, self.manifest)[role]

    def accept(self, name, values):
        return intake.accept(self.bound(), pd.DataFrame({"id": range(len(values)), name: values}), "it")[
            name
        ].to_pylist()
