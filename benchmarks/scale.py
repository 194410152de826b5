"""How time and memory grow.

python benchmarks/scale.py handbook [COPIES]    copies of the handbook with distinct ids; 1 and 10 by default
python benchmarks/scale.py competition          the competition's template on 1.1M generated rows, with 20 trees
python benchmarks/scale.py [RECIPE...]          ten times the rows, columns, months and entities of a generated table,
                                                and one key that owns half of all rows
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from harness import CHECKOUT, OUTSIDE, SHARED, Cost, command, measured

RECIPES = ["fraud", "scorecard", "supply_chain", "staged_logistic", "balanced_vote", "iterative"]
BASE = {"rows": 5000, "columns": 8, "months": 4, "entities": 2, "busiest": 0.0}
GROWN = {"rows": 50_000, "columns": 80, "months": 40, "entities": 20, "busiest": 0.5}
ROLES = ["owner", "commodity", "declarant", "operator", "overseas"]
WRITE_KAGGLES_FILES = """
import pyarrow, pyarrow.csv
from risk_pipeline.samples.payments_wide import generate
for name, rows in zip(("transaction", "identity"), generate(1_100_000).values()):
    for part, half in (("train", rows[: len(rows) // 2]), ("test", rows[len(rows) // 2 :])):
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(half, preserve_index=False), f"{part}_{name}.csv")
"""


def handbook(folder: Path, copies: int) -> Cost:
    raw = folder / "data/raw/handbook"
    raw.mkdir(parents=True)
    shutil.copy(SHARED / "workflows/handbook.yaml", folder / "workflows")
    for path in sorted((OUTSIDE / "handbook").glob("*.parquet")):
        rows = pd.read_parquet(path)
        for copy in range(copies):
            moved = {key: rows[key] + copy * 10**7 for key in ("TRANSACTION_ID", "CUSTOMER_ID", "TERMINAL_ID")}
            rows.assign(**moved).to_parquet(raw / f"{path.stem}_{copy}.parquet")
    return command(folder, "run")


def competition(folder: Path) -> Cost:
    (raw := folder / "data/raw/ieee_cis").mkdir(parents=True)
    measured(raw, [sys.executable, "-c", WRITE_KAGGLES_FILES])  # apart, or its memory would count as the run's
    workflow = yaml.safe_load((CHECKOUT / "workflows/templates/ieee_cis_competition.yaml").read_text())
    for model in workflow["models"].values():
        model["trees"] = 20
    (folder / "workflows/competition.yaml").write_text(yaml.safe_dump(workflow, sort_keys=False))
    return command(folder, "run")


def generated(folder: Path, recipe: str, rows: int, columns: int, months: int, entities: int, busiest: float) -> Cost:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, columns)).round(3)).add_prefix("x")
    names = [*ROLES, *(f"other{number}" for number in range(entities))][:entities]
    for name in names:
        table[name] = np.where(random.random(rows) < busiest, 1, random.integers(rows // 20, size=rows))
    risk = table["x0"] + table["x1"].abs() + (table[names[0]] % 10 == 0) - 3
    table["bad"] = (random.logistic(size=rows) < risk).astype(int)
    table["at"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.uniform(0, 30 * months, rows), "D").round("s")
    table.assign(id=range(rows), amount=random.lognormal(3, 1, rows)).to_parquet(folder / "table.parquet")
    workflow = {
        "recipe": recipe,
        "table": "table.parquet",
        "id": "id",
        "time": "at",
        "months": f"2020-01..{table['at'].max():%Y-%m}",
        "label": {"column": "bad", "known_after": "3d"},
        "amount": "amount",
        "ignore": names,
        "entities": {name: [name] for name in names},
    }
    (folder / "workflows/grown.yaml").write_text(yaml.safe_dump(workflow, sort_keys=False))
    return command(folder, "run", OMP_NUM_THREADS="1")  # threads that spin while they wait would count as work


def in_new_project(work, *arguments, **options) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "workflows").mkdir()
        return work(Path(scratch), *arguments, **options)


def main(names: list[str]) -> None:
    if names == ["competition"]:
        cost = in_new_project(competition)
        print(f"{cost.output}{cost.seconds:.0f} s, {cost.gibibytes:.2f} GiB")
        return
    if names[:1] == ["handbook"]:
        for copies in map(int, names[1:] or (1, 10)):
            cost = in_new_project(handbook, copies)
            print(f"{cost.output}{copies} copies: {cost.seconds:.1f} s, {cost.gibibytes:.2f} GiB", flush=True)
        return
    print(f"| CPU seconds (GiB) | base | {' | '.join(GROWN)} |\n|---|{'--:|' * (1 + len(GROWN))}")
    for recipe in names or RECIPES:
        shapes = [BASE, *(BASE | {key: value} for key, value in GROWN.items())]
        costs = (in_new_project(generated, recipe, **shape) for shape in shapes)
        print(f"| {recipe} | {' | '.join(f'{c.cpu_seconds:.0f} ({c.gibibytes:.1f})' for c in costs)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
