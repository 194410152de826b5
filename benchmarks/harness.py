"""Running the command as a user does: timed, measured, or killed."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[1]
SHARED = CHECKOUT.parent / "shared"
OUTSIDE = SHARED / "data"
COMMAND = [sys.executable, "-m", "risk_pipeline"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # on all cores; a busy machine distorts it less
    gibibytes: float  # peak resident memory
    output: str


def measured(folder: Path, arguments: list[str], **environment: str) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(arguments, cwd=folder, stdout=output, stderr=output, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments[-4:])} failed:\n{text}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, text)


def command(project: Path, *arguments: str, **environment: str) -> Cost:
    return measured(project, [*COMMAND, *arguments], **environment)


def killed(project: Path, after: float, *arguments: str) -> bool:
    """Whether the command was still running after so many seconds, and so was killed."""
    try:
        done = subprocess.run([*COMMAND, *arguments], cwd=project, timeout=after, capture_output=True, text=True)
    except subprocess.TimeoutExpired:
        return True
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    return False
