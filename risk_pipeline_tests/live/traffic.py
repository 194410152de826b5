"""Generated payments to send live, and a workflow that uses every kind of feature."""

import json

import numpy as np
import pandas as pd

from risk_pipeline_tests.projects import Project, payments

HELD_BACK = 120
DAY = pd.Timedelta(days=1)
ROWS = payments(4000)
ROWS["at"] += pd.to_timedelta(ROWS["id"] % 2 * 7, "s")  # some rows tie, and none is only a date
ROWS = ROWS.sort_values("at", kind="stable", ignore_index=True)
LIVE = ROWS[-HELD_BACK:]
ISSUED = ["probability", "score", "band", "flagged", "decision", "rule", "model_version"]

_random = np.random.default_rng(1)
RICH_ROWS = ROWS.assign(
    payee=_random.integers(0, 150, len(ROWS)), device=[f"d{each}" for each in _random.integers(0, 60, len(ROWS))]
)
_bad = RICH_ROWS[RICH_ROWS["fraud"] == 1]
CHARGEBACKS = pd.DataFrame({"id": _bad["id"], "reported": _bad["at"] + _bad["id"] % 12 * DAY + DAY / 3})
RICH_ROWS = RICH_ROWS.drop(columns="fraud")
LOGINS = pd.DataFrame(
    {
        "card": _random.integers(0, 140, 900),
        "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(_random.integers(1, 182 * 86400, 900)), "s"),
        "tries": _random.integers(1, 9, 900),
    }
)


def rich_project(folder):
    """Version 1 scores, and version 2 challenges it with other windows and another derived column."""
    start = LIVE["at"].min()
    project = Project(
        folder,
        RICH_ROWS[:-HELD_BACK],
        label={"reports": {"table": "data/raw/chargebacks.csv", "time": "reported", "absent": "good"}},
        join=[{"table": "data/raw/logins.csv", "key": "card", "as_of": "when", "aggregate": {"tries": ["sum"]}}],
        ignore=["card", "payee", "device"],
        entities={"payee": ["payee"], "device": ["device"]},
        history={
            "links": [{"between": ["card", "device"], "over": "5d"}],
            "roles": [["card", "payee"]],
            "aggregates": [
                {"by": "card", "of": "amount", "statistics": ["sum", "last", "trend"], "where": "channel = 'web'"},
                {"by": "device", "of": "channel", "statistics": ["distinct"]},
            ],
            "derive": {"share_today": "card_count_1d / card_count_10d"},
        },
        client_mean="3d",
        reasons={"rows": "all"},
        decisions={
            "lists": {"stolen": {"table": "data/raw/stolen.csv", "key": "card", "static": True}},
            "rules": [
                {"name": "stolen card", "when": "stolen", "then": "decline"},
                {"name": "busy", "when": "device_count_1d >= 3", "then": "review"},
            ],
        },
    )
    del project.settings["label"]["column"]
    project.set().write(CHARGEBACKS[CHARGEBACKS["reported"] < start], "chargebacks.csv").write(LOGINS, "logins.csv")
    project.write(pd.DataFrame({"card": LIVE["card"].dropna().astype(int)[:3]}), "stolen.csv").run()
    project.set(
        history={"windows": ["1d", "10d", "20d"]}, derive={"cents": "amount * 100 % 100"}, model_version=1
    ).run()
    project.set(challenger_version=2).rescore()
    return project


def as_json(rows):
    return json.loads(rows.to_json(orient="records", date_format="iso", double_precision=15))


def plainly(scores, columns):
    """By id, as Python values, so that frames of any types can be compared."""
    scores = scores.set_index("id") if "id" in scores else scores
    return scores[columns].astype(object).where(scores[columns].notna(), None).to_dict("index")
