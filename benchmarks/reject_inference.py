"""What each method of reject inference recovers, on generated applicants whose true outcomes are all known.

Each card is tested on every applicant of the test period, the declined too. In one world the old policy saw only what
the tables hold. In the other it also saw something that they lack.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from harness import CHECKOUT, command
from sklearn.metrics import roc_auc_score

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.samples.lending import generate
from risk_pipeline.training.fitting import Fitting
from risk_pipeline.training.split import split
from risk_pipeline.workflow.load import load
from risk_pipeline.workflow.sections.lending import Rejects

WORLDS = {"the policy saw only the tables": 0.0, "the policy saw more": 1.0}
CHOICES = [("none", 1), *((method, factor) for method in ("fuzzy", "parcelling", "hard_cutoff") for factor in (1, 2))]


def trial(project: Path, rows: int, seed: int, unseen: float) -> list[dict[str, object]]:
    tables = generate(rows, seed, unseen)
    for name, table in tables.items():
        table.to_parquet(project / f"{name}.parquet")
    settings = yaml.safe_load((CHECKOUT / "workflows" / "lending.yaml").read_text())
    settings = {key: value for key, value in settings.items() if key not in ("master_scale", "document", "models")}
    settings["table"], settings["join"][0]["table"] = "applications.parquet", "bureau.parquet"
    settings["label"]["performance"]["table"] = "performance.parquet"
    (file := project / "workflows" / "lending.yaml").parent.mkdir()
    file.write_text(yaml.safe_dump(settings))
    command(project, "run", "lending", "--only", "sources", "--only", "rows", "--only", "features")
    snapshot = Workspace.at(project, "lending", load(file)).accepted()
    later = tables["applications"].merge(tables["truth"]).query("worst_days_past_due != 60 and fraud_confirmed == 0")
    later = later[later["applied_on"] >= split(snapshot).test.time[0]]
    features = later[["application_id"]].merge(pd.read_parquet(snapshot.store / "features"))
    bad, declined = (later["worst_days_past_due"] >= 90).to_numpy(), (later["status"] == "declined").to_numpy()
    groups = {"declined": declined, "accepted": ~declined}
    found = [
        {"method": "the truth", "odds factor": 0} | {f"PD of {name}": bad[own].mean() for name, own in groups.items()}
    ]
    for method, factor in CHOICES:
        fitting, rejects = Fitting(snapshot, split(snapshot).train), settings["rejects"] | {"method": method}
        fitting.workflow = snapshot.workflow.model_copy(
            update={"rejects": Rejects(**rejects | {"odds_factor": factor})}
        )
        probability = fitting.bundle("card").predict(features)
        found.append({"method": method, "odds factor": factor, "AUC of all": roc_auc_score(bad, probability)})
        found[-1] |= {f"PD of {name}": probability[own].mean() for name, own in groups.items()}
        found[-1]["log loss"] = -np.mean(np.log(np.where(bad, probability, 1 - probability)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for world, unseen in WORLDS.items():
        records = []
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as folder:
                records += trial(Path(folder), options.rows, seed, unseen)
        means = pd.DataFrame(records).groupby(["method", "odds factor"], sort=False).mean()
        print(f"\nWhere {world}, mean of {options.seeds} seeds:\n{means.round(4).to_string(na_rep='')}")


if __name__ == "__main__":
    main()
