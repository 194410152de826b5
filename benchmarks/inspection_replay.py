"""What the inspection plan's random share costs and buys, on the generated example.

    python benchmarks/inspection_replay.py [SEED...]

The first quarter has the example's own inspections. From April only the plan's picks are inspected, ten a day, and
the card is trained again on their outcomes twice a month. In the second scenario, some owners with a clean record
turn to fraud in June, and nothing but an inspection shows it.
"""

import sys
import tempfile
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import yaml
from supply_chain import ROOT, run

from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.recipes.supply_chain.inspection_plan import picks
from risk_pipeline.recipes.supply_chain.report_sections import hit_rates
from risk_pipeline.recipes.supply_chain.section import InspectionPlan
from risk_pipeline.samples.declarations import generate
from risk_pipeline.scoring.score_months import features_for_scoring
from risk_pipeline.training.fitting import training
from risk_pipeline.workflow.load import load

ID, CAPACITY, SHARES = "Declaration ID", 10, (0, 0.1)
STEPS, TURN = pd.date_range("2024-04-01", "2025-01-01", freq="SMS"), pd.Timestamp("2024-06-01")
TURNING_OWNERS, THEIR_SEIZURE_RATE = 10, 0.7


def with_truth(tables: dict[str, pd.DataFrame], turning: bool, seed: int) -> pd.DataFrame:
    rows = tables["declarations"].assign(seized=tables["outcomes"]["Outcome"] == "seized")
    owners = rows[rows["Date"] < TURN].groupby("Importer ID")["seized"].agg(["mean", "size"])
    turned = owners[owners["mean"] < 0.05].nlargest(TURNING_OWNERS * turning, "size").index
    rows["turned"] = rows["Importer ID"].isin(turned) & (rows["Date"] >= TURN)
    rows["seized"] |= rows["turned"] & (np.random.default_rng(seed).random(len(rows)) < THEIR_SEIZURE_RATE)
    return rows.set_index(ID)


def probabilities(tables: dict[str, pd.DataFrame], start: pd.Timestamp) -> pd.Series:
    """For the declarations of `start`'s month, by a card trained on the inspections so far."""
    settings = yaml.safe_load((ROOT / "workflows" / "supply_chain.yaml").read_text())
    for source in (source for source in settings["supply_chain"].values() if "table" in source):
        source["table"] = f"{source['table']['part']}.parquet"
    days = [str((start - pd.Timedelta(days=back)).date()) for back in (14, 10, 1)]
    settings |= {"table": "declarations.parquet", "months": f"2024-01..{start:%Y-%m}", "models": {"challenger": False}}
    settings["split"] = {"train": f"2024-01-01..{days[0]}", "test": f"{days[1]}..{days[2]}"}
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_parquet(Path(folder, f"{name}.parquet"))
        Path(folder, "trade.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
        snapshot = run(Workspace.at(Path(folder), "trade", load(Path(folder, "trade.yaml"))), "split")
        bundle = training(snapshot).bundle("card")
        features = to_frame(features_for_scoring(snapshot, f"{start:%Y-%m}", [ID, *bundle.reads]))
        return pd.Series(bundle.predict(features), features[ID])


def replay(seed: int, turning: bool, share: float) -> dict[str, float]:
    tables = generate(seed=seed)
    truth, scored, plans = with_truth(tables, turning, seed), [], []
    inspected = truth.index.isin(tables["inspections"][ID]) & (truth["Date"] < STEPS[0])
    for start, end in pairwise(STEPS):
        outcomes = truth["seized"][inspected].map({True: "seized", False: "released"}).rename("Outcome")
        probability = probabilities(tables | {"inspections": outcomes.reset_index()}, start)
        rows = truth[truth["Date"].between(start, end, "left")].assign(probability=probability)
        rows = rows.sort_values("probability", ascending=False, kind="stable")
        settings = InspectionPlan(capacity=CAPACITY, random_share=share)
        plan = picks(pa.table({ID: rows.index}), rows["Date"].to_numpy(), settings, str(seed))
        inspected |= truth.index.isin(rows.index[plan.index])
        plans.append(plan.assign(**{name: rows[name].to_numpy()[plan.index] for name in ("seized", "turned")}))
        scored.append(rows)
    plan, rows = pd.concat(plans), pd.concat(scored)
    late, rates = rows[rows["Date"] >= "2024-10-01"], hit_rates(plan)
    return {
        "seizures": plan["seized"].sum(),
        "of turned owners": (plan["seized"] & plan["turned"]).sum(),
        "AUC, last quarter": auc(late["seized"].to_numpy(int), late["probability"].to_numpy()),
        "true seizure rate": rows["seized"].mean(),
        "by random picks": rates["random"]["hit_rate"],
        "by riskiest picks": rates["riskiest"]["hit_rate"],
    }


if __name__ == "__main__":
    cases = list(product(map(int, sys.argv[1:] or "012"), (False, True), SHARES))
    index = pd.MultiIndex.from_tuples(cases, names=["seed", "owners turn", "random share"])
    results = pd.DataFrame([replay(*case) for case in cases], index)
    print(
        results.round(3).to_string(), "\n\nMeans:", results.groupby(level=[1, 2]).mean().round(3).to_string(), sep="\n"
    )
