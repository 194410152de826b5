"""Progress and results on the terminal. Users' text is never read as markup."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from risk_pipeline.progress import log

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
MOST_LINES = 5
PLACES = {
    "report.html": "report",
    "metrics.json": "metrics",
    "scores": "scores",
    "features": "features",
    "card": "card",
    "rankings": "rankings",
    "monitoring.html": "monitoring",
    "queue.csv": "review queue",
    "documents": "documents",
    "studies": "studies",
    "submission.csv": "submission",
}


class _Progress(logging.Handler):
    def __init__(self, status: Any) -> None:
        super().__init__()
        self.status, self.step = status, ""
        self.warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if step := getattr(record, "started", None):
            self.step = step
            self.status.update(Text(step))
        elif step := getattr(record, "finished", None):
            self._finished(step, vars(record)["seconds"], vars(record)["result"])
        elif record.levelno >= logging.WARNING:
            self._warn(record.getMessage())
        elif console.is_terminal:
            self.status.update(Text(f"{self.step}: {record.getMessage()}"))
        else:
            console.print(f"    {record.getMessage()}")

    def _finished(self, step: str, seconds: float, result: Any) -> None:
        console.print(Text.assemble(f"  {step:<28}", (f"{seconds:6.1f} s  ", "dim"), result.summary))
        warnings = [block.text for block in result.blocks if getattr(block, "warning", False)]
        for problem in result.problems.values():
            lines = problem.splitlines()
            warnings += lines[:MOST_LINES] + [f"… and {len(lines) - MOST_LINES} more"] * (len(lines) > MOST_LINES)
        for warning in warnings:
            self._warn(warning)

    def _warn(self, text: str) -> None:
        if text not in self.warned:
            self.warned.add(text)
            console.print(f"    ! {text}", style="yellow")


@contextmanager
def progress(title: str) -> Iterator[None]:
    console.print(title, style="bold")
    with console.status("starting") as status:
        log.addHandler(handler := _Progress(status))
        try:
            yield
        finally:
            log.removeHandler(handler)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*(Column(Text(name)) for name in header), box=None, padding=(0, 0, 0, 2), header_style="bold")
    for row in rows:
        table.add_row(
            *(Text("" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell)) for cell in row)
        )
    console.print(table, soft_wrap=False) if console.is_terminal else Console(width=250).print(table)


def print_results(store: Path, metrics: dict[str, Any]) -> None:
    mark = " (look-ahead)" if metrics["look_ahead"] else ""
    console.print(
        f"\n  Version {metrics['model_version']} scores. "
        f"On {metrics['rows']:,} test rows, {metrics['bad']:,} of them bad{mark}:"
    )
    keys = ("auc", "average_precision", "ks")
    print_table(
        ["model", "AUC", "average precision", "KS"],
        ([name, *(f"{each[key]:.3f}" for key in keys)] for name, each in metrics["models"].items()),
    )
    console.print()
    for name, words in PLACES.items():
        if (store / name).is_file() or any((store / name).glob("*")):
            console.print(f"  {words:<14}{os.path.relpath(store / name)}")
    console.print()
