"""What Dagster's history says of a workflow's assets, and the events that make it say what the store holds.

Dagster gives all months of a step one data version, and records just those that the run was launched for. So the
events are written here, with the tags from which Dagster works out what is stale.
"""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

import dagster as dg
from dagster._core.definitions.data_version import (
    CODE_VERSION_TAG,
    DATA_VERSION_IS_USER_PROVIDED_TAG,
    DATA_VERSION_TAG,
    DEFAULT_DATA_VERSION,
    INPUT_EVENT_POINTER_TAG_PREFIX,
    NULL_EVENT_POINTER,
    get_input_data_version_tag,
    get_input_event_pointer_tag,
)
from dagster._core.storage.partition_status_cache import AssetPartitionStatus

from risk_pipeline.assets.outline import Asset, Outline, Record

Tags = dict[str, str]
NEVER_SEEN = DEFAULT_DATA_VERSION.value


def partitions(outline: Outline) -> dg.PartitionsDefinition | None:
    if not outline.months:
        return None
    if outline.is_open:  # Dagster lists finished months only, and `end_offset` more
        return dg.MonthlyPartitionsDefinition(outline.months[0], fmt="%Y-%m", timezone=outline.zone, end_offset=1)
    year, month = map(int, outline.months[-1].split("-"))
    return dg.MonthlyPartitionsDefinition(
        outline.months[0],
        f"{year + month // 12}-{month % 12 + 1:02}",
        fmt="%Y-%m",
        timezone=outline.zone,
        end_offset=max(12 * (year + 1 - date.today().year), 1),
    )


class Ledger:
    """It remembers what it has read and written, so it serves one run, which holds the store's lock, or one tick."""

    def __init__(self, instance: dg.DagsterInstance, outline: Outline) -> None:
        self.instance, self.outline = instance, outline
        self._latest: dict[dg.AssetKey, tuple[str, str]] = {}
        self._months: dict[str, dict[str, Tags]] = {}
        self._red: dict[str, set[str]] = {}

    def events(self, records: Iterable[Record]) -> Iterator[dg.AssetMaterialization | dg.AssetObservation]:
        """One for each record that is new, or that Dagster shows otherwise. Each must be stored before the next."""
        for record in records:
            asset = self.outline.asset(record.asset)
            if not asset or (not record.is_new and self.shows(record)):
                continue
            key, shown = self._key(asset.name), _typed(record.metadata)
            if asset.runs == "observed":
                tags = {DATA_VERSION_TAG: str(record.data_version), DATA_VERSION_IS_USER_PROVIDED_TAG: "true"}
                yield dg.AssetObservation(key, metadata=shown, tags=tags)
            else:
                tags = self._versions(asset, record)
                pointers = {get_input_event_pointer_tag(each): self._last(each)[0] for each in self._parents(asset)}
                yield dg.AssetMaterialization(key, metadata=shown, partition=record.month, tags=tags | pointers)
                if record.month:
                    self._recorded_months(asset)[record.month] = tags
            self._latest.pop(key, None)

    def shows(self, record: Record) -> bool:
        """Whether the UI has it as made, from what it now follows, and as the store holds it."""
        asset = self.outline.asset(record.asset)
        if not asset:
            return True
        if not record.month:
            return self._last(self._key(asset.name))[1] == record.data_version
        if record.month < self.outline.months[0]:
            return True  # an old version's history starts earlier than the file's `months`
        is_same = self._recorded_months(asset).get(record.month) == self._versions(asset, record)
        return is_same and record.month not in self._not_green(asset)

    def have_failed(self, names: Iterable[str]) -> bool:
        """Whether one of these assets, which have no months, was not made by the last run that meant to."""
        keys = list(map(self._key, names))
        entries = [record.asset_entry for record in self.instance.get_asset_records(keys)]
        return len(entries) < len(keys) or any(
            not entry.last_materialization or entry.last_materialization.run_id != entry.last_run_id
            for entry in entries
        )

    def _key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey(self.outline.key(name))

    def _own(self, key: dg.AssetKey) -> Asset | None:
        return self.outline.asset(key.path[-1]) if key == self._key(key.path[-1]) else None

    def _parents(self, asset: Asset) -> list[dg.AssetKey]:
        return [*map(self._key, asset.after), *map(dg.AssetKey, self.outline.upstream * (asset.name == "sources"))]

    def _versions(self, asset: Asset, record: Record) -> Tags:
        inputs = {}
        for key in self._parents(asset):
            parent = self._own(key)
            if parent and parent.monthly:
                recorded = self._recorded_months(parent)
                months = [record.month] if record.month else asset.reads_months
                version = _digest(recorded.get(month, {}).get(DATA_VERSION_TAG, "") for month in months)
            else:
                version = self._last(key)[1]
            inputs[get_input_data_version_tag(key)] = version
        return inputs | {
            CODE_VERSION_TAG: record.code_version,
            DATA_VERSION_TAG: record.data_version or _digest([record.code_version, *inputs.values()]),
            DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
        }

    def _last(self, key: dg.AssetKey) -> tuple[str, str]:
        """The number and the data version of the asset's latest event."""
        if key not in self._latest:
            own = self._own(key)
            event = self.instance.get_latest_data_version_record(key, own.runs == "observed" if own else None)
            version = (event.event_log_entry.tags or {}).get(DATA_VERSION_TAG) if event else None
            self._latest[key] = (str(event.storage_id) if event else NULL_EVENT_POINTER, version or NEVER_SEEN)
        return self._latest[key]

    def _recorded_months(self, asset: Asset) -> dict[str, Tags]:
        if asset.name not in self._months:
            key, kind = self._key(asset.name), dg.DagsterEventType.ASSET_MATERIALIZATION
            ids = list(self.instance.get_latest_storage_id_by_partition(key, kind).values())
            latest = dg.AssetRecordsFilter(key, storage_ids=ids)
            self._months[asset.name] = {
                str(each.partition_key): {
                    name: value
                    for name, value in (each.event_log_entry.tags or {}).items()
                    if not name.startswith(INPUT_EVENT_POINTER_TAG_PREFIX)
                }
                for each in (self.instance.fetch_materializations(latest, len(ids)).records if ids else ())
            }
        return self._months[asset.name]

    def _not_green(self, asset: Asset) -> set[str]:
        if asset.name not in self._red:
            months, definition = list(self._recorded_months(asset)), partitions(self.outline)
            assert definition
            found = self.instance.get_status_by_partition(self._key(asset.name), months, definition) or {}
            self._red[asset.name] = {
                month for month, status in found.items() if status and status != AssetPartitionStatus.MATERIALIZED
            }
        return self._red[asset.name]


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:24]


def _typed(metadata: dict[str, Any]) -> dict[str, Any]:
    def typed(name: str, value: Any) -> Any:
        match name:
            case "details":
                return dg.MetadataValue.md(value)
            case "path":
                return dg.MetadataValue.path(value)
            case "dagster/column_schema":
                return dg.TableSchema(
                    [dg.TableColumn(each, kind, words or None) for each, (kind, words) in value.items()]
                )
        return dg.MetadataValue.json(value) if isinstance(value, dict | list) else value

    return {name: typed(name, value) for name, value in metadata.items()}
