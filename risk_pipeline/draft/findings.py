"""What a draft finds in its files, step by step. Only the labels of the early half are looked at."""

import re
from collections.abc import Iterable
from datetime import timedelta

import pandas as pd
import pyarrow as pa

from risk_pipeline.draft import column_guesses as columns
from risk_pipeline.draft import name_hints as hints
from risk_pipeline.draft.derived_guesses import Derived, Place, derived_of
from risk_pipeline.draft.draft_text import sql_name
from risk_pipeline.draft.early_rows import Evidence, early_half
from risk_pipeline.draft.given_files import File
from risk_pipeline.draft.join_guesses import JoinGuess, join_of
from risk_pipeline.draft.key_search import Key, Piece
from risk_pipeline.draft.label_guess import LabelGuess, label_in
from risk_pipeline.draft.leak_guesses import suspects_of
from risk_pipeline.draft.parties import MANY_VALUES, Parties, evident, parties_of, recurring
from risk_pipeline.draft.suggestion import Clues, best_recipe
from risk_pipeline.draft.time_guess import TimeGuess, is_sorted
from risk_pipeline.features.labels import meanings
from risk_pipeline.names import TIME, fold
from risk_pipeline.workflow.sections.label import Label

FEWEST_EARLY, FEWEST_LATER = 5, 2  # rows of each class in the early half, and in the second half of that
COORDINATES = "Coordinates, whose distance is used"


