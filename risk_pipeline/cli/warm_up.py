"""The first run after installing must compile its loops. A second process does so while the first imports Dagster."""

import subprocess
import sys
from datetime import timedelta
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def compile_ahead() -> None:
    """Numba leaves its builds on disk, where the run finds them. One that is not there yet is compiled as usual."""
    if not any(PACKAGE.glob("features/__pycache__/loops.*.nbi")):
        nowhere = subprocess.DEVNULL
        subprocess.Popen([sys.executable, "-m", __name__], stdout=nowhere, stderr=nowhere)


def _use_each_loop() -> None:
    import pandas as pd

    from risk_pipeline.features.history import compute
    from risk_pipeline.features.plans import Entity, Feature, Plan
    from risk_pipeline.models.shared.trees import load_walk
    from risk_pipeline.names import KNOWN_AT, LABEL, TIME

    days = pd.date_range("2020-01-01", periods=2)
    rows = pd.DataFrame({"key": 1, LABEL: 1.0, TIME: days, KNOWN_AT: days})
    uses = {"mean": "key", "max": "key", "bad_rate": None}
    compute(Plan([Feature(Entity.of("key"), name, timedelta(1), of) for name, of in uses.items()]), rows, compile=True)
    load_walk()


if __name__ == "__main__":
    _use_each_loop()
