"""A command's side of its recorder. It imports nothing heavy, so that the recorder can start first."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from risk_pipeline.assets.outline import Launch, Outcome

START = "import sys; sys.path[:] = sys.argv[1:]; from risk_pipeline.assets.recorder import main; main()"


class Recorder:
    def __init__(self) -> None:
        # In a session of its own it outlives Ctrl-C and a closed terminal, and ends when its input does.
        self.process = subprocess.Popen(
            [sys.executable, "-c", START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.is_recording = False

    def send(self, message: Launch | Outcome | str) -> None:
        assert self.process.stdin
        self.is_recording = True
        with suppress(BrokenPipeError):  # `finish` says so
            self.process.stdin.write(pickle.dumps(message))
            self.process.stdin.flush()

    def finish(self, why_steps_are_left: str) -> str:
        """Wait until the run is in the history. Returns what kept it out, if anything did."""
        assert self.process.stdout
        self.send(why_steps_are_left)
        answer = self.process.stdout.readline().decode()
        self.is_recording = False
        return answer.strip() if answer else "the process that records it has died"


@contextmanager
def recorder(started: Recorder | None = None) -> Iterator[Recorder]:
    """A new one, unless one has been started."""
    own = started or Recorder()
    try:
        yield own
    finally:
        if not started:
            if not own.is_recording:
                own.process.kill()
            own.process.communicate()
