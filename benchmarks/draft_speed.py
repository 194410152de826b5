"""How long `init` takes on generated payments, as a narrow CSV file and as a wide pair of Parquet files.

python benchmarks/draft_speed.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

from harness import command

from risk_pipeline.samples import payments, terminals


def main(folder: Path, rows: int) -> None:
    terminals.generate(rows)["transactions"].to_csv(folder / "narrow.csv", index=False)
    wide = payments.generate(rows)
    for name, table in wide.items():
        table.to_parquet(folder / f"{name}.parquet")
    width = sum(table.shape[1] for table in wide.values())
    jobs = {
        "narrow CSV": ["narrow.csv"],
        f"{width} columns in two files": [f"{name}.parquet" for name in list(wide)[:2]],
    }
    del wide
    for title, files in jobs.items():
        cost = command(folder, "init", *files)
        print(f"{title}: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of processor time, {cost.gibibytes:.1f} GiB")
        text = (folder / "workflows" / f"{Path(files[0]).stem}.yaml").read_text()
        print(*(f"  {line}" for line in text.splitlines() if line.startswith(("entities", "history"))), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
