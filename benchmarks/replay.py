"""Replays nights one at a time, with late rows, late labels and kills, and compares with one backfill.

python benchmarks/replay.py             # the handbook's last 60 days
python benchmarks/replay.py --short     # a few nights of generated payments
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import OUTSIDE, command, killed

from risk_pipeline.samples.terminals import generate

WORKFLOW = """
recipe: fraud
table: data/raw/*.parquet
id: TRANSACTION_ID
time: TX_DATETIME
months: 2018-04..2018-09
label: {column: TX_FRAUD, known_after: 7d}
amount: TX_AMOUNT
ignore: [CUSTOMER_ID, TERMINAL_ID, TX_TIME_SECONDS, TX_TIME_DAYS, TX_FRAUD_SCENARIO]
entities: {customer: [CUSTOMER_ID], terminal: [TERMINAL_ID]}
models: {no_history: false}
split: {train: 2018-06-01..2018-06-21, test: 2018-07-01..2018-07-14}
publish: true
"""


def new_project(folder: Path) -> Path:
    (folder / "data" / "raw").mkdir(parents=True)
    (folder / "workflows").mkdir()
    (folder / "workflows" / "pay.yaml").write_text(WORKFLOW)
    return folder


def deliver(project: Path, rows: pd.DataFrame) -> None:
    """A file a month, written again only where its rows have changed."""
    for month, part in rows.groupby(rows["TX_DATETIME"].dt.to_period("M")):
        path = project / "data" / "raw" / f"{month}.parquet"
        if not path.exists() or not pd.read_parquet(path).equals(part.reset_index(drop=True)):
            part.to_parquet(path, index=False)


def replay(
    rows: pd.DataFrame, nights: int, folder: Path, kill_share: float = 0.3
) -> tuple[pd.DataFrame, pd.DataFrame, int]:
    """The scores after the last night, those of one backfill, and the number of kills."""
    random = np.random.default_rng(0)
    rows = rows.astype({"TX_FRAUD": float})
    day = (rows["TX_DATETIME"] - rows["TX_DATETIME"].max().normalize()).dt.days + nights  # the first night is 1
    recent = day > -10

    def late(share: float) -> pd.Series:
        return (day + recent * (random.random(len(rows)) < share) * random.integers(1, 40, len(rows))).clip(
            upper=nights
        )

    arrives, labelled = late(0.01), late(0.05)
    nightly, kills = new_project(folder / "nightly"), 0
    for night in range(nights + 1):
        deliver(nightly, rows.assign(TX_FRAUD=rows["TX_FRAUD"].where(labelled <= night))[arrives <= night])
        if night == 0:
            command(nightly, "run", "pay")
        elif night < nights and random.random() < kill_share:  # a killed night is left for the next to catch up
            kills += killed(nightly, random.uniform(0.5, 6), "rescore", "pay")
        else:
            command(nightly, "rescore", "pay")
    backfill = new_project(folder / "backfill")
    deliver(backfill, rows)
    shutil.copytree(nightly / "data/store/pay/models", backfill / "data/store/pay/models")
    command(backfill, "rescore", "pay", "--months", "2018-04..2018-09")
    return (
        pd.read_parquet(nightly / "data/store/pay/scores"),
        pd.read_parquet(backfill / "data/store/pay/scores"),
        kills,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true")
    short = parser.parse_args().short
    rows, nights = (next(iter(generate(20_000).values())), 3) if short else (pd.read_parquet(OUTSIDE / "handbook"), 60)
    with tempfile.TemporaryDirectory() as folder:
        nightly, backfill, kills = replay(rows, nights, Path(folder), 0.7 if short else 0.3)
    pd.testing.assert_frame_equal(nightly, backfill, check_exact=True)
    assert len(nightly) == len(rows)
    print(f"{nights} nights, {kills} kills: all {len(nightly):,} scores equal those of one backfill")


if __name__ == "__main__":
    main()
