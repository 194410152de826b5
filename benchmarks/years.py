"""Plays random years of ordinary events and faults, and checks the store against the truth after every night.

python benchmarks/years.py [YEARS [FIRST_SEED]]
"""

import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from risk_pipeline_tests.years import KINDS, Year


def main(years: int = 200, first: int = 0) -> None:
    tally, wrong = Counter[str](), 0
    for seed in range(first, first + years):
        kind = list(KINDS)[seed % len(KINDS)]
        with tempfile.TemporaryDirectory() as folder:
            try:
                tally += Year(Path(folder), kind, seed).play()
            except (AssertionError, ValueError, OSError, KeyError):
                wrong += 1
                print(f"{kind}, seed {seed}:", traceback.format_exc(limit=-2)[-900:], flush=True)
    print(f"{years} years, {wrong} with a wrong result or a needless stop:", dict(tally))
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
