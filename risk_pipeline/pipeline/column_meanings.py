"""What the columns that the pipeline writes mean, for the page of a table in Dagster."""

import re

from risk_pipeline import names

MEANINGS = {
    "rows": {
        names.TIME: "The row's instant, in UTC",
        names.LABEL: "1 for bad, 0 for good, and empty for no label",
        names.KNOWN_AT: "The instant from which the label may be seen",
        names.EARLIER: "The verdicts before the last one",
        names.GRADE: "The position of the row's grade in `label.grades`",
        names.EXCLUDED: "Whether the row is scored, but never trained or tested on",
    },
    "scores": {
        "probability": "The probability that the row is bad",
        "score": "The probability as points",
        "band": "The band of risk that the probability falls in",
        "decision": "Approve, review or decline",
        "rule": "The rule or limit that made the decision",
        "flagged": "Whether the row is not approved",
        "reason": "What pushed the row towards bad, the strongest first",
        "code": "The column behind the reason with the same number",
        "model_version": "The version that scored the row",
        "trained_on": "Whether that version learned from this row",
    },
    "monitoring": {
        "column": "The column that is watched",
        "psi": "Its population stability index against the reference",
        "missing": "The share of rows without a value",
        "new_categories": "The share of rows with a category that the reference lacks",
        "alarm": "The alarm that the column raises",
        "excuse": "Why a PSI past its limit raises no alarm",
    },
}


def meaning(table: str, column: str) -> str:
    """Empty for a column of the user's own."""
    return MEANINGS.get(table, {}).get(re.sub(r"(?<=^reason)_\d+$|(?<=^code)_\d+$", "", column), "")
