"""History features against pandas, Polars and DuckDB, on generated rows. Each peer's values are checked.

python benchmarks/history.py                windows on 1M rows, and the competition's aggregates
python benchmarks/history.py windows 5000000
python benchmarks/history.py competition 1100000
"""

import sys
import time
from datetime import timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl

from risk_pipeline.features import history
from risk_pipeline.features.plans import Entity, Feature, Plan
from risk_pipeline.names import TIME
from risk_pipeline.samples import payments, terminals
from risk_pipeline.workflow.load import load

TEMPLATE = Path(__file__).parents[1] / "workflows" / "templates" / "ieee_cis_competition.yaml"
KEYS, AMOUNT, DAYS = ("CUSTOMER_ID", "TERMINAL_ID"), "TX_AMOUNT", (1, 7, 30)
NAMES = {"deviation": "std", "distinct": "nunique"}
WINDOWS = [
    Feature(Entity.of(key), statistic, timedelta(days), AMOUNT)
    for key in KEYS
    for days in DAYS
    for statistic in ("count", "mean", "deviation")
]


def windows_in_pandas(rows):
    found = []
    for key in KEYS:
        place = np.argsort(np.argsort(rows[key].to_numpy(), kind="stable"))
        groups = rows.set_index(TIME).groupby(key)[AMOUNT]
        for days in DAYS:
            window = groups.rolling(f"{days}D")
            found += [each.to_numpy()[place] for each in (window.count(), window.mean(), window.std())]
    return found


def windows_in_polars(rows):
    amount, columns = pl.col(AMOUNT), []
    for key in KEYS:
        for span in (f"{days}d" for days in DAYS):
            count = amount.is_not_null().cast(pl.Int32).rolling_sum_by(TIME, span)
            each = (count, amount.rolling_mean_by(TIME, span), amount.rolling_std_by(TIME, span))
            columns += [column.over(key) for column in each]
    return rows.select(column.alias(str(at)) for at, column in enumerate(columns)).get_columns()


def windows_in_duckdb(rows):
    frame = "RANGE BETWEEN INTERVAL {} DAY - INTERVAL 1 MICROSECOND PRECEDING AND CURRENT ROW"
    columns = ", ".join(
        f"{function}({AMOUNT}) OVER (PARTITION BY {key} ORDER BY {TIME} {frame.format(days)})"
        for key in KEYS
        for days in DAYS
        for function in ("count", "avg", "stddev_samp")
    )
    return duckdb.sql(f"SELECT {columns} FROM rows ORDER BY {TIME}").to_arrow_table().columns


def windows(count):
    rows = terminals.generate(count)["transactions"]
    # No two rows tie, since each peer treats ties in a way of its own.
    rows[TIME] = rows["TX_DATETIME"] + pd.to_timedelta(rows.groupby("TX_DATETIME").cumcount(), "us")
    rows = rows[[TIME, *KEYS, AMOUNT]]
    peers = {
        "pandas": (windows_in_pandas, rows),
        "Polars": (windows_in_polars, pl.from_pandas(rows)),
        "DuckDB": (windows_in_duckdb, rows),
    }
    race(f"{len(WINDOWS)} window features, {count:,} rows", Plan(WINDOWS), rows, peers)


def competition(count):
    features = history.plan(load(TEMPLATE), {}).features
    clients = payments.Clients(count, seed=0)
    rows = pd.DataFrame(payments.transaction_columns(clients))
    rows = rows.assign(first_day=clients.first_day, month=clients.day // 30, cents=rows["TransactionAmt"] % 1)
    rows[TIME] = (payments.START + clients.seconds).astype("datetime64[us]")
    for name in [name for name in Plan(features).reads if name not in rows]:
        is_flag = name.startswith("M")
        rows[name] = clients.choice(["T", "F"], missing=0.5) if is_flag else clients.gaps(clients.counter(), 0.3)
    labels = [feature.of for feature in features if feature.statistic == "mean" and feature.of.startswith("M")]

    def with_maps(rows):
        rows = rows.assign(
            **{name: pd.Series(rows[name].factorize(sort=True)[0]).replace(-1, np.nan) for name in labels}
        )
        keys, found = {}, []
        for key in {feature.entity.key for feature in features}:
            first, *others = (rows[name].astype(str).fillna("nan") for name in key)
            keys[key] = (first.str.cat(others, sep="_") if others else first).mask(rows[list(key)].isna().all(axis=1))
        for each in features:
            key = keys[each.entity.key]
            if each.of:
                by_key = rows[each.of].groupby(key).agg(NAMES.get(each.statistic, each.statistic))
            else:
                by_key = key.value_counts(normalize=each.statistic == "frequency")
            found.append(key.map(by_key.to_dict()))
        return found

    def in_polars(rows):
        columns = []
        for each in features:
            known = pl.any_horizontal(pl.col(each.entity.key).is_not_null())
            if each.of is None:
                column = pl.len().over(each.entity.key) / (known.sum() if each.statistic == "frequency" else 1)
            else:
                values = pl.col(each.of)
                ways = {"mean": values.mean(), "deviation": values.std()}
                ways["distinct"] = values.n_unique() - values.has_nulls()
                column = ways[each.statistic].over(each.entity.key)
            columns.append(pl.when(known).then(column).alias(each.name))
        codes = (pl.col(name).cast(pl.Enum(rows[name].drop_nulls().unique().sort())).to_physical() for name in labels)
        return rows.with_columns(codes).select(columns).get_columns()

    peers = {"pandas, text keys and maps": (with_maps, rows), "Polars": (in_polars, pl.from_pandas(rows))}
    race(f"The competition's {len(features)} whole-table features, {count:,} rows", Plan(features), rows, peers)


def timed(work, *arguments):
    """The best of five runs, or of fewer where they are slow."""
    seconds = []
    while len(seconds) < 5 and sum(seconds) < 6:
        start = time.perf_counter()
        result = work(*arguments)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def race(title, plan, rows, peers):
    ours, expected = timed(history.compute, plan, rows)
    print(f"{title}\n  {'risk-pipeline':28}{ours:7.2f} s", flush=True)
    for name, (work, table) in peers.items():
        seconds, found = timed(work, table)
        for (feature, wanted), values in zip(expected.items(), found, strict=True):
            np.testing.assert_allclose(np.asarray(values, float), wanted, 1e-4, 1e-3, err_msg=f"{name}: {feature}")
        print(f"  {name:28}{seconds:7.2f} s {seconds / ours:6.1f} times as long", flush=True)


if __name__ == "__main__":
    jobs = {sys.argv[1]: int(sys.argv[2])} if sys.argv[1:] else {"windows": 1_000_000, "competition": 1_100_000}
    for job, count in jobs.items():
        {"windows": windows, "competition": competition}[job](count)
