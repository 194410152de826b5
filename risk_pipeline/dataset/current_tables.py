"""Joined tables, reports and lists as they are now, which may be newer than the last night's copy."""

import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from risk_pipeline.dataset.snapshot import Snapshot, Views
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.progress import log

Value = TypeVar("Value")
REMOTE_SECONDS = 10  # between looks at a database or a bucket


class Current(Generic[Value]):
    """What `read` makes of a table, made again when the table has changed.

    A table that turns faulty, as one does while it is being written, counts as it last was.
    """

    def __init__(
        self, view: Snapshot, table: Input, read: Callable[[], Value], otherwise: Callable[[], Value] | None = None
    ) -> None:
        """`otherwise` serves if the table is faulty from the start. Without it, that is an error."""
        self._view, self._table, self._read = view, table, read
        is_remote = any(source.url or "://" in str(source.path) for source in table.sources)
        self._pause, self._due = REMOTE_SECONDS * is_remote, 0.0
        self._listing: object = None
        self.problem = ""
        try:
            self._look()
        except (UserError, OSError) as error:
            if not otherwise:
                raise
            self._value = otherwise()
            self._warn(error)
        watched(view.views).append(self)

    def __call__(self) -> Value:
        if not is_followed(self._view.views):
            self.look()
        return self._value

    def look(self) -> None:
        if time.monotonic() >= self._due:
            try:
                self._look()
            except (UserError, OSError) as error:
                self._warn(error)

    def _look(self) -> None:
        self._due, known, self._listing = time.monotonic() + self._pause, self._listing, None
        self._listing = [(piece.name, piece.fingerprint) for piece in self._table.pieces(self._view.project)]
        if self._listing != known:
            self._value, self.problem = self._read(), ""

    def _warn(self, error: Exception) -> None:
        problem = f"The table {self._table.name} is taken as it was last read."
        if problem != self.problem:
            log.warning("%s %s", problem, error, extra={"without_rows": problem})
        self.problem = problem


def watched(views: Views) -> list[Current[Any]]:
    return views.remember("current tables", list)


def follow(views: Views) -> None:
    """From now on a thread of the caller's looks at the `watched` tables, so that no request has to."""
    views.remember("followed", bool)


def is_followed(views: Views) -> bool:
    return "followed" in views.remember
