"""Working out which months the staged tables touch."""

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import among, repeated, row_hashes
from risk_pipeline.dataset import labelling
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.features.joins import comparable
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN, Manifest, StagedTable
from risk_pipeline.inputs.repeats import unique_rows
from risk_pipeline.inputs.staging import Staging
from risk_pipeline.names import TIME, suggestion
from risk_pipeline.store.folder import WHOLE, signature


def completed(staged: Snapshot, old: Manifest) -> Manifest:
    """The snapshot's manifest, with what each month takes from other months and tables."""
    staging, inputs, keep_latest = staged.staging, staged.inputs, staged.workflow.keep_latest
    new = staged.manifest.model_copy()
    if keep_latest and keep_latest not in new.main.types:
        raise UserError(f"keep_latest: there is no column '{keep_latest}'. {suggestion(keep_latest, new.main.types)}")
    new.superseded = _superseded(staging, new.main, inputs[MAIN], keep_latest)
    if staged.workflow.join:
        new.matches = _matches(staging, inputs, old, new)
    _ = staged.layout  # refuses a column that the workflow names and the tables lack
    new.labels = labelling.edition(staged, old)
    return new


def _superseded(staging: Staging, main: StagedTable, table: Input, keep_latest: str | None) -> dict[str, list[int]]:
    """By month, the ids whose latest row is in another month. Without `keep_latest` any such id is an error."""
    months = _overlapping(main) if table.key and table.time else []
    if not months:
        return {}
    columns = [*table.key, TIME, *([keep_latest] if keep_latest else [])]
    parts = [staging.read(main, month, table.clock.zone, columns) for month in months]
    hashes = [row_hashes(part.select(table.key)) for part in parts]
    masks = np.split(repeated(np.concatenate(hashes)), np.cumsum([len(each) for each in hashes])[:-1])
    rows = pa.concat_tables(part.filter(mask) for part, mask in zip(parts, masks, strict=True))
    month = np.repeat(months, [mask.sum() for mask in masks])
    keep, _ = unique_rows(rows, table.key, keep_latest, main.name)
    ids = row_hashes(rows.select(table.key))
    lost = {name: np.setdiff1d(ids[month == name], ids[keep & (month == name)]).tolist() for name in months}
    return {name: each for name, each in lost.items() if each}


def _overlapping(main: StagedTable) -> list[str]:
    """The months that may share an id with another. Ids that rise with time need no reading at all."""
    ranges = {}
    for month in main.months:
        ends = [copy.ids for copy in main.copies(month) if copy.ids]
        if len(ends) < len(main.copies(month)):
            return main.months
        ranges[month] = (min(low for low, _ in ends), max(high for _, high in ends))
    return [
        month
        for month, (low, high) in ranges.items()
        if any(other != month and low <= ends[1] and ends[0] <= high for other, ends in ranges.items())
    ]


def _matches(staging: Staging, inputs: dict[str, Input], old: Manifest, new: Manifest) -> dict[str, tuple[str, str]]:
    """A digest of the joined rows that each month meets, so that a change elsewhere leaves the month alone."""
    clock = inputs[MAIN].clock
    sides = [table for role, table in inputs.items() if role.startswith("join")]
    state = [(side.our_key, new.tables[side.role].digests(WHOLE)) for side in sides]
    compared = {month: signature(state, new.main.digests(month)) for month in new.main.months}
    matches = {month: match for month, match in old.matches.items() if match[0] == compared.get(month)}
    digests: dict[str, list[int]] = {month: [] for month in compared if month not in matches}
    for side in sides if digests else ():
        other = staging.read(new.tables[side.role], WHOLE, clock.zone)
        hashes = row_hashes(other)
        by_day = bool(side.time) and bool(side.date_only(other[TIME].to_numpy()).any())  # which bears on every month
        if side.time:  # among rows of one key and time the last in the file wins, so their order counts
            ties = pd.Series(row_hashes(other.select([*side.key, TIME])))
            hashes *= 2 * ties.groupby(ties).cumcount().to_numpy(np.uint64) + 1
        for month, digest in digests.items():
            met = np.ones(len(other), bool)
            if side.our_key and all(column in new.main.types for column in side.our_key):
                ours = staging.read(new.main, month, clock.zone, side.our_key)
                ours, theirs = comparable(ours, other.select(side.key))
                met = among(row_hashes(theirs), row_hashes(ours))
            if side.time and side.role.startswith("join"):
                met &= other[TIME].to_numpy() < clock.bounds(month)[1]
            digest += [int(hashes[met].sum()), by_day]
    return matches | {month: (compared[month], signature(digest)) for month, digest in digests.items()}
