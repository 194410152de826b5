"""What a column's name suggests. Names settle what values cannot, and break ties; the rest is measured."""

import re
from collections.abc import Iterable

# Patterns over a name's words, as `words` spaces them. Chinese and Korean have no spaces to go by.
OUTCOME = r"\b(fraud\w*|default\w*|bad|target|label|chargeback|y|illicit)\b|欺诈|违约|标签|우범|사기|부도"
ID = r"\b(id|key|no|number|ref|reference|uuid|unnamed)\b|^(row|index)$|\b(cc|card|acc\w+|trans\w*) num$|[号號]$|번호"
CODE = (
    ID
    + r"|\b(code|type|zip|postcode|mcc|category|mode|region|channel|branch|education|addr)\b"
    + r"|代码|类别|코드|부호"
)
COUNT = (
    r"\b(num(?!$)|^number|number of|no of|count|cnt|amount|amt|total|sum|avg|mean|rate|days|months|mths|since)\b"
    r"|^id \d+$"  # one of a series of attributes
)
EVENT = (
    r"\b(time|date|datetime|timestamp|dt|ts|issued?|created|applied|application|opened|month|period|vintage"
    r"|step|day|week)\b|日期|时间|月份|일자|일시"
)
OTHER_TIME = r"\b(birth\w*|dob|last|next|earliest|end|due|updated|closed|expir\w+|matur\w+|settle\w+|report\w+)\b|出生"
AFTERMATH = (
    r"\b(last|pymnts?|paid|repaid|(?<!pub )rec|received|recover\w*|settle\w*|refund\w*|outstanding|prncp|accrued"
    r"|hardship|deferral|forbearance|(charged?|write|written) ?off|disputed?)\b|催收|核销|已还"
)
LOOKS_BACK = r"\b(since|ever|prev\w*|prior|past|\d+)\b"  # as in inquiries_last_6m, which a bureau knew beforehand
WEIGHT = r"\b(weights?|wgt|wt)\b|权重|가중치"
MONEY = r"\b(amount|amt|amnt|price)\b|金额|금액|^loan$"
CLIENT = r"\b(customer|client|cust|user|account|acct|member|card|cc|borrower|payer|sender|source|from|orig)\b|客户|卡号"
PARTY = (
    r"^(customer|client|user|account|member|card|payer|payee|sender|receiver|merchant|terminal|device|ip)( address)?$"
)
PROTECTED = (
    r"\b(sex|gender|race|ethnic\w*|religion|marital|marriage|married|nationality|foreign worker|disability)\b"
    r"|性别|民族|婚姻|성별"
)
PERSONAL = r"^(first|last|name)$|\b((first|last|full|given|family) name|surname|firstname|lastname|street)\b|姓名"
LATITUDE, LONGITUDE = r"\b(lat|latitude)\b|纬度", r"\b(lon|long|lng|longitude)\b|经度"


def words(name: str) -> str:
    """The name in lower case, with a space between its words."""
    name = re.sub(r"\.\d$", "", name)  # a repeated column means what the first does
    seams = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Za-z])(?=\d)|(?<=\d)(?=[A-Za-z])|[\W_]+"
    return re.sub(seams, " ", name).lower().strip()


def says(name: str, pattern: str, but: str = "$^") -> bool:
    return bool(re.search(pattern, words(name))) and not re.search(but, words(name))


def named(names: Iterable[str], pattern: str, but: str = "$^") -> list[str]:
    return [name for name in names if says(name, pattern, but)]


def is_id(name: str) -> bool:
    return says(name, f"{ID}|{PARTY}", but=COUNT)


def fresh(name: str, taken: Iterable[str]) -> str:
    """A plain name of these words that is not among those taken."""
    base, used = words(name).replace(" ", "_") or "column", {words(each) for each in taken}
    return next(each for each in (base, *(f"{base}_{n}" for n in range(2, 999))) if words(each) not in used)
