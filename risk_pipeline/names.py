"""Matching names as people type them."""

import difflib
import functools
import re
from collections.abc import Iterable

# Columns that the pipeline adds to stored rows.
TIME = "_time"  # the row's instant, in UTC
LABEL = "_label"  # 1 bad, 0 good, NaN no label
KNOWN_AT = "_known_at"  # the instant from which the label may be seen
EARLIER = "_earlier"  # the verdicts before the last, as text; null for most rows
GRADE = "_grade"  # position in `label.grades`
EXCLUDED = "_excluded"  # scored, but never trained or judged on
ADDED = (TIME, LABEL, KNOWN_AT, EARLIER, GRADE, EXCLUDED)


@functools.lru_cache(maxsize=1 << 14)
def fold(name: str) -> str:
    """The form under which names that differ only in case, spaces, `-` or `_` are one column."""
    return name if name in ADDED else re.sub(r"[\s_-]+", "", name).casefold()


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest right name, or lists the first few."""
    by_fold = {fold(each): each for each in known if each not in ADDED}
    if nearest := difflib.get_close_matches(fold(name), by_fold, n=1):
        return f"Did you mean '{by_fold[nearest[0]]}'?"
    choices = list(by_fold.values())
    return f"Choose from: {', '.join(choices[:20])}{', …' if len(choices) > 20 else ''}."
