"""Delivers a public data set a day at a time. No night may stop, and the plan should cost a night little.

python benchmarks/daily.py customs|ieee_cis [EVERY]

Every EVERY-th night is also run by the command on two copies of the project, once with the plan switched off.
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml
from harness import OUTSIDE, SHARED, command, measured

import risk_pipeline as rp

WITHOUT_PLAN = """
from risk_pipeline.pipeline import run
run.plan = lambda *_: run.Plan()
from risk_pipeline.__main__ import main
main()
"""
WITH_PLAN = WITHOUT_PLAN.replace("run.plan = lambda *_: run.Plan()", "")
Tables = dict[str, tuple[pd.DataFrame, pd.Series]]  # by file name, the rows and the day of each


def customs() -> tuple[Tables, str, dict[str, str]]:
    rows = pd.concat(
        (pd.read_csv(path, dtype=str) for path in (OUTSIDE / "customs").glob("declarations_*.csv")), ignore_index=True
    )
    split = {"train": "2020-01-01..2020-12-31", "test": "2021-01-15..2021-03-25"}
    return {"customs/declarations_{}.csv": (rows, pd.to_datetime(rows["Date"]))}, "2021-03-31", split


def ieee_cis() -> tuple[Tables, str, dict[str, str]]:
    """May has no labels, and spells the identity table's columns in its own way."""
    tables = {}
    for part in ("train", "test"):
        rows, identity = (
            pd.read_parquet(OUTSIDE / f"ieee_cis/{part}_{name}.parquet") for name in ("transaction", "identity")
        )
        day = pd.Timestamp("2017-11-30") + pd.to_timedelta(rows["TransactionDT"] // 86400, "D")
        tables[f"ieee_cis/{part}_{{}}_transaction.parquet"] = rows, day
        tables[f"ieee_cis/{part}_{{}}_identity.parquet"] = (
            identity,
            identity["TransactionID"].map(day.set_axis(rows["TransactionID"])),
        )
    return tables, "2018-03-31", {"train": "2017-12-01..2017-12-31", "test": "2018-02-01..2018-02-25"}


def deliver(project: Path, tables: Tables, first: pd.Timestamp, last: pd.Timestamp) -> None:
    for name, (rows, day) in tables.items():
        if len(part := rows[day.between(first, last)]):
            path = project / "data/raw" / name.format(last.date())
            path.parent.mkdir(parents=True, exist_ok=True)
            part.to_csv(path, index=False) if path.suffix == ".csv" else part.to_parquet(path, index=False)


def night_on_a_copy(project: Path, name: str, program: str) -> float:
    copy = Path(shutil.copytree(project, project.with_name("copy")))
    cost = measured(copy, [sys.executable, "-c", program, "rescore", name])
    shutil.rmtree(copy)
    return cost.cpu_seconds


def main(name: str, every: str = "3") -> None:
    tables, start, split = {"customs": customs, "ieee_cis": ieee_cis}[name]()
    days = pd.concat(day for _, day in tables.values())
    later, costs = sorted(set(days[days > start])), []
    with tempfile.TemporaryDirectory() as folder:
        (project := Path(folder, "project")).joinpath("workflows").mkdir(parents=True)
        workflow = yaml.safe_load((SHARED / f"workflows/{name}.yaml").read_text()) | {"split": split}
        (project / f"workflows/{name}.yaml").write_text(yaml.safe_dump(workflow, sort_keys=False))
        deliver(project, tables, days.min(), pd.Timestamp(start))
        command(project, "run", name)
        for night, day in enumerate(later, 1):
            deliver(project, tables, day, day)
            if night % int(every) == 0:
                # Neither always goes first.
                turns = (WITHOUT_PLAN, WITH_PLAN) if len(costs) % 2 else (WITH_PLAN, WITHOUT_PLAN)
                seconds = {program: night_on_a_copy(project, name, program) for program in turns}
                costs.append((seconds[WITH_PLAN], seconds[WITHOUT_PLAN]))
                print(f"{day.date()}: {costs[-1][0]:.2f} s with the plan, {costs[-1][1]:.2f} s without", flush=True)
            rp.rescore(name, project)  # a night that stops raises an error
        scored = len(rp.Results(name, project).scores())
    extra = statistics.median(with_plan / without - 1 for with_plan, without in costs)
    print(f"{len(later)} nights, none stopped, {scored:,} rows scored. The plan adds {extra:.0%} of processor time.")


if __name__ == "__main__":
    main(*sys.argv[1:])
