"""One row for each firm, to learn from a list of firms: its latest declaration, without the other roles."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.features.labels import label_columns
from risk_pipeline.names import EXCLUDED, LABEL, TIME
from risk_pipeline.recipes.supply_chain.parts import place_of
from risk_pipeline.recipes.supply_chain.section import ROLES
from risk_pipeline.recipes.supply_chain.workflow_keys import of, plan, roles
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.training.split import labelled_rows


@dataclass(frozen=True)
class FirmRows(RowSet):
    role: np.ndarray | None = None

    @classmethod
    def of(cls, firms: pd.DataFrame) -> "FirmRows":
        """`firms` has a month, position and role, and is in stored order."""
        month, position, role = (firms[name].to_numpy() for name in ("month", "position", "role"))
        y = firms["y"].to_numpy(np.int8) if "y" in firms else np.zeros(len(firms), np.int8)
        return cls(month, position, y, np.ones(len(firms)), group=np.arange(len(firms)), role=role)

    def read(self, snapshot: Snapshot, features: list[str] | None, context: list[str]) -> pa.Table:
        table, places = super().read(snapshot, features, context), plan(of(snapshot))
        own = {role: pa.array(self.role == role, pa.bool_()) for role in ROLES}
        for position, name in enumerate(table.column_names):
            origin = snapshot.layout.every_origin.get(name)
            if origin and (place := place_of(name, origin, places)) in own:
                table = table.set_column(position, name, pc.if_else(own[place], table[name], None))
        return table


def labelled(snapshot: Snapshot) -> RowSet:
    return labelled_rows(snapshot) if of(snapshot).learns_from_rows else labelled_firms(snapshot)


def labelled_firms(snapshot: Snapshot) -> FirmRows:
    """A firm that has several roles is taken in that of its latest declaration."""
    workflow, column = of(snapshot), str(of(snapshot).label.column)
    assert workflow.supply_chain.firm_list
    listed = {role: key for role, key in roles(workflow).items() if role in workflow.supply_chain.firm_list.roles}
    parts = []
    for index, month in enumerate(snapshot.months):
        for role, key in listed.items():
            rows = ROWS.read(snapshot, month, [key, f"{role}_list_{column}", TIME, EXCLUDED])
            verdicts = pa.table({column: rows[f"{role}_list_{column}"]})
            part = rows.select([key, TIME]).rename_columns(["firm", "time"]).to_pandas()
            part = part.assign(month=index, position=part.index, role=role)
            part["y"] = label_columns(verdicts, workflow.label, snapshot.clock)[LABEL]
            part = part[part["y"].notna() & ~rows[EXCLUDED].to_numpy()]
            parts.append(part.drop_duplicates("firm", keep="last"))
    firms = pd.concat(parts).sort_values(["month", "position", "role"]).drop_duplicates("firm", keep="last")
    if not 0 < firms["y"].sum() < len(firms):
        raise UserError(
            f"supply_chain.firm_list: {len(firms):,} firms have declarations and a label in '{column}', and "
            "they are not both bad and good. Check the list's ids, `label.bad` and `label.good`."
        )
    return FirmRows.of(firms)
