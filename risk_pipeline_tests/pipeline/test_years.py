import pytest

from risk_pipeline_tests.years import NIGHTS, Year


# In year 45 late rows come with an empty column, and in year 166 an edit meets retention and a file of capitals.
@pytest.mark.parametrize(("kind", "seed"), [("fraud", 0), ("credit", 1), ("credit", 45), ("fraud", 166)])
def test_after_each_night_the_store_is_the_truth_or_the_night_stopped(tmp_path, kind, seed):
    tally = Year(tmp_path, kind, seed).play()
    assert tally["nights"] == NIGHTS and tally["faults stopped"]
