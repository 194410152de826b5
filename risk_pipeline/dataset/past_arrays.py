"""The past that new rows see, held in memory as plain arrays. It can grow by a row, and take new labels."""

import functools
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.key_index import NOBODY, KeyIndex, hashed
from risk_pipeline.dataset.current_labels import CurrentLabels
from risk_pipeline.features import arrays
from risk_pipeline.features.history import Steps, key_of
from risk_pipeline.features.label_changes import NO_LABEL, all_changes, as_labels, as_verdicts
from risk_pipeline.features.plans import Entity, Feature, Plan
from risk_pipeline.features.timeline import MICROSECOND
from risk_pipeline.names import EARLIER, KNOWN_AT, LABEL, TIME

Key = tuple[str, ...]
# Times in microseconds, verdicts, each summarised column as float64 under its name, and hashes under their key.
Arrays = dict[Any, np.ndarray]

OWN = "_own"  # the verdict of the row's own column, before any report
DECLINED = -2  # as OWN: the row can have no label
LABELS = {LABEL: np.int8, KNOWN_AT: np.int64, EARLIER: np.int32, OWN: np.int8}  # EARLIER numbers a text, or is 0
KEY, PAST_KEY = ("_key",), ("_past_key",)
TOGETHER_UP_TO = 4000  # rows, up to which all keys go through the engine at once, as its cost is then all overhead
SPARE_ROWS = 2**20  # memory that is never touched costs nothing
NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class _Part:
    """The features that look at the same rows."""

    key: Key
    past_key: Key
    reach: int | None  # in microseconds
    partners: list[tuple[Key, Key]]  # the keys of the features that these summarise
    features: dict[str, Feature]  # by name, as the engine is asked for them


class _Run:
    """One pass of the engine, over the rows of some parts."""

    def __init__(self, plan: Plan, parts: list[_Part]) -> None:
        self.parts, self.steps = parts, Steps(plan.of(each for part in parts for each in part.features.values()))
        line = {feature: at for at, feature in enumerate(self.steps.features)}
        self.places = [(name, line[each], at) for at, part in enumerate(parts) for name, each in part.features.items()]


