"""A small generated project, and ways to drive it without paying for Dagster."""

import shutil

import numpy as np
import pandas as pd
import yaml

from risk_pipeline.api import Scorer
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.pipeline.accepting import Accepted
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.night import note_finished, stale_months
from risk_pipeline.pipeline.node import Request
from risk_pipeline.pipeline.run import running
from risk_pipeline.workflow.load import load, merged

WORKFLOW = {
    "recipe": "fraud",
    "table": "data/raw/payments*",
    "id": "id",
    "time": "at",
    "months": "2024-01..2024-06",
    "label": {"column": "fraud", "known_after": "7d"},
    "amount": "amount",
    "derive": {"cents": "amount - floor(amount)"},
    "ignore": ["card"],
    "entities": {"card": ["card"]},
    "history": {"windows": ["1d", "10d"], "label_windows": ["14d"]},
    "split": {"train": "2024-01-01..2024-03-15", "test": "2024-04-01..2024-04-30"},
    "models": {"xgboost": {"trees": 15, "rate": 0.3}, "no_history": False},
}
UNTIMED = dict.fromkeys(["time", "months", "split", "history"])


def payments(rows=6000, seed=0):
    """Six months of whole hours, so that rows tie. Some cards are mostly bad."""
    random = np.random.default_rng(seed)
    card = random.integers(0, 150, rows)
    signal = random.normal(size=rows)
    channel = random.choice(["web", "shop", "phone"], rows)
    risk = -3.5 + 3 * (card % 15 == 0) + signal + (channel == "web")
    hours = np.sort(random.integers(0, 182 * 24, rows))
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 1000,
            "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"),
            "card": np.where(random.random(rows) < 0.03, np.nan, card),
            "amount": random.lognormal(3, 1, rows).round(2),
            "signal": signal.round(3),
            "channel": channel,
            "fraud": (random.random(rows) < 1 / (1 + np.exp(-risk))).astype(int),
        }
    )


class Project:
    def __init__(self, folder, rows=None, **settings):
        self.folder, self.store = folder, folder / "data" / "store" / "pay"
        (folder / "workflows").mkdir(parents=True, exist_ok=True)
        (folder / "data" / "raw").mkdir(parents=True, exist_ok=True)
        self.settings = {}
        self.set(**WORKFLOW).set(**settings)
        if rows is not None:
            self.write(rows)

    @classmethod
    def at(cls, folder):
        """The project that is already in this folder."""
        settings = yaml.safe_load((folder / "workflows" / "pay.yaml").read_text())
        project = cls(folder)
        project.settings = {}
        return project.set(**settings)

    def copy(self, folder):
        return Project.at(shutil.copytree(self.folder, folder, dirs_exist_ok=True))

    def set(self, **settings):
        """Mappings merge, and None removes a key."""
        self.settings = {k: v for k, v in merged(self.settings, settings).items() if settings.get(k, 1) is not None}
        (self.folder / "workflows" / "pay.yaml").write_text(yaml.safe_dump(self.settings, sort_keys=False))
        return self

    def raw(self, name):
        return self.folder / "data" / "raw" / name

    def write(self, rows, name="payments.csv"):
        rows.to_csv(self.raw(name), index=False) if name.endswith("csv") else rows.to_parquet(self.raw(name))
        return self

    def snapshot(self):
        return self.workspace().accepted()

    def running(self):
        return running(self.workspace())

    def stale_months(self):
        with self.running() as run:
            return stale_months(run)

    def workspace(self):
        return Workspace.at(self.folder, "pay", load(self.folder / "workflows" / "pay.yaml"))

    def _make(self, run, months, wanted, accept=False, **options):
        run.accepted = Accepted(accept)
        self.results = {}
        for node in filter(wanted, graph(run.workspace.workflow)):
            self.results[node.name] = node.make(
                Request(run, months if node.monthly else run.workspace.months, **options)
            )
            note_finished(run.workspace, node.name)
        return self

    def run(self, *names, **options):
        """The whole graph, or these assets."""
        with self.running() as run:
            return self._make(
                run,
                run.workspace.months,
                lambda n: n.name in names if names else n.runs != "on request",
                **options,
            )

    def rescore(self, months=None, decide_again=False, **options):
        """Returns the months whose scores were rewritten."""
        with self.running() as run:
            run.decide_again = decide_again
            if not (months := months or stale_months(run)):
                return []
            self._make(run, months, lambda node: node.runs == "nightly", never_trains=True, **options)
        return [month for month, figures in self.results["scores"].months.items() if figures["rewritten"]]

    def table(self, name):
        rows = pd.read_parquet(self.store / name)
        return rows.set_index("id" if "id" in rows else "row").sort_index()

    def score(self, rows):
        return Scorer("pay", self.folder).score(rows)

    def bundle(self, version=1):
        return (self.store / "models" / str(version) / "bundle.zip").read_bytes()
