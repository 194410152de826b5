"""The competition template's features against plain pandas, with text keys and `groupby`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.features import history
from risk_pipeline.features.plans import Entity, Feature, Plan
from risk_pipeline.names import TIME
from risk_pipeline.samples import payments_wide
from risk_pipeline.workflow.load import load

TEMPLATE = Path(__file__).parents[2] / "workflows" / "templates" / "ieee_cis_competition.yaml"
IN_PANDAS = {"deviation": "std", "distinct": "nunique"}


def derived(rows):
    day, time = (
        rows["TransactionDT"] / 86400,
        pd.to_datetime(rows["TransactionDT"], unit="s", origin="2017-11-30"),
    )
    dates = {f"{name}_date": rows[name] - day for name in ("D4", "D10", "D11", "D15") if name in rows}
    further = {
        "cents": rows["TransactionAmt"] % 1,
        "first_day": np.floor(day - rows["D1"]),
        "month": time.dt.month,
    }
    return pd.concat([rows, pd.DataFrame({TIME: time, **dates, **further})], axis=1)


def reference(rows, feature):
    key = rows[list(feature.entity.key)]
    text = pd.Series(["_".join(map(str, each)) for each in key.to_numpy()]).mask(key.isna().all(axis=1))
    if feature.of is None:
        return text.map(text.value_counts(normalize=feature.statistic == "frequency"))
    values = rows[feature.of]
    if not pd.api.types.is_numeric_dtype(values):
        values = values.rank(method="dense") - 1
    values = values.astype(float)
    if feature.statistic in ("excess", "ratio"):
        usual = values.groupby(text).transform("mean")
        return values - usual if feature.statistic == "excess" else values / usual.replace(0, np.nan)
    return text.map(values.groupby(text).agg(IN_PANDAS.get(feature.statistic, feature.statistic)))


def check(rows, features):
    found = history.compute(Plan(features), rows)
    for feature in features:
        expected = reference(rows, feature)
        np.testing.assert_allclose(found[feature.name], expected, rtol=1e-6, atol=1e-4, err_msg=feature.name)


@pytest.fixture(scope="module")
def plan():
    return history.plan(load(TEMPLATE), {})


@pytest.fixture(scope="module")
def generated():
    tables = payments_wide.generate(1500)
    assert [table.shape[1] for table in tables.values()] == [394, 41]
    return derived(tables["transactions"].merge(tables["identity"], how="left"))


def test_the_template_has_the_published_features(plan):
    by_uid = [feature for feature in plan.features if feature.entity.name == "uid"]
    assert (len(by_uid), len(plan.features)) == (46, 46 + 18 + 7)
    assert plan.looks_ahead
    assert plan.reach is None


def test_on_generated_rows(plan, generated):
    check(generated, plan.features)


def test_the_other_statistics(generated):
    statistics = ("count", "sum", "min", "max", "excess", "ratio")
    check(generated, [Feature(Entity.of("addr1"), name, None, "dist1", looks_ahead=True) for name in statistics])


def test_on_real_rows_with_every_column(plan, outside_data):
    files = sorted((outside_data / "ieee_cis" / "all_columns").glob("*.csv.gz"))
    rows = pd.concat(map(pd.read_csv, files)).drop_duplicates("TransactionID")
    identity = pd.read_parquet(outside_data / "ieee_cis" / "train_identity.parquet", columns=["TransactionID", "id_02"])
    check(derived(rows.sort_values("TransactionDT").merge(identity, how="left")), plan.features)


def test_the_real_client_key_on_the_first_35_days(plan, outside_data):
    extra = pd.read_parquet(outside_data / "ieee_cis" / "first_35_days_extra.parquet")
    columns = ["TransactionID", "TransactionDT", "TransactionAmt", "card1", "addr1", "C13", "D15"]
    rows = pd.read_parquet(outside_data / "ieee_cis" / "train_transaction.parquet", columns=columns)
    rows = derived(rows.merge(extra))
    features = [f for f in plan.features if f.entity.name == "uid" and set(f.inputs) <= set(rows)]
    assert (len(rows), len(features)) == (150_000, 10)
    check(rows, features)
