"""The forms under which ids, names and commodity codes are looked up, however they were typed."""

import re
import unicodedata
from collections.abc import Iterator

LEGAL_FORM = (
    r"(?i:[\s,.&]*\b(?:ltd|limited|inc|llc|llp|plc|co|corp|company|gmbh|pte|pty|s\.?a)\b\.?"
    r"|\s*(?:股份|有限|责任)*公司)+"
)


def tidied(text: str) -> str:
    """Without full-width forms, invisible characters or outer spaces."""
    if not text.isascii():
        text = "".join(each for each in unicodedata.normalize("NFKC", text) if unicodedata.category(each) != "Cf")
    return text.strip()


def folded(text: str) -> str:
    """Only the letters and digits, in lower case. Two numbers stay two, so neither 12, 34 nor 12.34 is 1234."""
    if text.isascii() and text.isalnum():
        return text.lower()
    numbers = re.split(r"(?<=\d)[\s,.;|、\"']+(?=\d)", tidied(text))
    return " ".join(re.sub(r"[\W_]+", "", each) for each in numbers).casefold()


def bare(name: str) -> str:
    """A name folded without its legal form, such as Ltd or 有限公司, which people add and drop at will."""
    return folded(re.sub(f"{LEGAL_FORM}$", "", tidied(name))) or folded(name)


def shape(id: str) -> str:
    """What ids of one kind have in common: OW01871 gives AA99999, and any whole number gives 9."""
    return "9" if id.isdigit() else re.sub(r"\d", "9", re.sub(r"[^\W\d]", "A", id))


def commodity_codes(text: str, width: int | None) -> Iterator[str]:
    """What a code may stand for: itself, or one of this width that it extends or whose leading zero was lost."""
    yield text
    if match := re.fullmatch(r"(?i:hs)?\W*(\d[\d. -]*)", text):
        yield (digits := re.sub(r"\D", "", match[1]))
        if width and len(digits) >= width - 1:
            yield ("0" * ((len(digits) - width) % 2) + digits)[:width]  # codes grow by two digits a level
