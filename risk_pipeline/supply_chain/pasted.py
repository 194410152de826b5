"""Lists of firms and commodity codes, as people paste them."""

import re
import unicodedata
from collections.abc import Callable, Iterator

CELLS = r"[\t,;|、]"
MARKS = r"^(?:[-*•·]|\(?\d{1,3}[.)])\s+|[\"'“”‘’\[\]]"  # bullets, numbering, quotes and brackets

Finder = Callable[[str], list[str]]  # the ids that a text is, or is the name of


def tidied(text: str) -> str:
    """Without full-width forms, invisible characters or outer spaces."""
    text = unicodedata.normalize("NFKC", text)
    return "".join(each for each in text if unicodedata.category(each) != "Cf").strip()


def folded(text: str) -> str:
    """The form under which ids and names are looked up, where there is no exact match."""
    return re.sub(r"[\W_]+", "", tidied(text)).casefold()


def firms(text: str, find: Finder) -> Iterator[str]:
    """The ids in a pasted list. What is not found comes as it was typed.

    Names hold commas and spaces, so a piece is only cut up when it is not known as a whole.
    """
    for line in text.splitlines():
        yield from _ids(line.strip(), find)


def _ids(piece: str, find: Finder) -> Iterator[str]:
    text = re.sub(MARKS, "", tidied(piece)).strip()
    if not folded(text):
        return
    cells, words = re.split("\t" if "\t" in text else CELLS, text), text.split()
    if found := find(piece) or (find(text) if text != piece else []):
        yield from found
    elif len(cells) > 1:
        yield from (each for cell in cells for each in _ids(cell, find))
    elif len(words) > 1 and (all(re.search(r"\d", word) for word in words) or any(map(find, words))):
        yield from (each for word in words for each in _ids(word, find))
    else:
        yield text
