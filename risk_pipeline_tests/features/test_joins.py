import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from risk_pipeline.errors import UserError
from risk_pipeline.features.joins import joined_columns
from risk_pipeline.names import TIME
from risk_pipeline.workflow.sections.join import Join

SUMMARIES = {
    "count": pd.Series.count,
    "sum": pd.Series.sum,
    "mean": pd.Series.mean,
    "deviation": pd.Series.std,
    "min": pd.Series.min,
    "max": pd.Series.max,
    "distinct": pd.Series.nunique,
    "last": lambda values: values.dropna().iloc[-1] if values.count() else np.nan,
}


def events(rows, random):
    day = np.datetime64("2024-01-01", "us") + random.integers(0, 9, rows).astype("timedelta64[D]")
    return pd.DataFrame(
        {
            "k": random.choice([1, 2, 3, 4, np.nan], rows),
            TIME: day,
            "v": random.choice([1, 2.5, 7, np.nan], rows),
        }
    )


def joined(ours, theirs, **settings):
    tables = (pa.Table.from_pandas(each, preserve_index=False) for each in (ours, theirs))
    added = joined_columns(*tables, Join(table="other.csv", key="k", **settings), "other")
    return pa.table({name: values for name, _, values in added}).to_pandas()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("as_of", [TIME, None])
def test_summaries_match_a_loop_over_rows(seed, as_of):
    random = np.random.default_rng(seed)
    ours, theirs = events(25, random), events(seed * 6, random)
    found = joined(ours, theirs, as_of=as_of, aggregate={"v": list(SUMMARIES)})
    for position, row in ours.iterrows():
        seen = theirs[theirs["k"] == row["k"]]
        seen = seen[seen[TIME] < row[TIME]].sort_values(TIME, kind="stable") if as_of else seen
        assert found["rows"][position] == len(seen)
        for name, summary in SUMMARIES.items():
            assert found[f"v_{name}"][position] == pytest.approx(summary(seen["v"]), nan_ok=True)


@pytest.mark.parametrize("seed", range(8))
def test_as_of_takes_the_latest_row_known_at_our_time(seed):
    random = np.random.default_rng(seed)
    ours, theirs = events(25, random), events(seed * 4, random)
    found = joined(ours, theirs, as_of=TIME)
    for position, row in ours.iterrows():
        seen = theirs[(theirs["k"] == row["k"]) & (theirs[TIME] <= row[TIME])].sort_values(TIME, kind="stable")
        expected = [seen["v"].iloc[-1], (row[TIME] - seen[TIME].iloc[-1]).days] if len(seen) else [np.nan] * 2
        np.testing.assert_array_equal(found.iloc[position], expected)


def test_keys_meet_across_types_and_exact_repeats_do_not_multiply_rows():
    theirs = pd.DataFrame({"k": ["7", "7", "07", None], "v": [1, 1, 2, 3]})
    np.testing.assert_array_equal(joined(pd.DataFrame({"k": [7.0, 8, np.nan]}), theirs)["v"], [1, np.nan, np.nan])


def test_a_repeated_key_is_an_error_that_names_it():
    with pytest.raises(UserError, match=r"other has different rows for k = 7.*as_of"):
        joined(pd.DataFrame({"k": [7]}), pd.DataFrame({"k": [7, 7], "v": [1, 2]}))
