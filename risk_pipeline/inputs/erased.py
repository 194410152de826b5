"""The project's list of erased people. It holds keyed hashes, and filters every later read of the inputs."""

import base64
import hashlib
import os
import secrets
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from risk_pipeline.core.keys import among, key_hashes, loose
from risk_pipeline.core.migrations import erased_entries
from risk_pipeline.errors import UserError
from risk_pipeline.names import fold
from risk_pipeline.store.folder import Store, read_record, signature

if TYPE_CHECKING:
    from risk_pipeline.inputs.input_tables import Input

VARIABLE = "RISK_PIPELINE_ERASURE_KEY"
FILE = "erased.json"


class Entry(BaseModel):
    """Some values of one key."""

    columns: list[str]
    hashes: list[int]
    # A row's id means something only in its own table, which is known by its name or its workflow's.
    ids_of: list[str] = []
    key_check: str | None = None  # tells the key that made the hashes; None in format 1, which had no key
    as_spelled: bool = False  # format 1 told letter cases apart


class Erased:
    def __init__(self, store: Store, project: Path = Path(), names: Sequence[str] = ()) -> None:
        """`names` are those of the workflow and of its main table."""
        self.folder, self.store, self.names = project / "data", store, list(names)

    @cached_property
    def entries(self) -> list[Entry]:
        """Each store has a copy of the list, so it outlives both a store and a move of the project."""
        found: dict[str, Entry] = {}
        for path in (self.folder / FILE, *sorted(self.store.root.parent.glob(f"*/{FILE}"))):
            for entry in map(Entry.model_validate, erased_entries(read_record(path), path.parent)):
                if not entry.ids_of or set(entry.ids_of) & set(self.names):
                    found.setdefault(entry.model_dump_json(), entry)
        return [found[key] for key in sorted(found)]

    @property
    def signature(self) -> str:
        return signature(sorted({(tuple(each.columns), tuple(self._keyed_hashes(each))) for each in self.entries}))

    @property
    def is_carried_out(self) -> bool:
        """Whether the store is free of everyone on the list."""
        return not self.entries or read_record(self.store / FILE).get("carried_out") == self.signature

    def entry(self, people: pa.Table, are_ids: bool) -> Entry:
        hashes = sorted(set(self._keyed(key_hashes(_loose(people))).tolist()))
        return Entry(columns=people.column_names, hashes=hashes, ids_of=self.names * are_ids, key_check=self._check)

    def add(self, entries: list[Entry]) -> None:
        from filelock import FileLock

        self.folder.mkdir(exist_ok=True)
        with FileLock(self.folder / f"{FILE}.lock"):
            listed = read_record(self.folder / FILE).get("entries", [])
            listed += [each for entry in entries if entry.hashes and (each := entry.model_dump()) not in listed]
            Store(self.folder, writable=True).write_record(self.folder / FILE, {"entries": listed})
        vars(self).pop("entries", None)

    def note_carried_out(self) -> None:
        keyed = [
            each.model_copy(update={"hashes": self._keyed_hashes(each), "key_check": self._check})
            for each in self.entries
        ]
        self.add(keyed)
        record = {"entries": [each.model_dump() for each in keyed], "carried_out": self.signature}
        self.store.write_record(self.store / FILE, record)

    def mask(self, rows: pa.Table, table: "Input | None" = None, entries: list[Entry] | None = None) -> np.ndarray:
        """The rows that belong to an erased person, by any key whose columns the table has."""
        own = {fold(name): name for name in rows.column_names}
        # In a joined table our columns may have other names, and its own `id` means something else.
        joined = {fold(ours): theirs for ours, theirs in table.aliases.items()} if table and table.our_key else None
        mask = np.zeros(len(rows), bool)
        for entry in self.entries if entries is None else entries:
            for names in [own] if joined is None else [joined] if entry.ids_of else [joined, own]:
                if all(fold(column) in names for column in entry.columns):
                    key = rows.select([names[fold(column)] for column in entry.columns])
                    hashes = self._keyed(key_hashes(key if entry.as_spelled else _loose(key)))
                    mask |= among(hashes, np.array(self._keyed_hashes(entry), np.uint64))
        return mask

    def _keyed_hashes(self, entry: Entry) -> list[int]:
        if entry.key_check is None:
            return sorted(self._keyed(np.array(entry.hashes, np.uint64)).tolist())
        if entry.key_check != self._check:
            raise UserError(
                f"The list of erased people was made with another key. Set {VARIABLE} as it was then, or restore "
                f"{self.folder / 'erasure.key'}."
            )
        return entry.hashes

    def _keyed(self, hashes: np.ndarray) -> np.ndarray:
        """SipHash under the secret key, so that nobody can try all short ids against the list."""
        codes, distinct = pd.factorize(hashes)
        return pd.util.hash_array(distinct.astype(str).astype(object), hash_key=self._key, categorize=False)[codes]

    @cached_property
    def _key(self) -> str:
        path, secret = self.folder / "erasure.key", os.environ.get(VARIABLE)
        if not secret and not path.exists() and not any(each.key_check for each in self.entries):
            path.parent.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:  # only its owner may read it
                file.write(secrets.token_hex(32))
            Path(file.name).replace(path)
        secret = secret or (path.read_text().strip() if path.exists() else "")
        return base64.b85encode(hashlib.sha256(secret.encode()).digest())[:16].decode()

    @property
    def _check(self) -> str:
        return signature("erasure", self._key)[:8]


def _loose(keys: pa.Table) -> pa.Table:
    return pa.table([loose(column) for column in keys.columns], keys.column_names)
