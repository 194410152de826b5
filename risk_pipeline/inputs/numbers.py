"""Numbers as people write them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.inputs.kinds import Column, chunks_of

EXACT = 2.0**53  # floats hold every whole number below this
_AFTER_A_LEADING_ZERO = np.isin(np.arange(256), list(b"0123456789xX"))
_CODES = "USD|EUR|GBP|CNY|RMB|JPY|KRW|INR|CHF|CAD|AUD|NZD|SGD|HKD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR"
CURRENCY = rf"(?:(?:US|R|C|A|HK)\$|[$€£¥￥₩₹元원円]|{_CODES}|kr\.?|zł|Kč)"
_SAME_CURRENCY = {"$": "USD CAD AUD NZD SGD HKD MXN US$ C$ A$ HK$", "€": "EUR", "£": "GBP", "₩": "KRW 원", "₹": "INR"}
_SAME_CURRENCY |= {"¥": "CNY RMB JPY 元 円", "R$": "BRL", "kr": "SEK NOK DKK kr.", "zł": "PLN", "Kč": "CZK"}
NUMBER_LIKE = rf"(?i)\W*{CURRENCY}?\W*\d[\W\d]*(e[-+]?\d+|{CURRENCY})?\)?$|(true|false|-?inf)$|{CURRENCY}\s*-$"
AMOUNT_NAME = re.compile(
    r"(?i)(^|[\W_])(amount|amt|balance|price|income|salary|debt|fee|cost|limit|principal)s?($|[\W_])|金额|余额|금액"
)
_TIDY = {
    r"^(?i:true)$": "1",
    r"^(?i:false)$": "0",
    "[−–—]": "-",
    rf"^{CURRENCY}\pZ*-+$|^-+\pZ*{CURRENCY}$": "0",  # how Excel's accounting format writes zero
    rf"^([-+(]?)\pZ*{CURRENCY}\pZ*": r"\1",
    rf"\pZ*{CURRENCY}(\)?)$": r"\1",
    r"\pZ*%(\)?)$": r"\1",
    r"^\(\pZ*(.+?)\pZ*\)$": r"-\1",  # accountants' negatives
    r"^(.*\d)\pZ*-$": r"-\1",
    r"^(0\d+|\d[\d.,]*[.,]\d\d)\+$": r"\1",  # a ledger's sign, which 3+ is not
    r"^([-+])\pZ+": r"\1",
    r"^\+": "",
    r"(\d)[\pZ'’](\d{3})": r"\1_\2",
    r"(_\d{3})[\pZ'’](\d{3})": r"\1_\2",  # the group that the last pattern stepped over
}


def has_leading_zero(text: Column) -> bool:
    """Whether any value begins as 07 or 0x7 does. It reads the bytes in place, for speed."""
    for chunk in chunks_of(text):
        if len(chunk) > chunk.null_count and chunk.buffers()[2]:
            ends = np.frombuffer(chunk.buffers()[1], np.int32, len(chunk) + 1, 4 * chunk.offset)
            data = np.frombuffer(chunk.buffers()[2], np.uint8)
            zeros = np.flatnonzero((data.take(ends[:-1], mode="clip") == ord("0")) & (np.diff(ends) > 1))
            padded = zeros[_AFTER_A_LEADING_ZERO[data[ends[zeros] + 1]]]
            if len(padded) and chunk.take(padded).null_count < len(padded):
                return True
    return False


def are_codes(name: str, text: Column) -> bool:
    """Whether leading zeros mark codes, as in 007. A ledger pads amounts too, but gives them cents or a sign."""
    if not has_leading_zero(text):
        return False
    is_amount = pc.match_substring_regex(text, r"^([-+]0\d+|0\d+[-+]|[-+]?0\d+[.,]\d+[-+]?)$")
    return not (pc.any(is_amount).as_py() or AMOUNT_NAME.search(name))


def try_cast(text: Column, to: pa.DataType) -> Column | None:
    try:
        if len(text) > 1000:
            text[:100].cast(to)  # Arrow is slow to fail on a long column
        return text.cast(to)
    except pa.ArrowInvalid:
        return None


def plain_numbers(text: Column) -> Column | None:
    """Numbers as programs write them, or None. Whole numbers too long for int64 stay text."""
    if (whole := try_cast(text, pa.int64())) is not None:
        return whole
    if (values := try_cast(text, pa.float64())) is None:
        return None
    if largest(values) >= EXACT and pc.all(pc.match_substring_regex(text, r"^-?\d+(\.0*)?$")).as_py():
        digits = pc.replace_substring_regex(text, r"\.0*$", "")
        return digits if (whole := try_cast(digits, pa.int64())) is None else whole
    return values


def largest(numbers: Column) -> float:
    """The greatest size, whatever the sign."""
    return max(abs(end or 0) for end in pc.min_max(numbers).as_py().values())


def respelled(text: pa.Array) -> dict[str, pa.Array]:
    """For each decimal mark, the values in plain spelling, and null where they are no numbers under it."""
    text = pc.utf8_normalize(text, "NFKC")  # full-width digits
    for pattern, replacement in _TIDY.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    readings = {}
    for mark, group in (".,", ",."):
        whole = rf"\d+|[1-9]\d{{0,2}}(?:[_{group}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
        form = rf"^-?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?|(?i:inf|infinity))$"
        valid = pc.if_else(pc.match_substring_regex(text, form), text, None)
        readings[mark] = pc.replace_substring(pc.replace_substring_regex(valid, f"[_{group}]", ""), mark, ".")
    return readings


def currencies(text: Column) -> Column:
    """Each value's currency sign or code, or null."""
    return pc.struct_field(pc.extract_regex(pc.utf8_normalize(text, "NFKC"), f"(?P<sign>{CURRENCY})"), "sign")


def is_same_currency(first: str, second: str) -> bool:
    """A sign may stand for several codes, as $ does for USD and CAD, but those are not the same."""
    return first == second or any(b in _SAME_CURRENCY.get(a, "").split() for a, b in ((first, second), (second, first)))


def unreadable_amount(name: str, sample: list[str]) -> str | None:
    """A value of a text column that mostly holds amounts, such as `1,200.50 CR`, and so would be lost to a model."""
    cents = r"(?:[.,]\d\d?)" + "?" * bool(AMOUNT_NAME.search(name))
    form = re.compile(rf"(\D{{0,5}})(?:\d{{1,3}}(?:[,. ']\d{{3}})+|\d+){cents}(\D{{0,8}})")
    found = [match for text in sample if (match := form.fullmatch(text))]
    marks = {match.groups() for match in found}
    if 2 * len(found) > len(sample) and len({match[0] for match in found}) > 30 and len(marks) <= 8:
        return next((text for text in sample if not re.fullmatch(r"-?[\d.]+", text)), sample[0])
    return None
