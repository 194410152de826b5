"""When `init` drafts this recipe: for a label of default, and where no other recipe suits."""

import re
from datetime import timedelta

from risk_pipeline.draft.suggestion import Clues, Suggestion

CREDIT = (
    r"\b(loan|credit\w*|default\w*|charged? ?off|written off|delinq\w*|dlq\w*|dpd|past due|overdue|arrears)\b"
    r"|违约|逾期|부도|연체"
)
AGE = r"^((applicant|borrower|customer|client|person) )?age( in years| years)?$|\b(birth\w*|dob)\b|年龄|나이"


def suggested(clues: Clues) -> Suggestion:
    return Suggestion(
        strength=3 if re.search(CREDIT, clues.label_words) else 1,
        delay=timedelta(days=365),
        is_sparing=True,
        protected=AGE,
        proxies=r"\b(zip|zipcode|postcode|postal|census tract)\b|邮编",
    )
