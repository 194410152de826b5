"""Scoring the handbook's payments as they happen. The last days are kept from the store, and sent one at a time.

    python benchmarks/live.py record --feast PYTHON   `Scorer.record` with one and ten copies stored, beside Feast
    python benchmarks/live.py load [--minutes 10]     200 requests a second over HTTP
    python benchmarks/live.py replay [--journal URL]  the last week with kills and a night, against one backfill

PYTHON is that of an environment with feast and xgboost. With URL, an empty PostgreSQL database, two servers take turns.
`--keep FOLDER` saves the projects, so that the next call need not run them again.
"""

import argparse
import http.client
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from harness import COMMAND, OUTSIDE, SHARED, command

END = pd.Timestamp("2018-10-01")
SENT = ["TRANSACTION_ID", "TX_DATETIME", "CUSTOMER_ID", "TERMINAL_ID", "TX_AMOUNT"]
ROUNDS, ROWS_IN_A_ROUND = 10, 200
RATE, CONNECTIONS = 200, 32
KILLS = 4  # of which the first two come before the night


def deliver(project: Path, until: pd.Timestamp, copies: int = 1, month: str = "*") -> None:
    """Write the rows before `until`. Each copy has ids, customers and terminals of its own."""
    for path in sorted((OUTSIDE / "handbook").glob(f"*_{month}.parquet")):
        rows = pd.read_parquet(path, filters=[("TX_DATETIME", "<", until)])
        for copy in range(copies):
            moved = {key: rows[key] + copy * 10**7 for key in ("TRANSACTION_ID", "CUSTOMER_ID", "TERMINAL_ID")}
            rows.assign(**moved).to_parquet(project / f"data/raw/handbook/{path.stem}_{copy}.parquet")


def stored(folder: Path, days: int, copies: int = 1) -> Path:
    """A project that has been run on all but the last days, and has recorded nothing."""
    project = folder / f"{copies}_without_{days}_days"
    if not (project / "data/store/handbook/scores").exists():
        for part in ("workflows", "data/raw/handbook"):
            (project / part).mkdir(parents=True, exist_ok=True)
        shutil.copy(SHARED / "workflows/handbook.yaml", project / "workflows")
        deliver(project, END - pd.Timedelta(days=days), copies)
        if copies == 1:
            command(project, "run")
        else:  # the same model, so that only the size of the store differs
            shutil.copytree(stored(folder, days) / "data/store/handbook/models", project / "data/store/handbook/models")
    shutil.rmtree(project / "data/store/handbook/recorded", ignore_errors=True)
    command(project, "rescore", "handbook")
    return project


def last_rows(days: int) -> list[dict]:
    since = [("TX_DATETIME", ">=", END - pd.Timedelta(days=days))]
    rows = pd.read_parquet(OUTSIDE / "handbook/transactions_2018-09.parquet", columns=SENT, filters=since)
    rows = rows.sort_values("TX_DATETIME", kind="stable")
    return rows.assign(TX_DATETIME=rows["TX_DATETIME"].dt.strftime("%Y-%m-%dT%H:%M:%S")).to_dict("records")


def record_as_asked(project: Path) -> None:
    """Like `feast_peer.py`: it times the rows of each line of its input. At the end it prints its peak memory."""
    from risk_pipeline import Scorer

    scorer = Scorer("handbook", project)
    for line in sys.stdin:
        times = []
        for row in json.loads(line):
            clock, processor = time.perf_counter(), time.process_time()
            scorer.record(row)
            times.append([time.perf_counter() - clock, time.process_time() - processor])
        print(json.dumps(times), flush=True)
    print(int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**20)


