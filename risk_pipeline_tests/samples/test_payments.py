import pandas as pd
import pytest

from risk_pipeline.samples import payments, payments_wide, terminals


@pytest.mark.parametrize("sample", [payments, payments_wide, terminals])
def test_a_seed_fixes_the_rows(sample):
    first, again, other = (sample.generate(300, seed)["transactions"] for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_clients_return_and_keep_their_label():
    tables = payments.generate(6000)
    rows = tables["transactions"]
    clients = rows.groupby(["card1", "addr1", rows["TransactionDT"] // 86400 - rows["D1"]])["isFraud"]
    repeat = clients.mean()[clients.size() > 1]
    assert len(repeat) > 500
    assert repeat.isin([0, 1]).mean() > 0.95
    assert tables["chargebacks"]["TransactionID"].tolist() == rows.query("isFraud == 1")["TransactionID"].tolist()


def test_the_columns_are_the_real_ones(outside_data):
    wide = pd.read_csv(outside_data / "ieee_cis/all_columns/train_transaction_first_1500.csv.gz", nrows=0)
    assert list(payments_wide.generate(50)["transactions"]) == list(wide)
    book = pd.read_parquet(outside_data / "handbook/transactions_2018-04.parquet")
    assert list(terminals.generate(50)["transactions"]) == list(book)
