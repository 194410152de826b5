"""The rows of joined tables that new rows meet: those that the table has now, and those that came with them."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.key_index import hashed
from risk_pipeline.dataset.current_tables import Current, is_followed
from risk_pipeline.dataset.indexed import Indexed
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features.joins import on_a_scale
from risk_pipeline.inputs.intake import completed
from risk_pipeline.scoring.new_rows import FEW
from risk_pipeline.store.folder import WHOLE


class _Table(Indexed):
    def __init__(self, read: Callable[[], pa.Table], first: str | None, name: str) -> None:
        super().__init__(read())
        self._first, self._name = first, name

    @cached_property
    def starts(self) -> tuple[np.ndarray, np.ndarray]:
        """For a table of ranges: where they begin, in order, and the row of each."""
        first = np.nan_to_num(on_a_scale(self.table[self._first], self._name), nan=-np.inf)
        return np.sort(first), np.argsort(first)


class JoinedRows:
    def __init__(self, view: Snapshot) -> None:
        self._view, self._tables = view, dict[str, Current[_Table]]()
        shared: dict[str, Current[_Table]] = {}  # a table that is joined in several roles is held once
        for role, join in view.workflow.joins.items():
            side, staged, first = (
                view.inputs[role],
                view.manifest.tables[role],
                join.range.between[0] if join.range else None,
            )
            if (alike := f"{first} {staged.origin} {staged.digests(WHOLE)}") not in shared:
                now, then = partial(view.staging.current, side, staged), partial(self._staged, role)
                read, otherwise = (partial(_Table, each, first, side.name) for each in (now, then))
                shared[alike] = Current(view, side, read, otherwise if is_followed(view.views) else None)
            self._tables[role] = shared[alike]

    def _staged(self, role: str) -> pa.Table:
        return self._view.staging.read(self._view.manifest.tables[role], WHOLE, self._view.clock.zone)

    def met_by(self, children: dict[str, pa.Table]) -> Callable[[str, pa.Table], pa.Table]:
        """A function that gives as much of a joined table as has the same effect on some rows as the whole."""
        tables = {each: each() for each in set(self._tables.values())}

        def side(role: str, rows: pa.Table) -> pa.Table:
            found = self._narrowed(role, tables[self._tables[role]], rows)
            return self._with_children(role, found, children[role]) if role in children else found

        return side

    def _narrowed(self, role: str, whole: _Table, rows: pa.Table) -> pa.Table:
        side, join = self._view.inputs[role], self._view.workflow.joins[role]
        if len(rows) > FEW:  # the join then also checks that their keys are spelled as the table's are
            return whole.table
        if join.key:
            return whole.table.take(whole.index(side.key).positions(hashed(rows, join.key)))
        if join.where or not join.range or not len(whole):
            return whole.table
        starts, order = whole.starts
        nearest = starts.searchsorted(on_a_scale(rows[join.range.column], side.name), "right") - 1
        return whole.table.take(np.unique(order[nearest.clip(0)]))

    def _with_children(self, role: str, stored: pa.Table, children: pa.Table) -> pa.Table:
        """A row that is in both counts once. Where a key has only one row, the one that came takes its place."""
        side, join = self._view.inputs[role], self._view.workflow.joins[role]
        compared = [name for name in stored.column_names if name in children.column_names]
        compared = compared if join.aggregate or join.as_of or join.range else side.key
        children = completed(side, children).select(stored.column_names)
        theirs, ours = pd.Series(hashed(stored, compared)), pd.Series(hashed(children, compared))
        sent = theirs.map(ours.value_counts()).fillna(0)
        is_replaced = sent > (theirs.groupby(theirs).cumcount() if join.aggregate else 0)
        return pa.concat_tables([stored.filter(~is_replaced.to_numpy()), children], promote_options="permissive")
