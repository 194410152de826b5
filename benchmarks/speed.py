"""Times every recipe through each interface, beside a plain script.

python benchmarks/speed.py [NAME...]    workflows of ./workflows or ../shared/workflows; by default one of each recipe
                                        from both. The page is timed by benchmarks/page.py, which this runs last.
python benchmarks/speed.py --against CHECKOUT [--runs N] [NAME...]
                                        `run` alone, in turns with that of another checkout, such as an earlier release

The plain script of `handbook` is plain_handbook.py. For the others it is PLAIN below, which starts from rows that are
already joined and typed, fits one default XGBoost and scores every row: no history, selection, test or report.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from harness import CHECKOUT, OUTSIDE, SHARED, command, measured

SMALL = ["fraud", "scorecard", "supply_chain", "staged_logistic", "balanced_vote", "iterative"]
LARGE = ["handbook", "taiwan", "customs", "ulb", "lending_club", "bank"]
TEST_FIGURES = ["auc", "average_precision"]
PLAIN = """
import json, sys, pandas as pd, xgboost
store = sys.argv[1]
rows = pd.read_parquet(store + "/rows")
X = rows[[c for c in json.load(open(store + "/metrics.json"))["column_sets"]["usable"] if c in rows]]
X = X.astype({c: "category" for c in X.select_dtypes("str")})
known = rows["_label"].notna() | (rows["_label"].count() == 0)
model = xgboost.XGBClassifier(enable_categorical=True).fit(X[known], rows["_label"][known].fillna(0))
model.predict_proba(X), model.save_model("plain.ubj"), X.tail(1).to_parquet("plain.parquet")
"""
PLAIN_ONE_ROW = """
import pandas as pd, xgboost
xgboost.Booster(model_file="plain.ubj").inplace_predict(pd.read_parquet("plain.parquet"))
"""
JOB = """
import sys
from risk_pipeline.definitions import defs
job = defs.resolve_job_def(sys.argv[1] + "_train_and_score")
months = job.partitions_def.get_partition_keys() if job.partitions_def else []
ends = dict(zip(("start", "end"), months[:1] + months[-1:]))
job.execute_in_process(tags={f"dagster/asset_partition_range_{end}": month for end, month in ends.items()})
"""
PYTHON = """
import sys, timeit, pandas as pd
from risk_pipeline.api import Scorer
scorer, row = Scorer(sys.argv[1]), pd.read_parquet("one.parquet")
print(min(timeit.repeat(lambda: scorer.score(row), number=1, repeat=5)))
"""


@contextmanager
def project(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "workflows").mkdir()
        (folder / "data").mkdir()
        (folder / "data" / "raw").symlink_to(OUTSIDE)
        paths = (root / "workflows" / f"{name}.yaml" for root in (CHECKOUT, SHARED))
        shutil.copy(next(filter(Path.exists, paths)), folder / "workflows")
        yield folder


def plain_handbook() -> float:
    """Its seconds, without its imports."""
    script = [sys.executable, "benchmarks/plain_handbook.py", str(OUTSIDE / "handbook")]
    return float(measured(CHECKOUT, script).output.split()[-1])


def timings(name: str, folder: Path) -> dict[str, float]:
    def python(*arguments: str):
        return measured(folder, [sys.executable, *arguments])

    store = folder / "data" / "store" / name
    job = python("-c", JOB, name).seconds
    shutil.rmtree(store)
    run = command(folder, "run", name)
    plain = python("-c", PLAIN, str(store)).seconds
    if name == "handbook":
        plain = plain_handbook()
    piece = json.loads((store / "sources/manifest.json").read_text())["tables"]["table"]["pieces"][-1]
    month, copy = max(piece["copies"].items())
    row = pd.read_feather(store / "sources" / f"{copy['digest']}.arrow").tail(1)
    row.drop(columns=["_time", "row"], errors="ignore").to_parquet(folder / "one.parquet", index=False)
    quiet = command(folder, "rescore", name).seconds
    (store / "scores" / f"{month}.parquet").unlink()
    for stale in ("rows", "features"):
        (store / stale / f"{month}.parquet").unlink()
    return {
        "run": run.seconds,
        "GiB": run.gibibytes,
        "Dagster job": job,
        "plain script": plain,
        "rescore a month": command(folder, "rescore", name).seconds,
        "quiet night": quiet,
        "score a row": command(folder, "score", name, "one.parquet", "--out", "one.csv").seconds,
        "plain, a row": python("-c", PLAIN_ONE_ROW).seconds,
        "Python, a row": float(python("-c", PYTHON, name).output.split()[-1]),
    }


def first_run(name: str, checkout: Path) -> dict[str, float]:
    with project(name) as folder:
        cost = command(folder, "run", name, PYTHONPATH=str(checkout))
        metrics = json.loads((folder / "data" / "store" / name / "metrics.json").read_text())
    return {"seconds": cost.seconds, "processor": cost.cpu_seconds} | {key: metrics[key] for key in TEST_FIGURES}


def compare(name: str, other: Path, runs: int) -> None:
    """Medians of runs in turns, so that a change in the machine's speed falls on both."""
    rows = []
    for _ in range(runs):
        rows += [{"code": "this"} | first_run(name, CHECKOUT), {"code": "other"} | first_run(name, other)]
        if name == "handbook":
            rows.append({"code": "plain script", "seconds": plain_handbook()})
    table = pd.DataFrame(rows).groupby("code", sort=False).median()
    table["times as long"] = table["seconds"] / table.at["this", "seconds"]
    print(f"\n{name}\n{table.round(4).to_string()}", flush=True)


def every_interface(names: list[str]) -> None:
    for number, name in enumerate(names or SMALL + LARGE * OUTSIDE.exists()):
        with project(name) as folder:
            found = timings(name, folder)
        if not number:
            print(f"| seconds | {' | '.join(found)} |\n|---|{'--:|' * len(found)}")
        print(f"| {name} | {' | '.join(f'{value:.{1 + (value < 1)}f}' for value in found.values())} |", flush=True)
    if not names:
        print(measured(CHECKOUT, [sys.executable, "benchmarks/page.py"]).output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--runs", type=int, default=3)
    asked = parser.parse_args()
    if asked.against:
        for workflow in asked.names or LARGE:
            compare(workflow, asked.against.resolve(), asked.runs)
    else:
        every_interface(asked.names)
