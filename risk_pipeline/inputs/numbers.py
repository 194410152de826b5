"""Numbers as people write them."""

import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.inputs.kinds import Column

_EXACT = 2.0**53  # floats hold every whole number below this
_SIGN = r"(?:US\$|R\$|[$€£¥￥₩₹])"
_TIDY = {
    r"^(?i:true)$": "1",
    r"^(?i:false)$": "0",
    "[−–]": "-",
    rf"^([-+(]?){_SIGN}\pZ?|\pZ?{_SIGN}$": r"\1",
    r"^\((.+)\)$": r"-\1",  # accountants' negatives
    r"^([\d.,]+)-$": r"-\1",
    r"^\+": "",
    r"(\d)[\pZ'’](\d{3})": r"\1_\2",
    r"(_\d{3})[\pZ'’](\d{3})": r"\1_\2",  # the group that the last pattern stepped over
}


def has_leading_zero(text: Column) -> bool:
    zeros = text.filter(pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1)))
    zeros = zeros.filter(pc.invert(pc.starts_with(zeros, "0.")))
    return len(zeros) > 0 and bool(pc.any(pc.match_substring_regex(zeros, r"^0[\dxX]")).as_py())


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
    long = (pc.max(pc.abs(values)).as_py() or 0) >= _EXACT
    if long and pc.all(pc.match_substring_regex(text, r"^-?\d+(\.0*)?$")).as_py():
        digits = pc.replace_substring_regex(text, r"\.0*$", "")
        return digits if (whole := try_cast(digits, pa.int64())) is None else whole
    return values


def respelled(text: pa.Array, fractions: bool) -> dict[str, pa.Array]:
    """For each decimal mark, the values in plain spelling, and null where they are no numbers under it."""
    text = pc.utf8_normalize(text, "NFKC")  # full-width digits
    percent = {r"\pZ?%$": "e-2" if fractions else ""}  # an exponent moves the point without rounding
    for pattern, replacement in (_TIDY | percent).items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    readings = {}
    for mark, group in (".,", ",."):
        whole = rf"\d+|[1-9]\d{{0,2}}(?:[_{group}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
        form = rf"^-?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?|(?i:inf|infinity))$"
        valid = pc.if_else(pc.match_substring_regex(text, form), text, None)
        readings[mark] = pc.replace_substring(pc.replace_substring_regex(valid, f"[_{group}]", ""), mark, ".")
    return readings