class Findings:
    """`rows` are the early half's, with joined and derived columns. Each step may hide some from the later ones."""

    def __init__(
        self,
        main: File,
        label: str,
        time: TimeGuess | None,
        others: list[File],
        recipe: str | None,
        delay: timedelta | None,
    ) -> None:
        self.main, self.wanted_recipe, self.given_delay = main, recipe, delay
        self.hidden: dict[str, list[str]] = {}  # by reason
        self.weight: str | None = None
        self.joins: list[JoinGuess] = []
        self.derived, self.parties = Derived(), Parties()
        self.entity_names: dict[Key, str] = {}
        self.moving: Place | None = None  # coordinates that change from one row of the client to the next
        frame = main.frame.drop(columns=label)
        self.time = self.guessed_time = time
        self._find_time_and_label(frame, main.frame[label])
        unique = [name for name in columns.unique_keys(frame) if not self.time or name != self.time.column]
        self.id = next(iter(unique), None)
        self._hide("Row numbers and other ids", unique[1:])
        self.rows = self._joined(frame, others).loc[self.y.index]
        self._find_recipe_and_leaks()
        self._derive()
        self._find_entities()
        self._hide_identities()

    @property
    def visible(self) -> list[str]:
        apart = {
            self.id,
            self.weight,
            self.time and self.time.column,
            *(name for each in self.hidden.values() for name in each),
        }
        return [name for name in self.rows if name not in apart]

    @property
    def protected(self) -> list[str]:
        return hints.named(self.visible, f"{hints.PROTECTED}|{self.usual.protected}")

    @property
    def delay(self) -> timedelta:
        return self.usual.delay if self.given_delay is None else self.given_delay

    def _hide(self, reason: str, names: Iterable[str]) -> None:
        if new := [name for name in dict.fromkeys(names) if all(name not in each for each in self.hidden.values())]:
            self.hidden.setdefault(reason, []).extend(new)

    def _find_time_and_label(self, frame: pd.DataFrame, label: pd.Series) -> None:
        """`guessed_time` is only suggested, and `time` is None, where a test by time would lack a class."""
        for times in [*([self.time.times] if self.time else []), None]:
            early = early_half(frame, times)
            self.label = label_in(label, early)
            self.y = _outcomes(label[early], self.label)
            whole, later = (min((y == 0).sum(), (y == 1).sum()) for y in (self.y, self.y.iloc[len(early) // 2 :]))
            if times is None or (whole >= FEWEST_EARLY and later >= FEWEST_LATER):
                break
            self.time = None
        self._hide("The time again", self.time.copies if self.time else [])

    def _joined(self, rows: pd.DataFrame, others: list[File]) -> pd.DataFrame:
        """A file may meet a column that another adds, so those that meet nothing are tried again."""
        ours = set(map(fold, self.main.frame))
        self.parts = [file for file in others if ours ^ set(map(fold, file.frame)) <= {fold(self.label.column)}]
        self.unjoined = [file for file in others if file not in self.parts]
        for file in self.unjoined * len(self.unjoined):
            times = self.time.times if self.time else None
            if file in self.unjoined and (found := join_of(rows, self.id, times, self.y.dropna(), file)):
                self.joins.append(found)
                self.unjoined.remove(file)
                rows = rows if found.columns is None else pd.concat([rows, found.columns], axis=1)
        return rows

    def _evidence(self, names: list[str], delay: timedelta = timedelta(0)) -> Evidence:
        times = self.time.times[self.y.index].to_numpy("datetime64[us]") if self.time else None
        return Evidence(self.rows[names], self.y.to_numpy(), times, delay)

    def _choose_recipe(self, has_parties: bool) -> None:
        words = hints.words(" ".join([self.label.column, *self.label.bad]))
        clues = Clues(self.rows[self.visible], words, self.y.mean(), bool(self.time), has_parties, bool(self.amount))
        self.recipe, self.usual = best_recipe(clues, self.wanted_recipe)

    def _find_recipe_and_leaks(self) -> None:
        numbers = [name for name in self.visible if self.time and columns.is_number(self.rows[name])]
        self._hide("These move in step with the time", [name for name in numbers if is_sorted(self.rows[name])])
        evidence = self._evidence(self.visible)
        keys = recurring(evidence)
        ids = evident(evidence, keys)
        own = evidence.rows[[name for name in evidence.rows if name in self.main.frame and name not in ids]]
        self.amount = columns.amount_of(own, by_values=bool(self.time and keys))
        self._choose_recipe(has_parties=any(evidence.levels(name) >= MANY_VALUES for name in ids))
        codes = [name for name in keys if name in ids or not evidence.is_measure(name)]
        self.suspects = suspects_of(evidence, self.label.column, codes, self.amount)
        weights = (self.rows[name] for name in hints.named(self.suspects.leaking, hints.WEIGHT))
        self.weight = next((str(each.name) for each in weights if columns.is_number(each) and each.gt(0).all()), None)
        self._hide(
            "These seem to come after the outcome, or to give it away",
            [n for n in self.suspects.leaking if n != self.weight],
        )
        self.amount = self.amount if self.amount in self.visible else None

    def _derive(self) -> None:
        time, rows = self.time, self.rows[self.visible]
        self.derived = derived_of(
            rows, time.times if time else None, time.sql if time else "", [*self.main.frame, *self.rows]
        )
        timing = pd.DataFrame({TIME: time.times, time.column: time.times} if time else {}, rows.index)
        self.rows = pd.concat([self.rows, self.derived.values(pd.concat([rows, timing], axis=1))], axis=1)

    def _find_entities(self) -> None:
        barred = {*self.protected, *hints.named(self.visible, self.usual.proxies)}
        self.evidence = evidence = self._evidence([name for name in self.visible if name not in barred], self.delay)
        self.entities = dict(self.usual.entities)
        if self.entities:
            return
        keys = [n for n in recurring(evidence) if n not in self.derived.sql or n in self.derived.of_addresses]
        if self.time:
            self.parties = parties_of(evidence, keys, self.amount, self.usual.is_sparing)
        else:  # without history, a client only keeps its rows on one side of the split
            ids = [name for name in evident(evidence, keys) if evidence.levels(name) >= MANY_VALUES]
            self.parties.add(hints.named(filter(hints.is_id, ids), hints.CLIENT)[:1])
        if any(piece == Piece(self.amount or "", from_day=True) for key in self.parties.keys for piece in key):
            self.amount = None
        if any(self.parties.keys.values()):
            self._choose_recipe(has_parties=True)
        for key in self.parties.keys:
            words = hints.words(" ".join(piece.column for piece in key)).removesuffix(" id")
            self.entity_names[key] = hints.fresh(words if self.entities or len(key) == 1 else "client", self.entities)
            self.entities[self.entity_names[key]] = [self._key_column(piece) for piece in key]

    def _key_column(self, piece: Piece) -> str:
        if not piece.from_day or not self.time:
            return piece.column
        name = "day_minus_" + re.sub(r"\W+", "_", piece.column)
        self.derived.sql[name] = f"floor(epoch({self.time.sql}) / 86400) - {sql_name(piece.column)}"
        self._hide("A day of first use, which is only a key", [name])
        return name

    def _hide_identities(self) -> None:
        """A model that sees who a row is learns its training rows by heart."""
        evidence = self.evidence
        in_keys = {name for key in self.entities.values() for name in key}
        combined = {name for key in self.entities.values() if len(key) > 1 for name in key}
        for name in set(self.derived.of_addresses) & set(evidence.rows) - in_keys:
            if evidence.levels(name) > 3 * MANY_VALUES:
                del self.derived.sql[name]
        ids = [name for name in self.parties.single if hints.is_id(name) or evidence.levels(name) > MANY_VALUES]
        if self.time and self.time.span < 3 * self.delay:  # few labels arrive in time, so a model must learn the keys
            ids = [
                name
                for name in ids
                if not (evidence.is_enough and evidence.recurrence(name) > 0.9 and evidence.predicts(name))
            ]
        self._hide("Keys of entities, whose history is used", [name for name in ids if name not in combined])
        self._hide("These may stand in for protected traits", hints.named(self.visible, self.usual.proxies))

        free = set(self.visible) - in_keys - set(self.derived.sql) - set(self.derived.of_addresses)
        texts = [
            name
            for name in evidence.rows
            if name in free and (columns.is_text(self.rows[name]) or hints.says(name, hints.CODE, but=hints.COUNT))
        ]
        client = [name for name in self.parties.single[:1] if evidence.recurrence(name) > 0.5]

        def points_to_one(name: str) -> bool:
            is_fine = bool(client) and evidence.levels(name) > max(10, evidence.levels(client[0]) / 5)
            return hints.says(name, hints.PERSONAL) or (is_fine and evidence.follows_from(name, client[0]))

        self._hide("Names, streets and other details that point to one person", filter(points_to_one, texts))
        many = [name for name in texts if evidence.levels(name) > MANY_VALUES]
        many = [
            name
            for name in many
            if evidence.recurrence(name) < 0.5 or (evidence.is_enough and not evidence.predicts(name))
        ]
        self._hide("Many different values, which tell nothing of other rows", many)
        places = [place for place in self.derived.places if set(place) <= set(evidence.rows)]
        self._hide(COORDINATES, [name for place in places for name in place] if len(places) > 1 else [])
        if client and self.time and self.usual.searches:
            self.moving = next((place for place in places if not evidence.follows_from(place[0], client[0])), None)
            self._hide(COORDINATES, [f"{self.entity_of(client[0])}_{name}_last_all" for name in self.moving or ()])

    def entity_of(self, column: str) -> str:
        return self.entity_names[(Piece(column),)]


def _outcomes(column: pd.Series, guess: LabelGuess) -> pd.Series:
    meaning = Label(column=guess.column, bad=guess.bad, good=guess.good or None)
    return pd.Series(meanings(pa.chunked_array([pa.array(column, from_pandas=True)]), meaning)[0], column.index)
