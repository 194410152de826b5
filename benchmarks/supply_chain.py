"""What the supply-chain recipe finds: frauds in the customs data, and the generated example's planted firms.

python benchmarks/supply_chain.py [customs] [generated]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.node import Request
from risk_pipeline.pipeline.run import running
from risk_pipeline.recipes.supply_chain import rankings
from risk_pipeline.recipes.supply_chain.workflow_keys import roles
from risk_pipeline.samples.declarations import generate
from risk_pipeline.training.fitting import training
from risk_pipeline.training.split import split
from risk_pipeline.workflow.load import load

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def run(workspace: Workspace, last: str) -> Snapshot:
    with running(workspace) as started:
        for node in graph(workspace.workflow):
            node.make(Request(started, workspace.months))
            if node.name == last:
                break
        return started.snapshot


def precision(y: np.ndarray, probability: np.ndarray, count: int) -> float:
    """Rows that tie at the edge count with their mean."""
    edge = np.sort(probability)[-count]
    above = probability > edge
    return (y[above].sum() + (count - above.sum()) * y[probability == edge].mean()) / count


def customs(project: Path) -> None:
    shutil.copytree(SHARED / "data" / "customs", project / "data" / "raw" / "customs")
    snapshot = run(Workspace.at(project, "customs", load(SHARED / "workflows" / "customs.yaml")), "split")
    test = split(snapshot).test
    features = to_frame(test.read(snapshot, None, snapshot.layout.context))
    print(f"{'customs, 2021 Q2':<24}{'AUC':>7}{'top 5%':>8}{'top 10%':>9}")
    for name in snapshot.workflow.models:
        probability = training(snapshot).bundle(name).predict(features)
        top = [precision(test.y, probability, round(len(test) * share)) for share in (0.05, 0.1)]
        print(f"{name:<24}{auc(test.y, probability):>7.3f}{top[0]:>8.3f}{top[1]:>9.3f}")


def generated(project: Path) -> None:
    planted = generate()["planted"].rename(columns={"Firm ID": "firm"})
    print(f"{'generated':<34}{'firms':>7}{'planted':>9}{'AUC':>7}{'planted among as many on top':>30}")
    for name in ("supply_chain", "supply_chain_firms"):
        snapshot = run(Workspace.at(project, name, load(ROOT / "workflows" / f"{name}.yaml")), "evaluation")
        firms = to_frame(rankings.read(snapshot, "firms")).merge(planted, on=["role", "firm"])
        if snapshot.workflow.supply_chain.firm_list:  # only firms whose label the card did not see
            train, keys = split(snapshot).train, roles(snapshot.workflow)
            rows = train.read(snapshot, [], list(keys.values()))
            firms = firms[~firms["firm"].isin([rows[keys[r]][at].as_py() for at, r in enumerate(train.role)])]
        for role, own in pd.concat([firms, firms.assign(role="all")]).groupby("role"):
            y, probability = own["risky"].to_numpy(int), own["probability"].to_numpy()
            if y.any():
                figures = f"{auc(y, probability):>7.3f}{precision(y, probability, y.sum()):>30.0%}"
                print(f"{f'{name}, {role}':<34}{len(y):>7}{y.sum():>9}{figures}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["customs", "generated"]:
        with tempfile.TemporaryDirectory() as folder:
            {"customs": customs, "generated": generated}[part](Path(folder))
