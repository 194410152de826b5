"""Every text that an officer may type for a firm, a commodity or a detail, and what it stands for."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.recipes.supply_chain.spellings import bare, commodity_codes, folded, shape


class Entry(NamedTuple):
    text: str  # folded
    id: str
    source: str  # a role, `commodity` or a column of the declarations; or a table about firms
    name: str = ""  # as the register writes it, where the text is a name and not the id


def entries(source: str, ids: pa.Array | pa.ChunkedArray, names: pa.Array | pa.ChunkedArray | None = None) -> pa.Table:
    """`Entry`'s columns for these ids, also as a spreadsheet leaves them without leading zeros, and for their names."""

    def part(texts: Any, ids: Any, names: Any = None) -> pa.Table:
        count = len(ids)
        columns = [texts, ids, pa.repeat(source, count), pa.repeat("", count) if names is None else names]
        return pa.Table.from_arrays(columns, schema=pa.schema(dict.fromkeys(Entry._fields, pa.string())))

    distinct = pc.unique(ids).drop_null()
    is_plain = pc.ascii_is_alnum(distinct)  # most are, and need no Python
    plain, others = distinct.filter(is_plain), distinct.filter(pc.invert(is_plain))
    padded = plain.filter(pc.match_substring_regex(plain, "^0+[1-9][0-9]*$"))
    parts = [part(pc.ascii_lower(plain), plain), part(pc.utf8_ltrim(padded, "0"), padded)]
    parts.append(part([folded(id) for id in others.to_pylist()], others))
    if names is not None:
        named = (
            pa.table([ids, names], ["id", "name"]).drop_null().group_by(["id", "name"], use_threads=False).aggregate([])
        )
        for form in (folded, bare):
            parts.append(part([form(name) for name in named["name"].to_pylist()], named["id"], named["name"]))
    return pa.concat_tables(parts).filter(pc.field("text") != "")


class Directory:
    def __init__(self, table: pa.Table, firm_tables: Mapping[str, Collection[str]]) -> None:
        """`table` has the `entries` sorted by text. `firm_tables` has each role, with the tables that hold its ids."""
        self.firm_tables = firm_tables
        self._entries = list(map(Entry, *(column.to_pylist() for column in table.columns)))
        self._texts = [each.text for each in self._entries]

    def entries(self, text: str) -> list[Entry]:
        wanted = folded(text)
        return self._entries[bisect_left(self._texts, wanted) : bisect_right(self._texts, wanted)]

    def begins(self, text: str) -> bool:
        """Whether some id or name begins so."""
        at = bisect_left(self._texts, wanted := folded(text))
        return at < len(self._texts) and self._texts[at].startswith(wanted)

    def ids(self, source: str, text: str) -> list[str]:
        """The ids of this role, the commodities or the values of this column that a text spells."""
        sources = (source, *self.firm_tables.get(source, ()))
        found = sorted({each.id for each in self.entries(text) if each.source in sources and not each.name})
        return [text] if text in found else [id for id in found if folded(id) == folded(text)] or found

    def named(self, role: str, text: str) -> list[str]:
        """The firms that have, or had, this name. Of namesakes, only those that declare in this role, if any do."""
        found = sorted({each.id for each in self.entries(text) if each.name and each.source in self.firm_tables[role]})
        return [id for id in found if role in self.sources(id)] or found

    def sources(self, id: str) -> set[str]:
        return {each.source for each in self.entries(id) if each.id == id and not each.name}

    def knows(self, source: str, id: str) -> bool:
        """Whether a declaration has it there, or the register does."""
        registered = {"register"}.intersection(self.firm_tables.get(source, ()))
        return bool(self.sources(id) & {source, *registered})

    def other_roles(self, role: str, id: str) -> list[str]:
        """The roles in which a firm declares, if it never does in this one."""
        sources = self.sources(id)
        return [] if role in sources else [other for other in self.firm_tables if other in sources]

    @cached_property
    def shapes(self) -> dict[str, set[str]]:
        """What each role's ids look like."""
        return {role: {shape(each.id) for each in self._entries if each.source == role} for role in self.firm_tables}

    @cached_property
    def code_width(self) -> int | None:
        """The length of commodity codes, where all have the same."""
        widths = {len(each.id) for each in self._entries if each.source == "commodity"}
        return widths.pop() if len(widths) == 1 else None

    def commodities(self, text: str) -> list[str]:
        spellings = commodity_codes(text, self.code_width)
        return next(filter(None, (self.ids("commodity", each) for each in spellings)), [])
