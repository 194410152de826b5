"""Random years of ordinary events, played against a simple model of the truth.

The truth is a few data frames, from which features are made by brute force. After each night the store must equal
it, or the night must have stopped, named the cause and changed nothing.
"""

import re
from collections import Counter
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.scoring.versions import chosen
from risk_pipeline.store.folder import Store
from risk_pipeline_tests.projects import Project

START, NIGHTS, CLIENTS = pd.Timestamp("2023-01-01"), 14, 60
DAY = pd.Timedelta("1D")
SHARED = {
    "table": "data/raw/rows_*",
    "months": "2023-01..2023-12",
    "amount": None,
    "derive": None,
    "split": None,
    "ignore": ["client"],
    "entities": None,
    "history": None,
    "models": None,
}
KINDS = {
    "fraud": {
        "entities": {"client": ["client"]},
        "history": {"windows": ["10d"], "label_windows": ["20d"]},
        "join": [{"table": "data/raw/side.csv", "key": "client", "as_of": "since", "name": "side"}],
        "selection": [{"columns": {"keep": ["amount", "code", "side_value", "client_count_10d", "client_bad_20d"]}}],
        "models": {"xgboost": {"trees": 12, "rate": 0.3, "depth": 3}, "no_history": False},
    },
    "credit": {
        "recipe": "scorecard",
        "join": [
            {
                "table": "data/raw/side.csv",
                "key": "client",
                "as_of": "since",
                "name": "side",
                "aggregate": {"value": "sum"},
            }
        ],
        "selection": [{"columns": {"keep": ["amount", "code", "side_value_sum"]}}],
        "models": {"challenger": False},
    },
}


class Killed(BaseException):
    pass


