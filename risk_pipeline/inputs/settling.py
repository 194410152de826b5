"""Settling a contract from what a table's files were found to hold."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import NUMERAL
from risk_pipeline.core.types import as_text, label_key
from risk_pipeline.errors import UserError
from risk_pipeline.inputs import times, units
from risk_pipeline.inputs.cells import NUMBER_OR_FLAG, doubtful_gaps
from risk_pipeline.inputs.contract import EMPTY, WALL, ColumnContract, Contract, Spelling, widest
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.intake import FEWEST_ROWS
from risk_pipeline.inputs.kinds import sample
from risk_pipeline.inputs.spelling import numerals, respelled_values, settled_spelling
from risk_pipeline.names import TIME, fold

MOST_LABEL_VALUES = 50
EMPTY_IN_PANDAS = ["None", "NA", "N/A", "n/a", "NULL", "null"]


@dataclass
class Found:
    """One column of one file, as it was read before the contract had anything to say about it."""

    where: str
    type: str
    rows: int
    unit: str | None = None
    words: dict[str, bool] = field(default_factory=dict)
    sample: Any = ()  # sizes of numbers, some times or texts, or for TIME whether each is at midnight
    spelled: pa.Array | None = None  # the distinct values whose spelling may matter
    labels: list[str] | None = None
    value_labels: dict[str, str] = field(default_factory=dict)
    is_typed: bool = False
    has_empty: bool = False
    has_fractions: bool = False  # looked for in keys only
    empty_in_pandas: str | None = None
    has_dates: bool = False  # written without a time of day, beside others that have one


@dataclass
class Findings:
    """What one file adds to the contract."""

    types: dict[str, str]
    columns: dict[str, Found]
    conventions: dict[str, list[str]]


def findings(table: Input, rows: pa.Table, where: str, metadata: Mapping[bytes, bytes]) -> Findings:
    notes = {fold(name): note for name, note in json.loads(metadata.get(b"notes", "{}")).items()}
    columns = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if column.null_count == len(column) or table.rule(name):
            continue
        note = notes.get(fold((table.time or "") if name == TIME else name), {})
        found = columns[name] = Found(where, str(column.type), len(column) - column.null_count, **note)
        if table.is_label(name, column.type):
            found.labels = as_text(pc.unique(column).drop_null()[: MOST_LABEL_VALUES + 1]).to_pylist()
        if pa.types.is_string(column.type):
            found.sample = sample(column, 300).to_pylist()
            found.has_empty = column.null_count > 0
            if not found.has_empty and (at := pc.index(pc.is_in(column, pa.array(EMPTY_IN_PANDAS)), True).as_py()) >= 0:
                found.empty_in_pandas = column[at].as_py()
            if name in table.keys:
                found.spelled = pc.unique(column).drop_null()
            elif name in table.codes or 10 * sum(map(bool, map(NUMERAL.fullmatch, found.sample))) > len(found.sample):
                found.spelled = numerals(column)
        elif pa.types.is_timestamp(column.type):
            some = sample(column.cast(WALL), 2000).to_numpy()
            found.sample = some == table.clock.midnights(some) if name == TIME else some
        elif name not in table.keys:
            found.sample = units.magnitudes(column)
        elif pa.types.is_floating(column.type):
            found.has_fractions = not pc.floor(column).equals(column)
    types = {each.name: str(each.type) for each in rows.schema}
    return Findings(types, columns, json.loads(metadata.get(b"conventions", "{}")))


def settled_types(table: Input, files: Sequence[Findings], parents: Mapping[str, ColumnContract]) -> dict[str, str]:
    """The types of the columns that the contract does not have yet."""
    types = {}
    for name, found in _by_column(files).items():
        rows = Counter[str]()
        for each in found:
            rows[each.type] += each.rows
        if rows["double"] > 9 * rows["string"] and name not in table.keys and not table.is_unused(name):
            del rows["string"]  # a word in one small file is then reported, and does not turn all amounts into text
        if name in table.keys and rows["int64"] and not any(each.has_fractions for each in found):
            del rows["double"]  # one file that was saved with 7.0 does not turn all ids into floats
        is_text = name in parents and parents[name].type == "string"
        types[name] = "string" if is_text else widest(set(rows))
    texts = {table.keys[name] for name, type in types.items() if type == "string" and name in table.keys}
    return types | {name: "string" for name in types if table.keys.get(name) in texts}


def grown(table: Input, files: Sequence[Findings], parents: Mapping[str, ColumnContract]) -> Contract:
    """The table's contract with what these files add. `parents` are the columns that a joined table's key meets."""
    columns, found = dict(table.contract.columns), _by_column(files)
    for file in files:
        for name, own in file.types.items():
            known = columns.setdefault(name, _empty(own))
            if known.type not in (EMPTY, own) and own != EMPTY:  # reading has refused any change that matters
                columns[name] = known.model_copy(update={"type": widest({known.type, own})})
    for name, type in settled_types(table, files, parents).items():
        columns[name] = _settled(table, name, type, found, parents.get(name))
    return with_conventions(table.contract, files).model_copy(update={"columns": columns})


def with_conventions(contract: Contract, files: Sequence[Findings]) -> Contract:
    conventions = dict(contract.conventions)
    for file in files:
        conventions |= {name: sorted({*conventions.get(name, ()), *shown}) for name, shown in file.conventions.items()}
    return contract.model_copy(update={"conventions": conventions})


def conforms(table: Input, file: Findings) -> bool:
    """Whether a file that was read before the contract had its columns would come out the same now."""
    same = True
    for name, found in file.columns.items():
        rule = table.contract.columns[name]
        same &= found.type == rule.type or (found.type, rule.type) == ("int64", "double")
        same &= found.unit == rule.unit and found.words.items() <= (rule.words or found.words).items()
        if rule.spelling and found.spelled is None:
            same = False  # it has few numerals, where other files have many
        elif rule.spelling:
            same &= respelled_values(found.spelled, rule.spelling, table.speller(name)).equals(found.spelled)
    return same


def inherited(table: Input, files: Sequence[Findings], types: Mapping[str, str]) -> Contract:
    """The contract of rows that were stored without one. It changes none of them, so no old score moves."""
    columns, found = {}, _by_column(files)
    for name, type in types.items():
        try:
            rule = _settled(table, name, type, found, None) if name in found else _empty(type)
        except UserError:  # two spellings of one key, which were two keys then
            rule = ColumnContract(type=type)
        columns[name] = rule.model_copy(update=dict.fromkeys(("words", "sizes", "last_year", "never_empty_but")))
    contract = Contract(columns=columns, basis=table.basis, inherited=True)
    for name in found:
        alone = [Findings({}, {name: each}, {}) for each in found[name]]
        settled = table.under(contract)
        if columns[name].spelling and not all(conforms(settled, each) for each in alone):
            columns[name] = columns[name].model_copy(update={"spelling": None})
    return contract.model_copy(update={"columns": columns})


def _empty(type: str) -> ColumnContract:
    """A code or a time has its type even before it has a value."""
    return ColumnContract(type=EMPTY) if type == EMPTY else ColumnContract(type=EMPTY, until_filled=type)


def _by_column(files: Sequence[Findings]) -> dict[str, list[Found]]:
    columns: dict[str, list[Found]] = {}
    for file in files:
        for name, found in file.columns.items():
            columns.setdefault(name, []).append(found)
    return columns


def _settled(
    table: Input, name: str, type: str, columns: dict[str, list[Found]], parent: ColumnContract | None
) -> ColumnContract:
    found = columns[name]
    terms: dict[str, Any] = {"key": parent.key if parent else table.keys.get(name)}
    if all(each.labels is not None for each in found):
        values = {label_key(value): value for each in reversed(found) for value in each.labels or ()}
        terms["values"] = sorted(values.values()) if len(values) <= MOST_LABEL_VALUES else None
    if type == "string":
        same_key = [other for other in columns if table.keys.get(other, other) == table.keys.get(name, name)]
        pooled = [each for other in same_key for each in columns[other]]
        terms |= {"words": _words(name, found), "spelling": _spelling(table, name, pooled, parent)}
        texts, terms["is_typed"] = _texts(found), all(each.is_typed for each in found)
        terms["is_wordy"] = 50 * sum(map(bool, map(NUMBER_OR_FLAG.fullmatch, texts))) < len(texts) >= FEWEST_ROWS
        if not any(each.has_empty for each in found):
            terms["never_empty_but"] = next((each.empty_in_pandas for each in found if each.empty_in_pandas), None)
    elif name == TIME:
        midnights = np.average([each.sample.mean() for each in found], weights=[each.rows for each in found])
        has_dates = any(each.has_dates or (each.sample.all() and each.rows >= times.MANY_DATES) for each in found)
        terms["grain"] = "day" if midnights > 0.5 or has_dates else "instant"
    elif type.startswith("timestamp"):
        some = np.concatenate([each.sample for each in found if each.type.startswith("timestamp")])
        terms["last_year"] = times.last_year_after(name, times.years(some))
        terms["grain"] = "month" if (some == some.astype("datetime64[M]")).all() else None
    elif name not in table.keys:
        terms["unit"] = next((each.unit for each in found if each.unit), None)
        alike = [each.sample for each in found if each.unit == terms["unit"] and each.type != "string"]
        terms["sizes"] = units.sizes_of(np.concatenate(alike))
    return ColumnContract(type=type, **terms)


def _texts(found: list[Found]) -> list[str]:
    return [text for each in found if each.type == "string" for text in each.sample]


def _words(name: str, found: list[Found]) -> dict[str, bool]:
    words = dict.fromkeys(sorted({"NA", "-"} - doubtful_gaps(name, _texts(found))), False)
    for each in found:
        words |= {word: is_missing or words.get(word, False) for word, is_missing in each.words.items()}
    return words


def _spelling(table: Input, name: str, found: list[Found], parent: ColumnContract | None) -> Spelling | None:
    if value_labels := {code: label for each in found for code, label in each.value_labels.items()}:
        return Spelling(value_labels=value_labels)
    flags = {label_key(text): text for text in _texts(found)}
    if name in table.codes and name != table.labels and flags and flags.keys() <= {"0", "1"}:
        written = ["0", "1", "false", "true", "False", "True", "FALSE", "TRUE"]
        same = {text: flags.get(label_key(text), text) for text in written}
        return Spelling(digits=1, value_labels={text: first for text, first in same.items() if text != first})
    if parent and parent.spelling:
        return parent.spelling
    if parent:  # our side of the key holds numbers
        return Spelling(digits=1)
    files = [(each.where, each.spelled) for each in found if each.spelled is not None]
    role = "id" if [name] == table.key and not table.our_key else "key" if name in table.keys else "code"
    if role == "code" and (table.is_unused(name) or not (files or name in table.codes)):
        return None
    return settled_spelling(name, files, role, table.chosen_spelling(name))
