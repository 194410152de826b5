"""The work behind `POST /api/score`: one thread scores rows in turn, and another takes up each night beside it."""

import gc
import queue
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

from risk_pipeline.dataset.current_tables import watched
from risk_pipeline.dataset.latest import Latest
from risk_pipeline.dataset.past import reach_start
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.live.issuing import Issuer
from risk_pipeline.progress import log
from risk_pipeline.scoring.answer_frames import Answer
from risk_pipeline.scoring.new_rows import FEW, NewRows, Row
from risk_pipeline.scoring.route import Route
from risk_pipeline.store.journal import Unavailable

MOST_WAITING, LONGEST_WAIT = 500, 1.0  # requests, and seconds
SECONDS_BETWEEN_LOOKS = 0.2
PATIENCE = 120  # seconds for a night to write its months, after which they are worked out here


class Overloaded(Unavailable):
    def __init__(self) -> None:
        super().__init__("Too many rows are waiting. This one was neither scored nor kept, so send it again.")


class _Job(NamedTuple):
    row: Row
    answer: Future[Answer]
    since: float


class Service:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._starting = workspace, threading.Lock()
        self._latest: Latest[Issuer] | None = None
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._busy_since: float | None = None  # when the oldest request came that is being worked on
        self._stopped = threading.Event()
        self.followed: list[Latest[Any]] = []  # what else is to be kept up to date, such as a recipe's pages
        self.failure: Exception | None = None  # why no row can be scored now
        self.repeats = 0

    def start(self) -> None:
        """Read all that a row needs, so that the first is answered as fast as the rest."""
        with self._starting:
            if not self._latest:
                self._latest = Latest(self._workspace.project, self._workspace.name, self._opened)
                for latest in (self._latest, *self.followed):
                    latest.is_followed = True
                threading.Thread(target=self._follow, name="following", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._jobs.put(None)

    def _opened(self, workspace: Workspace) -> Issuer:
        route = Route(workspace, is_followed=True)
        until = time.monotonic() + PATIENCE * bool(self._latest)
        while time.monotonic() < until and not _is_written(route.snapshot) and not self._stopped.wait(0.1):
            continue
        return Issuer(route)

    @property
    def latest(self) -> Latest[Issuer]:
        """It raises `Unavailable` if the workflow cannot be opened."""
        if not self._latest:
            with _as_unavailable():
                self.start()
        assert self._latest
        return self._latest

    @property
    def issuer(self) -> Issuer:
        with _as_unavailable():
            return self.latest()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize()

    @property
    def problems(self) -> list[str]:
        """What has not been taken up, though rows are still answered."""
        tables = [each.problem for each in watched(self.issuer.route.snapshot.views)]
        return [str(each) for each in (self.latest.problem, *tables) if each]

    def submit(self, row: Row) -> Future[Answer]:
        """A row that would have to wait long is refused at once."""
        now, since = time.monotonic(), self._busy_since
        if self.waiting >= MOST_WAITING or (since and self.waiting and now - since > LONGEST_WAIT):
            raise Overloaded
        self._jobs.put(job := _Job(row, Future(), now))
        return job.answer

    def work(self) -> None:
        """Rows that have queued up and are alike are scored together, which costs little more than one does."""
        while job := self._jobs.get():
            jobs, self._busy_since = [job], job.since
            while len(jobs) < FEW and self.waiting and (job := self._jobs.get()):
                jobs.append(job)
            wanted = (each for each in jobs if each.answer.set_running_or_notify_cancel())
            for _, alike in groupby(wanted, _kind):
                self._answer(list(alike))
            self._busy_since = None
            if not job:
                return

    def _answer(self, jobs: list[_Job]) -> None:
        def record(issuer: Issuer) -> list[Answer]:
            before, answers = issuer.repeats, issuer.record(NewRows([job.row for job in jobs]))
            self.repeats += issuer.repeats - before
            return answers

        try:
            _ = self.issuer
            answers = self.latest.use(record)
        except Exception as error:  # noqa: BLE001  It goes to the request that waits for it.
            if len(jobs) > 1 and not isinstance(error, Unavailable):  # one bad row must not fail the others
                for job in jobs:
                    self._answer([job])
                return
            for job in jobs:
                job.answer.set_exception(error)
        else:
            for job, answer in zip(jobs, answers, strict=True):
                job.answer.set_result(answer)

    def _follow(self) -> None:
        while not self._stopped.wait(SECONDS_BETWEEN_LOOKS):
            try:
                with _giving_way():
                    self._look()
                self.failure = None
            except Exception as error:  # noqa: BLE001  Whatever it was, the next look may find it mended.
                if str(error) != str(self.failure):
                    log.warning("%s", error, exc_info=not isinstance(error, UserError | OSError))
                self.failure = error

    def _look(self) -> None:
        for latest in (self.latest, *self.followed):
            if latest.refresh(settling=SECONDS_BETWEEN_LOOKS):
                self._stopped.wait(SECONDS_BETWEEN_LOOKS)  # by then no request holds the night before
                gc.collect()
        route = self.issuer.route
        for table in watched(route.snapshot.views):
            table.look()
        route.catch_up()


def _kind(job: _Job) -> object:
    """Rows with other fields, or with child rows, are scored apart, so that none depends on its company."""
    return job.answer if any(isinstance(value, list | dict) for value in job.row.values()) else job.row.keys()


def _is_written(snapshot: Snapshot) -> bool:
    """Whether the stored rows that history reads are those of the snapshot's inputs."""
    if not snapshot.layout.has_history:
        return True
    first = snapshot.clock.month_of(reach_start(snapshot, snapshot.newest))
    months = [month for month in snapshot.history_months if month >= first and snapshot.manifest.main.rows(month)]
    return all(ROWS.is_fresh(snapshot, month) for month in months)


@contextmanager
def _as_unavailable() -> Iterator[None]:
    """A fault of the store or the workflow is not the request's."""
    try:
        yield
    except (UserError, OSError) as error:
        raise Unavailable(str(error)) from None


@contextmanager
def _giving_way() -> Iterator[None]:
    """A row lets go of the interpreter some dozens of times, and by default would wait 5 ms to get it back."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(2e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