class Year:
    def __init__(self, folder, kind, seed):
        self.kind, self.random, self.tally = kind, np.random.default_rng(seed), Counter()
        self.project = Project(folder, **SHARED).set(**KINDS[kind])
        risk = np.arange(CLIENTS) % 6 == 0
        clients = [f"c{number:03}" for number in range(CLIENTS)]
        self.side = pd.DataFrame({"client": clients, "since": START - DAY / 2, "value": 1.0 + 4 * risk})
        self.rows, self.now = self.made(1500, START, START + 120 * DAY, 0), START + 120 * DAY
        self.erased, self.retention, self.deleted, self.styles, self.written = set(), None, set(), {}, {}
        self.write()
        self.project.run()
        self.check()

    def made(self, count, start, end, first):
        random, client = self.random, self.random.integers(0, CLIENTS, count)
        amount, code = random.lognormal(3, 1, count).round(2), random.choice([5411, 5812, 7995], count)
        risk = -6.5 + np.log(amount) + 2 * (client % 6 == 0) + 1.5 * (code == 7995)
        seconds = np.sort(random.integers(1, int((end - start).total_seconds()), count))
        columns = {"id": first + np.arange(count), "at": start + pd.to_timedelta(seconds, "s")}
        columns |= {"client": [f"c{number:03}" for number in client], "amount": amount, "code": code}
        return pd.DataFrame(columns | {"fraud": (random.random(count) < 1 / (1 + np.exp(-risk))).astype(int)})

    # The files

    def write(self, spoil=None):
        """A file a month, each saved in its own style. `spoil` changes what is written, and not the truth."""
        rows, side = self.rows, self.side
        rows, side = spoil(rows.copy(), side.copy()) if spoil else (rows, side)
        side.to_csv(self.project.raw("side.csv"), index=False)
        parts = {
            month: part for month, part in rows.groupby(rows["at"].dt.strftime("%Y-%m")) if month not in self.deleted
        }
        for month in {*self.written, *parts}:
            part, style = parts.get(month), self.styles.get(month, "plain")
            if part is None or self.written.get(month) != (style, part.to_csv()):
                for path in self.project.raw("").glob(f"rows_{month}.*"):
                    path.unlink()
                self.written[month] = part is not None and (style, part.to_csv())
                part is not None and self.save(part, self.project.raw(f"rows_{month}.csv"), style)

    def save(self, part, path, style):
        match style:
            case "parquet":
                return part.to_parquet(path.with_suffix(".parquet"))
            case "european":
                return part.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-8-sig")
            case "shuffled":
                part = part.sample(frac=1, random_state=0).iloc[:, ::-1].rename(columns=str.upper)
            case "floats":
                part = part.assign(
                    **{
                        name: pd.to_numeric(part[name], errors="coerce").astype(float).astype(object).fillna(part[name])
                        for name in ("id", "code", "fraud")
                    }
                )
            case "capitals":
                part = part.assign(client=part["client"].str.upper() + " ")
            case "repeats":
                part = pd.concat([part, part.head(7)])
        return part.to_csv(path, index=False)

    def live(self, count):
        """Some rows whose files can still change."""
        rows = self.rows[(self.rows["at"] >= self.now - 40 * DAY)]
        return rows.index[self.random.choice(len(rows), count, replace=False)]

    # Ordinary events, which no night may stop for

    def late_rows(self):
        self.add(self.made(12, self.now - 35 * DAY, self.now, self.rows["id"].max() + 1))

    def corrected_rows(self):
        self.rows.loc[self.live(6), "amount"] = self.random.lognormal(3, 1, 6).round(2)

    def corrected_times(self):
        self.rows.loc[self.live(3), "at"] -= 9 * DAY

    def corrected_labels(self):
        self.rows.loc[self.live(3), "fraud"] ^= 1

    def saved_otherwise(self):
        styles = ["parquet", "european", "shuffled", "floats", "capitals", "repeats", "plain"]
        self.styles[self.random.choice(sorted(self.written))] = self.random.choice(styles)

    def new_side_rows(self):
        new = self.side.sample(2, random_state=self.random).assign(since=self.now - 3.5 * DAY, value=3.0)
        self.side = pd.concat([self.side, new], ignore_index=True).drop_duplicates(["client", "since"])

    def edited_workflow(self):
        edits = [
            {"derive": {"extra": f"amount * {self.random.integers(2, 9)}"}},
            {"categories": ["code"]},
            {"ignore": ["client", "amount"]},
            {"label": {"known_after": "3d"}},
            {"table": {"path": "data/raw/rows_*", "missing": ["", "7995"]}},
            {"months": "2023-02..2023-12"},
        ]
        self.project.set(**edits[self.random.integers(len(edits))])

    def retention_begins(self):
        self.retention = 100 * DAY
        self.project.set(retention="100d")

    def erasure(self):
        client = self.random.choice(sorted(set(self.rows["client"]) - self.erased))
        erased = self.project.workspace().staging.erased
        erased.add([erased.entry(pa.table({"client": [client.upper()]}), are_ids=False)])
        self.erased.add(client)

    ORDINARY = (
        *(late_rows, corrected_rows, corrected_times, corrected_labels, saved_otherwise, saved_otherwise),
        *(new_side_rows, edited_workflow, retention_begins, erasure),
    )

    def faults(self, new):
        """Ways to spoil the files, each with what a night that stops must name."""

        def of_new(column, change):
            def spoil(rows, side):
                rows[column] = rows[column].astype(object).mask(rows["id"].isin(new["id"]), change(rows[column]))
                return rows, side

            return spoil

        gone, month = self.live(25), (self.now - 35 * DAY).month
        return [
            ("lost", lambda rows, side: (rows.drop(gone), side)),
            ("lost", lambda rows, side: (rows[rows["at"].dt.month != month], side)),
            ("amount", of_new("amount", lambda amount: amount * 100)),
            ("amount", of_new("amount", lambda amount: amount.map(lambda _: None))),
            ("code", of_new("code", lambda code: code.map({5411: "food", 5812: "meals", 7995: "bets"}))),
            ("client", of_new("client", lambda client: client.str[1:])),
            ("label", of_new("fraud", lambda fraud: fraud.map({0: "0", 1: "Y"}))),
            ("label", lambda rows, side: (rows.assign(fraud=0), side)),
            (
                "dated",
                lambda rows, side: (
                    rows.assign(at=rows["at"].mask(rows["id"].isin(new["id"]), START - 9000.3 * DAY)),
                    side,
                ),
            ),
            (
                "side",
                lambda rows, side: (rows, side.drop_duplicates("client", keep="last").assign(since=self.now - DAY / 3)),
            ),
            ("side", lambda rows, side: (rows, side[: len(side) // 3])),
        ]

    # The nights

    def add(self, rows):
        self.rows = pd.concat([self.rows, rows], ignore_index=True)

    def play(self):
        for _ in range(NIGHTS):
            for event in self.random.choice(self.ORDINARY, self.random.integers(3)):
                event(self)
                self.tally[event.__name__] += 1
            end = self.now + 17 * DAY
            self.add(new := self.made(210, self.now, end, self.rows["id"].max() + 1))
            self.now = end
            if self.random.random() < 0.35:
                faults = self.faults(new)
                self.faulty_night(*faults[self.random.integers(len(faults))])
            self.write()
            if self.random.random() < 0.25:
                self.killed_night()
            self.project.rescore()
            self.check()
            self.tally["nights"] += 1
            if self.retention is not None:
                self.deleted = {month for month in self.written if "2023" < month < f"{self.kept_from():%Y-%m}"}
        return self.tally

    def results(self):
        folders = (self.project.store / name for name in ("rows", "features", "scores", "log", "models"))
        return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}

    def faulty_night(self, cause, spoil):
        with self.project.running():  # an erasure that is due is carried out whatever the night then meets
            before = self.results()
        self.write(spoil)
        try:
            self.project.rescore()
        except UserError as error:
            assert re.search(cause, str(error)), f"the night did not name '{cause}': {error}"
            assert self.results() == before, "a night that stopped changed the store"
            self.tally["faults stopped"] += 1
        else:
            self.check(f"a fault in '{cause}' passed")
            self.tally["faults read right"] += 1

    def killed_night(self):
        writes, replacing = iter(range(self.random.integers(25))), Store.replacing

        def until_killed(store, target):
            if next(writes, None) is None:
                raise Killed
            return replacing(store, target)

        try:
            with mock.patch.object(Store, "replacing", until_killed):
                self.project.rescore()
        except Killed:
            self.tally["kills"] += 1

    # The truth

    def kept_from(self):
        newest = self.rows.loc[~self.rows["client"].isin(self.erased), "at"].max()
        return START if self.retention is None else (newest - self.retention).normalize().replace(day=1)

    def features(self):
        rows = self.rows[~self.rows["client"].isin(self.erased)].set_index("id", drop=False).rename_axis(None)
        known = rows.merge(self.side, on="client").query("since < at").sort_values("since").groupby("id")["value"]
        pairs = rows.merge(rows[["client", "at", "fraud"]], on="client", suffixes=("", "_earlier"))
        age = pairs["at"] - pairs["at_earlier"]
        pairs["recent"] = (age > pd.Timedelta(0)) & (age < 10 * DAY)
        pairs["bad"] = (age >= 7 * DAY) & (age < 27 * DAY) & (pairs["fraud_earlier"] == 1)
        sums = pairs.groupby("id")[["recent", "bad"]].sum()
        rows = rows.assign(side_value=known.last(), side_value_sum=known.sum())
        rows = rows.assign(client_count_10d=sums["recent"] + 1.0, client_bad_20d=sums["bad"] * 1.0)
        return rows[rows["at"] >= self.kept_from()].sort_index()

    def check(self, what="the store is not the truth"):
        truth, scores, log = self.features(), self.project.table("scores"), self.project.table("log")
        assert scores.index.tolist() == truth.index.tolist(), what
        expected = chosen(self.project.workspace()).bundle.predict(truth.reset_index(drop=True))
        np.testing.assert_allclose(scores["probability"], expected, rtol=1e-9, err_msg=what)
        issued = log.sort_values("issued_at", kind="stable").groupby("id")["probability"].last()
        assert issued.loc[scores.index].equals(scores["probability"]), "the log lacks a score"
        assert not self.rows.loc[self.rows["client"].isin(self.erased), "id"].isin(log.index).any(), (
            "erased, yet logged"
        )
