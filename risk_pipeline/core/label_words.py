"""Whether a label's words speak of a bad outcome or a good one."""

import re

_BAD = (
    r"\b(bad|fraud\w*|default\w*|(charged?|chg) ?off|written off|late|delinquent|unpaid|high risk"
    r"|past due|overdue|arrears|collections?|write ?off|repossessed|bankrupt\w*|illicit|suspicious|spam|abuse)\b"
    r"|(?<![非无未低中])(风险|欺诈|违约|坏)"
)
_GOOD = r"\b(good|paid|repaid|performing|legit\w*|genuine|normal|clean|low risk)\b|正常|^好"
_NEGATION = r"\b(not?|non|never) (fully )?$"


def senses(words: str) -> set[str]:
    """`bad`, `good`, both or neither, for words in lower case with single spaces between them."""
    return {
        opposite if re.search(_NEGATION, words[: found.start()]) else sense
        for pattern, sense, opposite in ((_BAD, "bad", "good"), (_GOOD, "good", "bad"))
        for found in re.finditer(pattern, words)
    }
