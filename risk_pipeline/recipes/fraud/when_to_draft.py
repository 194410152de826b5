"""When `init` drafts this recipe: for a label of fraud, or for rows that look like payments."""

import re

from risk_pipeline.draft.suggestion import Clues, Suggestion


def suggested(clues: Clues) -> Suggestion:
    is_named = re.search(r"fraud|chargeback|illicit|launder|欺诈|사기", clues.label_words)
    like_payments = (clues.has_time and clues.has_parties) or (clues.has_amount and clues.bad_rate < 0.05)
    return Suggestion(
        4 if is_named else 2 if like_payments else 0,
        without_history={"no_history": False},
        unhurried={"xgboost": {"rate": 0.03, "trees": 2000}},
    )
