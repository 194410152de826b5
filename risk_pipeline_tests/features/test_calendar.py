import pandas as pd

from risk_pipeline.features.calendar import ORIGINS, calendar


def test_it_matches_pandas_on_both_sides_of_1970():
    times = pd.date_range("1969-12-01", "1970-02-01", freq="317min", unit="us")
    found = calendar(times.to_numpy())
    assert list(found) == list(ORIGINS)
    assert found["hour"].tolist() == times.hour.tolist()
    assert found["weekday"].tolist() == times.day_of_week.tolist()
