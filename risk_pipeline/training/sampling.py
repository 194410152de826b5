"""Reading chosen rows as the typed sample that fit steps take."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import key_codes, to_frame
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import Scale
from risk_pipeline.core.types import Types
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features import encodings
from risk_pipeline.features.layout import check_step_names
from risk_pipeline.scoring.bundle import with_encodings
from risk_pipeline.training.row_set import RowSet


@dataclass(frozen=True)
class Typing:
    """What is fitted before any step: encodings and category codes."""

    encodings: encodings.Encodings
    types: Types

    def typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self.types.impose(with_encodings(frame, self.encodings, self.types.levels))


def _searched(snapshot: Snapshot, columns: Iterable[str]) -> list[str]:
    layout = snapshot.layout
    searches = bool(snapshot.workflow.history.search)
    return [name for name in columns if searches and name not in layout.origins and name in layout.every_origin]


def read_features(snapshot: Snapshot, rows: RowSet, columns: Iterable[str]) -> pa.Table:
    """The rows' features and context, with the searched features that are among `columns`, such as a bundle's."""
    layout, searched = snapshot.layout, _searched(snapshot, columns)
    names = list(dict.fromkeys([*layout.carried, *layout.origins, *searched])) if searched else None
    return rows.read(snapshot, names, layout.context)


def as_sample(
    snapshot: Snapshot, rows: RowSet, typing: Typing | None = None, searched: Iterable[str] = ()
) -> tuple[Sample, Typing]:
    """The rows with typed columns. Without `typing` they are training rows, and it is fitted on them."""
    workflow, layout = snapshot.workflow, snapshot.layout
    searched = _searched(snapshot, typing.types.levels if typing else searched)
    seen = layout.origins | {name: layout.every_origin[name] for name in searched}
    table = read_features(snapshot, rows, searched)
    client = key_codes(table.select(next(iter(workflow.entities.values())))) if workflow.entities else None
    frame = to_frame(table)
    del table
    pa.default_memory_pool().release_unused()  # or Arrow keeps the pages that the fit needs
    if not typing:
        fitted = encodings.fit(frame, workflow, list(seen))
        allowed = {name: o for name, o in fitted.origins.items() if not layout.off_limits.intersection(o.inputs)}
        fitted = replace(fitted, origins=allowed)
        check_step_names(workflow, [*layout.schema.names, *frame.columns, *allowed])
        typing = Typing(fitted, Types.fit(with_encodings(frame, fitted, allowed)[[*seen, *allowed]]))
    origins, special = seen | typing.encodings.origins, workflow.special_values
    if isinstance(special, list):
        special = {name: special for name, origin in origins.items() if origin.kind in ("own", "derived") and special}
    fields: dict[str, Any] = {
        "time": None if rows.time is None else snapshot.clock.local(rows.time),
        "counts_rows": workflow.weight_counts_rows,
        "amount": workflow.amount,
        "gap": workflow.gap,
        "grades": workflow.label.grades,
        "scale": Scale(**workflow.points.model_dump(exclude={"bands"})),
    }
    sample = Sample(
        typing.typed(frame), rows.y, rows.weight, origins, client=client, group=rows.group, grade=rows.grade,
        context=frame[layout.context], special_values=special, stages=workflow.stages, seed=workflow.seed, **fields,
    )  # fmt: skip
    return sample, typing