class _Work:
    """The passes that give a plan's features."""

    def __init__(self, plan: Plan) -> None:
        groups: dict[tuple[Key, Key, bool], list[Feature]] = defaultdict(list)
        for feature in plan.features:
            groups[feature.entity.key, feature.past_key, isinstance(feature.of, Feature)].append(feature)
        self.parts = []
        for (key, past_key, _), features in groups.items():
            reach = plan.of(features).reach
            partners = [*{(f.of.entity.key, f.of.past_key) for f in features if isinstance(f.of, Feature)}]
            asked = {each.name: each if partners else _of_any_key(each) for each in features}
            self.parts.append(_Part(key, past_key, reach // MICROSECOND if reach else None, partners, asked))
        self.plan = plan

    @functools.cached_property
    def apart(self) -> list[_Run]:
        return [_Run(self.plan, [part]) for part in self.parts]

    @functools.cached_property
    def together(self) -> list[_Run]:
        groups = [[part] for part in self.parts if part.partners] + [[part for part in self.parts if not part.partners]]
        return [_Run(self.plan, parts) for parts in groups if parts]


def _of_any_key(feature: Feature) -> Feature:
    """Entities mostly have the same features, which are then worked out once for the rows of them all."""
    return replace(feature, entity=Entity("", KEY), role=feature.role and Entity("", PAST_KEY))


class Past:
    """Stored rows in time order, and after them any that were added. Adding and relabelling need a caller's lock."""

    def __init__(self, plan: Plan, identity: Sequence[str], stored: Iterable[pa.Table], most_rows: int) -> None:
        """`identity` names the columns that tell a row again. The stored rows need `columns_read`."""
        self.plan, self.count = plan, 0
        self.identity: Key = tuple(identity)
        features = [*plan.features, *(each.of for each in plan.features if isinstance(each.of, Feature))]
        counted = [key_of(f.of) for f in features if f.statistic == "distinct" and isinstance(f.of, str | Entity)]
        self._keys = {self.identity, *counted, *(key for f in features for key in (f.entity.key, f.past_key))}
        self._numbers = {f.of for f in features if isinstance(f.of, str) and f.statistic != "distinct"}
        self._numbers |= {f.where.column for f in features if f.where}
        self.reads_labels = plan.reads_labels
        types = {TIME: np.int64} | dict.fromkeys(self._keys, np.int64) | (LABELS if self.reads_labels else {})
        size = most_rows + SPARE_ROWS
        self._columns: Arrays = {
            n: np.zeros(size, t) for n, t in (types | dict.fromkeys(self._numbers, np.float64)).items()
        }
        self._earlier: dict[str | None, int] = {None: 0}
        self._earlier_texts = np.array([None], object)
        for rows in stored:
            self._append(self.arrays(rows))
        self.stored = self.count
        self._stored_time = self._columns[TIME][: self.stored]
        self._indexes: dict[Key, KeyIndex] = {}
        self._added: dict[Key, dict[int, array[int]]] = {feature.past_key: {} for feature in features}
        self._work = functools.lru_cache(64)(lambda names: _Work(plan.of(plan.by_name[name] for name in names)))

    def arrays(self, rows: pa.Table) -> Arrays:
        """What history reads of whole rows. Without a column OWN, no report has touched their labels."""
        found: Arrays = {TIME: rows[TIME].to_numpy().view(np.int64)}
        found |= {key: hashed(rows, key) for key in self._keys}
        found |= {name: arrays.column_numbers(rows[name]) for name in self._numbers}
        if self.reads_labels:
            found |= self._labels(rows)
            found[OWN] = rows[OWN].to_numpy() if rows.schema.get_field_index(OWN) >= 0 else found[LABEL]
        return found

    def _labels(self, rows: pa.Table) -> Arrays:
        earlier, numbers = rows[EARLIER], np.zeros(len(rows), np.int32)
        if earlier.null_count < len(rows):
            known, texts = self._earlier, earlier.drop_null().to_pylist()
            numbers[earlier.is_valid().to_numpy()] = [known.setdefault(text, len(known)) for text in texts]
        known_at = rows[KNOWN_AT].to_numpy().view(np.int64)
        return {LABEL: as_verdicts(rows[LABEL].to_numpy()), KNOWN_AT: known_at, EARLIER: numbers}

    def _append(self, new: Arrays) -> None:
        first, self.count = self.count, self.count + len(new[TIME])
        if self.count > len(self._columns[TIME]):
            for name, old in self._columns.items():
                self._columns[name] = np.zeros(2 * self.count, old.dtype)
                self._columns[name][:first] = old[:first]
        for name, column in self._columns.items():
            if name != EARLIER or new[name].any():
                column[first : self.count] = new[name]

    def add(self, new: Arrays) -> None:
        """Later rows see these, but for any that is among the stored ones."""
        if len(twins := self._index(self.identity).positions(new[self.identity])):
            is_new = ~np.isin(new[self.identity], self._columns[self.identity][twins])
            new = {name: values[is_new] for name, values in new.items()}
        first = self.count
        self._append(new)
        for key, added in self._added.items():
            for position, each in enumerate(new[key].tolist(), first):
                if each != NOBODY:
                    (added.get(each) or added.setdefault(each, array("q"))).append(position)

    def prepare(self) -> None:
        """Build now the indexes that rows will ask for."""
        for key in (self.identity, *self._added):
            self._index(key)

    def _index(self, key: Key) -> KeyIndex:
        if key not in self._indexes:
            self._indexes[key] = KeyIndex(self._columns[key][: self.stored])
        return self._indexes[key]

    def positions(self, ids: np.ndarray, among_added: bool = True) -> np.ndarray:
        """The rows that have these hashes of `identity`."""
        found = self._index(self.identity).positions(ids)
        if among_added and self.count > self.stored:
            added = self._columns[self.identity][self.stored : self.count]
            found = np.append(found, self.stored + np.flatnonzero(np.isin(added, ids)))
        return found

    def relabel(self, ids: np.ndarray, labels: CurrentLabels) -> None:
        """Give the rows with these ids the labels that they have now."""
        if self.reads_labels and len(ids) and len(found := self.positions(ids)):
            rows = self.labelled({name: self._columns[name][found] for name in (self.identity, TIME, *LABELS)}, labels)
            for name in LABELS:
                self._columns[name][found] = rows[name]

    def labelled(self, new: Arrays, labels: CurrentLabels | None, twins: np.ndarray = NONE) -> Arrays:
        """The rows with the labels that reports give them. One that comes again without its label keeps its twin's."""
        if not self.reads_labels:
            return new
        if len(twins):
            of_twins = pd.Series(twins, self._columns[self.identity][twins]).groupby(level=0).first()
            twin = of_twins.reindex(new[self.identity], fill_value=-1).to_numpy()
            inherits = (twin >= 0) & (new[OWN] == NO_LABEL)
            new = new | {name: np.where(inherits, self._columns[name][twin], new[name]) for name in LABELS}
        own = as_labels(np.maximum(new[OWN], NO_LABEL))
        if not labels or (told := labels.labels(new[self.identity], new[TIME].view("M8[us]"), own)) is None:
            return new
        return new | {
            name: np.where(new[OWN] == DECLINED, new[name], each) for name, each in self._labels(told).items()
        }

    def features(self, new: Arrays, names: tuple[str, ...], twins: np.ndarray = NONE) -> dict[str, np.ndarray]:
        """These features of new rows, which see each other and all rows here but those at `twins`."""
        work, count, found = self._work(names), len(new[TIME]), dict[str, np.ndarray]()
        times = new[TIME].tolist() if count == 1 else (int(new[TIME].min()), int(new[TIME].max()))
        seen = {id(part): self._seen(part, new, times[0], times[-1]) for part in work.parts}
        if len(twins):
            seen = {part: positions[~np.isin(positions, twins)] for part, positions in seen.items()}
        is_small = sum(map(len, seen.values())) + count * len(seen) <= TOGETHER_UP_TO
        for run in work.together if is_small else work.apart:
            rows = _Context(self, new, run.parts, [seen[id(part)] for part in run.parts])
            lines = run.steps.run(rows, rows.wanted).reshape(-1, len(run.parts), count)
            found |= {name: lines[line, at] for name, line, at in run.places}
        return found

    def _seen(self, part: _Part, new: Arrays, earliest: int, latest: int) -> np.ndarray:
        """The positions of the rows that the new ones may see. Further rows do no harm."""
        first, end = self._stored_time.searchsorted((earliest - part.reach if part.reach else NOBODY, latest)).tolist()

        def having(key: Key, hashes: np.ndarray) -> np.ndarray:
            stored, added = self._index(key).positions(hashes, first, end), self._added[key]
            own = [added[each] for each in set(hashes.tolist()) if each in added] if added else ()
            return np.concatenate([stored, *own]) if own else stored

        own = having(part.past_key, new[part.key])
        met = [having(past_key, np.append(self._columns[key][own], new[key])) for key, past_key in part.partners]
        return np.unique(np.concatenate([own, *met])) if met else own

    def taken(self, name: Any, positions: np.ndarray) -> np.ndarray:
        return self._columns[name].take(positions)

    def earlier_texts(self, numbers: np.ndarray) -> np.ndarray:
        if len(self._earlier_texts) < len(self._earlier):
            self._earlier_texts = np.array(list(self._earlier), object)
        return self._earlier_texts[numbers]


def columns_read(plan: Plan, identity: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([TIME, *[LABEL, KNOWN_AT, EARLIER] * plan.reads_labels, *plan.reads, *identity]))


class _Context(arrays.Rows):
    """For each part, the rows that it sees and a copy of the new ones. KEY keeps the parts apart."""

    def __init__(self, past: Past, new: Arrays, parts: list[_Part], seen: list[np.ndarray]) -> None:
        self._past, self._new, self._parts, self._seen = past, new, parts, seen
        self._positions = np.concatenate(seen)
        time = self._joined(TIME)
        self._order = time.argsort(kind="stable")
        self.time, places = time.take(self._order), np.empty_like(self._order)
        places[self._order] = np.arange(len(time))
        self.wanted = places[len(self._positions) :]

    def __len__(self) -> int:
        return len(self.time)

    def _joined(self, name: Any) -> np.ndarray:
        return np.concatenate([self._past.taken(name, self._positions), *[self._new[name]] * len(self._parts)])

    def numbers(self, column: Any) -> np.ndarray:
        return self._joined(column).take(self._order)

    def holds(self, column: str) -> np.ndarray:
        return self.numbers(column) == 1

    def codes(self, key: Sequence[str]) -> np.ndarray:
        return self._codes([tuple(key)])[0]

    def shared_codes(self, key: Sequence[str], other: Sequence[str]) -> list[np.ndarray]:
        return list(self._codes([tuple(key), tuple(other)]))

    def _codes(self, keys: list[Key]) -> np.ndarray:
        parts, hashes = self._parts, []
        for key in keys:
            if key in (KEY, PAST_KEY):
                hashes += [self._past.taken(part.past_key, seen) for part, seen in zip(parts, self._seen, strict=True)]
                hashes += [self._new[part.key if key == KEY else part.past_key] for part in parts]
            else:
                hashes.append(self._joined(key))
        codes = pd.factorize(np.concatenate([[NOBODY], *hashes]))[0][1:].reshape(len(keys), -1)
        if keys[0] == KEY and len(parts) > 1:
            sizes = [*map(len, self._seen), *[len(self._new[TIME])] * len(parts)]
            codes = codes * len(parts) - np.array([*range(len(parts))] * 2).repeat(sizes) * (codes > 0)
        return codes.take(self._order, 1)

    def label_changes(self) -> arrays.LabelChanges:
        numbers = self.numbers(EARLIER)
        earlier = self._past.earlier_texts(numbers) if numbers.any() else None
        return arrays.by_row(all_changes(self.time, self.numbers(KNOWN_AT), self.numbers(LABEL), earlier), len(self))
