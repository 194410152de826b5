"""Lists of firms and commodity codes, as people paste them."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from itertools import groupby

LEGAL_FORMS = r"(?i:ltd|limited|inc|llc|llp|plc|co|corp|gmbh|s\.?a)\b"
CELLS = rf"[;|、]|,(?! ?{LEGAL_FORMS})"
WORDS = r"[^\s/:()。]+"
# Bullets, numbering, quotes and brackets.
MARKS = r"^[-*•·]\s|(?<!\S)(?:\d{1,3}[.)]\s|\(\d{1,3}\)(?=\s*\w))|[\"'“”‘’\[\]]"
NO_FIRM = {"", "na", "nan", "null", "none", "and", "和", "无"}
LONGEST_NAME = 6  # in cells or words

Finder = Callable[[str], list[str]]  # the ids that a text is, or is the name of


def tidied(text: str) -> str:
    """Without full-width forms, invisible characters or outer spaces."""
    text = unicodedata.normalize("NFKC", text)
    return "".join(each for each in text if unicodedata.category(each) != "Cf").strip()


def folded(text: str) -> str:
    """The form under which ids and names are looked up, where there is no exact match. 12, 34 is not 1234."""
    numbers = re.split(r"(?<=\d)[\s,;|、\"']+(?=\d)", tidied(text))
    return " ".join(re.sub(r"[\W_]+", "", each) for each in numbers).casefold()


def firms(text: str, find: Finder, headings: Collection[str] = ()) -> Iterator[str]:
    """The ids in a pasted list. What is not found comes as it was typed.

    Names hold commas and spaces, so a piece is only cut up when it is not known as a whole.
    """
    ignored = NO_FIRM | set(map(folded, headings))
    lines = [line for line in re.sub(r"[①-⑳]", "\n", text).splitlines() if folded(line)]
    first = lines[0].split("\t") if lines else []
    if set(map(folded, first)) & ignored - NO_FIRM and not any(map(find, first)):
        del lines[0]
    for cell in _cells(_unnumbered(lines, find), find):
        yield from (id for id in _ids(cell.strip(), find) if folded(id) not in ignored or find(id))


def _unnumbered(lines: list[str], find: Finder) -> list[str]:
    """Without their numbers, if the lines count from 1."""
    numbered = [re.fullmatch(rf"{n}[.)、\s]\s*(\S.*)", tidied(line), re.S) for n, line in enumerate(lines, 1)]
    if not all(numbered) or (len(lines) == 1 and (find("1") or find(lines[0]))):
        return lines
    return [each[1] for each in numbered if each]


def _cells(lines: list[str], find: Finder) -> list[str]:
    """Of a spreadsheet's rows, the columns that hold firms, without those that only describe them."""
    rows = [line.split("\t") for line in lines]
    if len(rows) < 2 or len({len(row) for row in rows}) > 1 or len(rows[0]) == 1:
        return [cell for row in rows for cell in row]
    columns = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)]
    known = [{id for cell in column for id in find(cell)} for column in columns]
    best = max(range(len(columns)), key=lambda at: len(known[at]))
    looks = {len(cell) for cell in columns[best]} if known[best] else None
    kept = [
        column
        for column, ids in zip(columns, known, strict=True)
        if looks is None or ids - known[best] or {len(cell) for cell in column} <= looks
    ]
    return [cell for row in zip(*kept, strict=True) for cell in row]


def _ids(piece: str, find: Finder) -> Iterator[str]:
    text = re.sub(MARKS, "", tidied(piece)).strip()
    if not folded(text):
        return
    cells, words = re.split(CELLS, text), re.findall(WORDS, text)
    if found := find(piece) or find(text):
        yield from found
    elif len(cells) > 1:
        yield from (id for cell in _rejoined(cells, ",", find) for id in _ids(cell, find))
    elif len(words) > 1 and any(map(find, names := list(_rejoined(words, " ", find)))):
        for is_known, run in groupby(names, lambda name: bool(find(name))):
            some = list(run)
            yield from (id for name in some for id in find(name)) if is_known else _unknown(" ".join(some))
    else:
        yield from _unknown(text)


def _rejoined(parts: list[str], separator: str, find: Finder) -> Iterator[str]:
    """The parts, with those that only together are a known name as one."""
    first = 0
    while first < len(parts):
        ends = range(first + 1, min(first + LONGEST_NAME, len(parts)) + 1)
        end = next((end for end in ends if find(separator.join(parts[first:end]))), first + 1)
        yield separator.join(parts[first:end])
        first = end


def _unknown(text: str) -> list[str]:
    """Several ids if each word has a digit, and otherwise one name."""
    words = text.split()
    return words if all(re.search(r"\d", word) for word in words) else [" ".join(words)]


def commodity_codes(text: str, width: int | None) -> Iterator[str]:
    """What a code may stand for: itself, or one of this width that it extends or whose leading zero was lost."""
    yield text
    if match := re.fullmatch(r"(?i:hs)?\W*(\d[\d. -]*)", text):
        yield (digits := re.sub(r"\D", "", match[1]))
        if width and len(digits) >= width - 1:
            yield ("0" * ((len(digits) - width) % 2) + digits)[:width]  # codes grow by two digits a level
