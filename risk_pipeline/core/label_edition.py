"""What one edition of the inputs holds in labels, beyond the label's own column."""

from pydantic import BaseModel


class LabelEdition(BaseModel):
    compared: str = ""  # a signature of all that the rest was worked out from
    recorded: int = 0  # the number of the last recorded label that belongs to it
    months: dict[str, str] = {}  # a digest of what each month's rows are told, so that other months stay fresh
    fates: dict[str, dict[str, int]] = {}  # for each table, what became of its rows
    as_of: str | None = None  # the instant up to which performance is known
