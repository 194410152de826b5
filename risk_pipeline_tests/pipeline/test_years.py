import pytest

from risk_pipeline_tests.years import KINDS, NIGHTS, Year


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_after_each_night_the_store_is_the_truth_or_the_night_stopped(tmp_path, kind, seed):
    tally = Year(tmp_path, kind, seed).play()
    assert tally["nights"] == NIGHTS and tally["faults stopped"]