def record(folder: Path, feast: str | None, copies: list[int]) -> None:
    """Each contender has a process. They take turns on the same payments, so that all meet the same machine."""
    lines = {
        f"`Scorer.record`, {n} × the handbook": [sys.executable, __file__, "timed", stored(folder, 14, n)]
        for n in copies
    }
    lines |= {"Feast": [feast, Path(__file__).with_name("feast_peer.py")]} if feast else {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = {name: subprocess.Popen(line, **pipes) for name, line in lines.items()}
    rows, times = last_rows(14), {name: [] for name in lines}
    for start in range(0, (ROUNDS + 1) * ROWS_IN_A_ROUND, ROWS_IN_A_ROUND):
        some = rows[start : start + ROWS_IN_A_ROUND]
        for name, process in processes.items():
            sent = [[row["CUSTOMER_ID"], row["TERMINAL_ID"]] for row in some] if name == "Feast" else some
            print(json.dumps(sent), file=process.stdin, flush=True)
            times[name] += json.loads(process.stdout.readline())
    print("| | Median, ms | 99%, ms | Median on the processor, ms | First call, s | Peak, GiB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, process in processes.items():
        clock, processor = np.array(times[name][ROWS_IN_A_ROUND:]).T * 1000  # the first round warms up
        peak = f"{float(text):.2f}" if (text := process.communicate()[0]) else ""
        figures = np.median(clock), np.quantile(clock, 0.99), np.median(processor), times[name][0][0]
        print(f"| {name} | {' | '.join(f'{each:.2f}' for each in figures)} | {peak} |")


class Server:
    """`risk-pipeline serve`, which can be killed and started again on the same port."""

    def __init__(self, project: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._project, self._port = project, free.getsockname()[1]
        self._own = threading.local()
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen([*COMMAND, "serve", "--port", str(self._port)], cwd=self._project)
        while self.process.poll() is None:
            with suppress(OSError):
                if self.ask("/health")[0] == 200:
                    return
            time.sleep(0.1)
        raise RuntimeError("the server did not start")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def ask(self, path: str, row: dict | None = None) -> tuple[int, dict]:
        """Each thread keeps a connection."""
        connection = vars(self._own).pop("connection", None) or http.client.HTTPConnection("127.0.0.1", self._port)
        body = json.dumps(row).encode() if row else None
        connection.request("POST" if row else "GET", path, body, {"Content-Type": "application/json"})
        answer = connection.getresponse()
        found, self._own.connection = (answer.status, json.loads(answer.read())), connection
        return found


def load(folder: Path, minutes: float) -> None:
    """Requests come at random moments, whether or not earlier ones have been answered, and are timed from then."""
    rows, project = last_rows(14)[: int(minutes * 60 * RATE)], stored(folder, 14)
    seconds, statuses, memory, numbers = np.empty(len(rows)), [0] * len(rows), [], count()
    with ExitStack() as stack:
        stack.callback((server := Server(project)).kill)
        watched = psutil.Process(server.process.pid)
        began, busy = time.perf_counter() + 1, sum(watched.cpu_times()[:2])
        due = began + np.sort(np.random.default_rng(0).uniform(0, minutes * 60, len(rows)))

        def send() -> None:
            while (at := next(numbers)) < len(rows):
                time.sleep(max(due[at] - time.perf_counter(), 0))
                with suppress(OSError, http.client.HTTPException):
                    statuses[at] = server.ask("/api/score", rows[at])[0]
                seconds[at] = time.perf_counter() - due[at]
                if (at + 1) % (len(rows) // 10) == 0:
                    memory.append(((used := watched.memory_info()).rss - used.shared) / 2**20)

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            for each in [pool.submit(send) for _ in range(CONNECTIONS)]:
                each.result()
        busy = (sum(watched.cpu_times()[:2]) - busy) / (time.perf_counter() - began)
    shares = {"median": 0.5, "99%": 0.99, "99.9%": 0.999, "slowest": 1}
    print(f"{len(rows):,} requests, by status: {dict(Counter(statuses))}. The server used {busy:.0%} of a core.")
    print(", ".join(f"{name} {np.quantile(seconds, share) * 1000:.1f} ms" for name, share in shares.items()))
    tenths = [f"{np.quantile(each, 0.99) * 1000:.1f}" for each in np.array_split(seconds, 10)]
    print(f"99% of each tenth, which shows when something else had the machine: {', '.join(tenths)} ms")
    print(f"MiB, without mapped files, after each tenth: {', '.join(f'{each:.1f}' for each in memory)}")


def answered(project: Path, servers: list[Server], rows: list[dict]) -> Iterator[dict]:
    """Kills land while rows are under way. A row without an answer is sent again, as a checkout would."""
    kills = {len(rows) * (2 * number + 1) // (2 * KILLS) + number for number in range(KILLS)}
    random, killed, night = np.random.default_rng(0), set(), None
    for at, row in enumerate(rows):
        server = servers[at % len(servers)]
        if at in kills:
            killed.add(server)
            threading.Timer(random.uniform(0, 0.005), server.process.kill).start()
        if at == len(rows) // 2:  # the warehouse is some hours behind, and rows go on coming while the night runs
            deliver(project, pd.Timestamp(row["TX_DATETIME"]) - pd.Timedelta(hours=3), month="2018-09")
            night = subprocess.Popen([*COMMAND, "rescore", "handbook"], cwd=project, stdout=subprocess.DEVNULL)
        try:
            status, answer = server.ask("/api/score", row)
        except (OSError, http.client.HTTPException):
            killed.remove(server)  # which fails if a server dropped a request by itself
            server.kill()
            server.start()
            status, answer = server.ask("/api/score", row)
        assert status == 200, answer
        yield answer
    assert night and night.wait() == 0 and not killed


def replay(folder: Path, journal: str | None) -> None:
    rows = last_rows(7)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        project = shutil.copytree(stored(folder, 7), scratch / "live")
        backfill = shutil.copytree(project, scratch / "backfill")
        deliver(backfill, END, month="2018-09")
        command(backfill, "rescore", "handbook")
        if journal:
            with (project / "workflows/handbook.yaml").open("a") as file:
                file.write(f"journal: {journal}\n")
        servers = []
        for _ in range(2 if journal else 1):
            servers.append(Server(project))
            stack.callback(servers[-1].kill)
        live = pd.DataFrame(answered(project, servers, rows)).set_index("TRANSACTION_ID")
        night = pd.read_parquet(backfill / "data/store/handbook/scores/2018-09.parquet").set_index("TRANSACTION_ID")
        night = night.loc[live.index].drop(columns="trained_on")
        # A night gives reasons for flagged rows only.
        live.loc[~night["flagged"] & night["reason_1"].isna(), live.columns.str.match("reason_|code_")] = None
        ours, theirs = (each[night.columns].astype(object).fillna("") for each in (live, night))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
        assert live["stored_until"].nunique() == 2, "the servers never took up the night"
        deliver(project, END, month="2018-09")
        said = command(project, "rescore", "handbook").output
        assert pd.read_parquet(project / "data/store/handbook/log")["live"].sum() == len(rows)
        findings = pd.read_parquet(project / "data/store/handbook/reconciliation")["finding"]
        assert findings.value_counts().to_dict() == {"the same as live": len(rows)}
    print(f"{said}{len(rows):,} rows, {len(servers)} server(s), {KILLS} kills, a night: all equal the backfill's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["record", "load", "replay"])
    parser.add_argument("--feast", metavar="PYTHON")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--journal", metavar="URL")
    parser.add_argument("--keep", metavar="FOLDER", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).resolve()
        if given.what == "record":
            record(folder, given.feast, given.copies)
        elif given.what == "load":
            load(folder, given.minutes)
        else:
            replay(folder, given.journal)


if __name__ == "__main__":
    record_as_asked(Path(sys.argv[2])) if sys.argv[1:2] == ["timed"] else main()
