"""Two years of generated rows that never change, delivered a month at a time, with retraining after each month.

    python benchmarks/false_alarms.py [SCENARIO...] [--rows A_MONTH] [--months N] [--seed N] [--never-retrain]

Every alarm is a false one. In the last month one column is shifted, and the first alarm must name it.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
from risk_pipeline.monitoring.monitored_months import alarms_of
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.node import Request
from risk_pipeline.pipeline.run import running
from risk_pipeline_tests.projects import Project

FIRST_MONTHS = 4  # that the first version has
CARD = {"recipe": "scorecard", "entities": None, "history": None, "amount": None, "derive": None, "models": None}
FRAUD = {"history": None, "models": {"xgboost": {"trees": 100, "rate": 0.1}}}  # the default features
SCENARIOS = {
    "stolen_cards": FRAUD,
    "bursts": FRAUD,
    "declined_applicants": CARD,
}


def generated(scenario: str, rows: int, months: pd.PeriodIndex, seed: int) -> pd.DataFrame:
    random, span = np.random.default_rng(seed), (months[-1].end_time - months[0].start_time).total_seconds()
    size, cards = rows * len(months), rows // 10
    second, card = random.uniform(0, span, size), random.integers(cards, size=size)
    signal, channel = random.normal(size=size), random.choice(["web", "shop", "phone"], size)
    log_odds = -3.5 + signal + (channel == "web")
    if scenario == "stolen_cards":  # at any time one card in thirty is being misused, for about forty days
        log_odds += 3.5 * ((second / 86400 + random.uniform(0, 1200, cards)[card]) % 1200 < 40)
    bad = (random.random(size) < 1 / (1 + np.exp(-log_odds))).astype(float)
    if scenario == "bursts":  # eight bad payments of one card within an hour
        bursts = np.arange(size // 240 * 8)
        bad *= random.random(size) < 0.1
        second[bursts] = np.minimum(second[bursts // 8 * 8] + random.uniform(0, 3600, len(bursts)), span)
        card[bursts], bad[bursts] = card[bursts // 8 * 8], 1
    if scenario == "declined_applicants":
        bad = (random.random(size) < 1 / (1 + np.exp(-log_odds - 1.5))).astype(float)
        bad[signal + random.normal(0, 0.3, size) > 0.8] = np.nan
    at = months[0].start_time + pd.to_timedelta(second.astype(int), "s")
    columns = {"card": card, "amount": random.lognormal(3, 1, size).round(2), "signal": signal.round(3)}
    frame = pd.DataFrame({"at": at, **columns, "channel": channel, "fraud": bad})
    return frame.sort_values("at", ignore_index=True).rename_axis("id").reset_index()


def played(scenario: str, options: argparse.Namespace) -> None:
    months = pd.period_range("2020-01", periods=FIRST_MONTHS + options.months + 1, freq="M")
    rows, raised = generated(scenario, options.rows, months, options.seed), set()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), split=None, months=f"{months[0]}..{months[-1]}", **SCENARIOS[scenario])
        for number, month in enumerate(months, 1):
            delivery = rows[rows["at"].dt.to_period("M") == month]
            is_last = month == months[-1]
            project.write(delivery.assign(signal=delivery["signal"] + 0.6 * is_last), f"payments_{month}.parquet")
            if number > FIRST_MONTHS:
                project.rescore()
                alarms = [str(each) for each in alarms_of(project.workspace()) if each.is_open]
                if is_last:
                    print(f"{scenario}: {len(raised)} false alarms", *sorted(raised), sep="\n  ")
                    print("  planted:", *alarms or ["not found"], sep="\n  ", flush=True)
                    return
                raised |= set(alarms)
                print(month, *alarms, file=sys.stderr, flush=True)
            if number == FIRST_MONTHS or (number > FIRST_MONTHS and not options.never_retrain):
                with running(project.workspace(), retraining=True) as run:
                    for node in graph(run.workspace.workflow):
                        if node.runs in ("nightly", "training"):
                            node.make(Request(run, run.workspace.months))
                raised |= {str(each) for each in alarms_of(project.workspace())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--months", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--never-retrain", action="store_true")
    options = parser.parse_args()
    for scenario in options.scenarios:
        played(scenario, options)


if __name__ == "__main__":
    main()
