"""Response times of the officer's page, with 100k and 1M generated declarations stored.

    python benchmarks/page.py [FOLDER]    # a folder keeps the two projects for the next run

The declarations are squeezed into two months, so that every window sees all of them. The assessment names
the largest operator and commodity, and the largest firms of each other role.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from fastapi.testclient import TestClient

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.node import Request
from risk_pipeline.pipeline.run import running as locked
from risk_pipeline.samples.declarations import generate
from risk_pipeline.server.access import Access
from risk_pipeline.server.app import create_app
from risk_pipeline.workflow.load import load

SIZES, REPEATS = (100_000, 1_000_000), 15
EXAMPLE = Path(__file__).parents[1] / "workflows" / "supply_chain.yaml"
NOT_FOR_THE_PAGE = ("monitoring", "monitoring_page", "review_queue")


def build(project: Path, rows: int) -> Workspace:
    file = project / "workflows" / "trade.yaml"
    if not file.exists():
        file.parent.mkdir(parents=True)
        tables, last = generate(rows), pd.Timestamp("2024-12-31")
        dates = tables["declarations"]["Date"]
        tables["declarations"]["Date"] = last - ((last - dates) / 6.1).dt.floor("D")
        for name, table in tables.items():
            table.to_parquet(project / f"{name}.parquet")
        settings = yaml.safe_load(EXAMPLE.read_text())
        for source in settings["supply_chain"].values():
            if "table" in source:
                source["table"] = f"{source['table']['part']}.parquet"
        settings |= {"table": "declarations.parquet", "months": "2024-11..2024-12"}
        settings |= {"split": {"max_rows": 20_000}, "models": {"challenger": False}}
        file.write_text(yaml.safe_dump(settings, sort_keys=False))
    with locked(workspace := Workspace.at(project, "trade", load(file))) as run:
        for node in graph(workspace.workflow):
            if node.runs != "on request" and node.name not in NOT_FOR_THE_PAGE:
                started = time.perf_counter()
                node.make(Request(run, workspace.months))
                print(f"{node.name} {time.perf_counter() - started:.1f} s", end=", ", file=sys.stderr)
    print(file=sys.stderr)
    return workspace


def requests(project: Path, running: ExitStack) -> dict[str, Callable[[], Any]]:
    app = create_app(build(project, int(project.name)), Access())
    client = running.enter_context(TestClient(app, base_url="http://localhost"))  # keeps its threads, as a server does
    rows = pd.read_parquet(project / "declarations.parquet")

    def largest(column: str, count: int = 1, skip: int = 0) -> str:
        return "\n".join(rows[column].value_counts().index[skip : skip + count])

    def asked(operator: str) -> dict[str, Any]:
        firms = {"owners": largest("Importer ID", 5), "declarants": largest("Declarant ID", 5)}
        firms |= {"overseas": largest("Seller ID", 4), "operator": operator}
        return firms | {"commodity": largest("HS6 Code"), "details": details}

    details = {"Item Price": 5200, "Net Mass": 1800, "Country of Origin": "JP"}
    heavy, usual = asked(largest("Courier ID")), asked(largest("Courier ID", skip=9))
    form = {key.removesuffix("s") if key != "overseas" else key: value for key, value in heavy.items()}
    form = {key: value for key, value in form.items() if key != "detail"} | {f"d.{k}": v for k, v in details.items()}
    assert len(client.post("/api/assess", json=heavy).json()["chains"]) == 100
    share = rows["Courier ID"].value_counts(normalize=True)
    print(f"operators' shares of rows: largest {share.iloc[0]:.0%}, tenth {share.iloc[9]:.0%}", file=sys.stderr)

    def get(path: str, **query: Any) -> Callable[[], Any]:
        return lambda: client.get(path, params=query)

    return {
        "100 chains, API, tenth operator": lambda: client.post("/api/assess", json=usual),
        "100 chains, API, largest operator": lambda: client.post("/api/assess", json=heavy),
        "100 chains, page, largest operator": get("/assess", **form),
        "today": get("/"),
        "declarations": get("/declarations"),
        "declarations, page 3000": get("/declarations", page=3000),
        "declarations, three filters": get("/declarations", level="high", days=30, listed=1),
        "declarations, search for a name": get("/declarations", q="marcor"),
        "declarations of the largest operator": get("/declarations", role="operator", firm=heavy["operator"]),
        "chains, one filter": get("/chains", days=7),
        "firms, search for a name": get("/firms", q="marcor"),
        "inspection plan": get("/plan"),
        "page of a declaration": get("/declaration", id=rows["Declaration ID"].iloc[-1]),
        "page of the largest owner": get("/firm", role="owner", id=largest("Importer ID")),
        "page of the largest operator": get("/firm", role="operator", id=heavy["operator"]),
    }


def milliseconds(request: Callable[[], Any]) -> tuple[float, float]:
    """On the clock, and of all threads' processor time, which other programs disturb less."""
    started, spent = time.perf_counter(), time.process_time()
    request().raise_for_status()
    return 1000 * (time.perf_counter() - started), 1000 * (time.process_time() - spent)


def main(folder: Path, running: ExitStack) -> None:
    small, large = (requests(folder / str(rows), running) for rows in SIZES)
    print(f"{'median, ms':<40}{SIZES[0]:>10,}{SIZES[1]:>11,}{'ratio':>7}{'CPU: 100k':>12}{'1M':>6}")
    for name in small:
        pairs = [(*milliseconds(small[name]), *milliseconds(large[name])) for _ in range(REPEATS)]
        few, few_cpu, many, many_cpu = map(statistics.median, zip(*pairs, strict=True))
        print(f"{name:<40}{few:>10.0f}{many:>11.0f}{many / few:>7.1f}{few_cpu:>12.0f}{many_cpu:>6.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve(), running)
