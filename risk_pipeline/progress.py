"""Progress of long steps, sent to a logger that the command line shows."""

import logging
import time
from collections.abc import Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")
log = logging.getLogger("risk_pipeline")
log.setLevel(logging.DEBUG)
log.propagate = False
QUIET_SECONDS = 3


def tracked(items: Collection[Item], what: str) -> Iterator[Item]:
    """Yield the items, saying every few seconds how far the loop is."""
    last_said = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - last_said > QUIET_SECONDS:
            log.info("%s: %d of %d", what, done, len(items))
            last_said = time.monotonic()
        yield item
