"""Finding firms in pasted text: a list, rows of a spreadsheet or a line of an e-mail.

Prose is not parsed. Known ids and names are looked for, and so are words that look like ids. All the rest is
reported as skipped, so that the officer can correct what was understood.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from risk_pipeline.recipes.supply_chain.directory import Directory
from risk_pipeline.recipes.supply_chain.spellings import LEGAL_FORM, shape, tidied

HAN = r"\u3400-\u9fff"  # Chinese has no spaces, so a name may begin or end at any character
WORD = re.compile(rf"\d{{1,3}}(?:,\d{{3}})+\.\d+|[{HAN}]|[^\W_{HAN}]+(?:[-._][^\W_{HAN}]+)*")
NUMBERING = re.compile(r"(?<!\S)\(?\d{1,3}[.)](?=\s*[^\W\d]|\s+\d)")
SEPARATOR = re.compile(r"[,;、|]")
ENDING = re.compile(LEGAL_FORM)
EMPTY = {"na", "n/a", "nan", "null", "none", "and", "和", "无"}  # skipped without a mention


@dataclass(frozen=True)
class Piece:
    """A stretch of the text. It stands for one firm, for any of several namesakes or, if skipped, for none."""

    text: str
    ids: tuple[str, ...] = ()
    is_name: bool = False


@dataclass(frozen=True)
class _Match:
    start: int
    end: int
    ids: tuple[str, ...]
    is_name: bool = False
    is_known: bool = True  # in this role


def pieces(text: str, role: str, directory: Directory) -> Iterator[Piece]:
    """The whole text in order, cut into the firms that it names and what lies between them."""
    lines = _unnumbered([line for line in re.sub(r"[①-⑳]", "\n", text).splitlines() if line.strip()])
    rows = [[NUMBERING.sub("", tidied(cell)) for cell in line.split("\t")] for line in lines]
    found = [[list(_matches(cell, role, directory)) for cell in row] for row in rows]
    column = _column_of_ids(found) if len(rows) > 1 else None
    for row, matches in zip(rows, found, strict=True):
        if column is not None and len(row) > 1:  # a sheet's other columns hold amounts, row numbers and partners
            matches = [
                [
                    each
                    for each in own
                    if at == column or (each.is_known and not row[at][each.start : each.end].isdigit())
                ]
                for at, own in enumerate(matches)
            ]
        has_id = [any(not each.is_name for each in own) for own in matches]
        on_line = {id for own in matches for each in own if not each.is_name for id in each.ids}
        for cell, own, has_own_id in zip(row, matches, has_id, strict=True):
            position = 0
            for each in own:
                yield from _skipped(cell[position : each.start])
                typed, position = cell[each.start : each.end], each.end
                if not each.is_name:
                    yield Piece(typed, each.ids)
                elif on_line.isdisjoint(each.ids):  # an id wins over the name beside it
                    is_described = _touches_an_id(cell, each, own) if has_own_id else sum(has_id) == 1
                    yield Piece(typed) if is_described else Piece(typed, each.ids, is_name=True)
            yield from _skipped(cell[position:])


def _unnumbered(lines: list[str]) -> list[str]:
    """Without their numbers, if several lines count from 1."""
    numbered = [re.fullmatch(rf"{n}[.)、 ]\s*(\S.*)", tidied(line)) for n, line in enumerate(lines, 1)]
    return [each[1] for each in numbered if each] if len(lines) > 1 and all(numbered) else lines


def _matches(cell: str, role: str, directory: Directory) -> Iterator[_Match]:
    """From the left, the longest runs of words that are an id or a name."""
    words, position = list(WORD.finditer(cell)), 0
    items = (WORD.findall(item) for item in SEPARATOR.split(cell))
    only_ids = all(re.search(r"\d", word[0]) for word in words)
    in_a_list = {word for item in items if all(re.search(r"\d", word) for word in item) for word in item}
    for first, word in enumerate(words):
        if word.start() < position:
            continue
        match = None
        for last in range(first, len(words)):
            if not directory.begins(cell[word.start() : words[last].end()]):
                break
            match = _known(cell, word.start(), words[last].end(), role, directory) or match
        if not match and _is_new_id(word[0], word[0] in in_a_list, only_ids, directory.shapes[role]):
            match = _Match(word.start(), word.end(), (word[0],), is_known=False)
        if match:
            position = match.end
            yield match


def _known(cell: str, start: int, end: int, role: str, directory: Directory) -> _Match | None:
    text = cell[start:end]
    ids = directory.ids(role, text)
    if SEPARATOR.search(text):  # A, 1 is no spelling of A1
        ids = [id for id in ids if id == text]
    if ids:
        return _Match(start, end, tuple(ids), is_known=not directory.other_roles(role, ids[0]))
    if named := directory.named(role, text):
        ending = ENDING.match(cell, end)
        return _Match(
            start, ending.end() if ending else end, tuple(named), True, not directory.other_roles(role, named[0])
        )
    others = {each.id for each in directory.entries(text) if each.source in directory.firm_tables}
    return _Match(start, end, (text,), is_known=False) if text in others else None


def _is_new_id(word: str, in_a_list: bool, among_ids: bool, shapes: set[str]) -> bool:
    """It has the shape of the role's ids, or begins with a letter and stands among nothing but ids.

    A bare number must also be an item of a list, since a sentence may hold any number.
    """
    if not re.search(r"\d", word):
        return False
    has_shape = shape(word) in shapes and (in_a_list or not word.isdigit())
    return has_shape or (among_ids and word[0].isalpha())


def _column_of_ids(rows: list[list[list[_Match]]]) -> int | None:
    """A sheet's column with the most known ids, then the most new ones, then the longest."""
    known, length = Counter[int](), Counter[int]()
    for row in rows:
        for at, matches in enumerate(row if len(row) > 1 else ()):
            ids = [each for each in matches if not each.is_name]
            known[at] += any(each.is_known for each in ids)
            length[at] += sum(each.end - each.start for each in ids)
    return max(+length, key=lambda at: (known[at], length[at]), default=None)


def _touches_an_id(cell: str, name: _Match, matches: list[_Match]) -> bool:
    """Whether only spaces, brackets or a dash lie between the name and the cell's one id."""
    [id, *more] = (each for each in matches if not each.is_name)
    return not more and not cell[min(id.end, name.end) : max(id.start, name.start)].strip(" ()[]:-–")


def _skipped(text: str) -> Iterator[Piece]:
    for item in re.split(rf"[;、|]|(?!{LEGAL_FORM}),(?!\d{{3}}\b)", text):
        item = item.strip(" \"'“”‘’[]():/#*•·。-")
        if WORD.search(item) and item.casefold() not in EMPTY:
            yield Piece(item)
