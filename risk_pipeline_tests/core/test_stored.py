import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core import stored
from risk_pipeline.core.report_blocks import Table
from risk_pipeline.errors import UserError


def archive(value, **files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, data in {"index.json": json.dumps({"format": 1, "value": value}), **files}.items():
            zipped.writestr(name, data)
    return buffer.getvalue()


def test_values_come_back_as_they_went_in():
    frame = pd.DataFrame({"名": ["a", None], "x": [0.1, np.nan]})
    plain, array, table = stored.loads(stored.dumps([{1: (b"\0", None, np.inf)}, np.float32([0.1]), Table("t", frame)]))
    assert plain == {1: (b"\0", None, np.inf)}
    assert array.dtype == np.float32 and array[0] == np.float32(0.1)
    assert table.frame.equals(frame)


@pytest.mark.parametrize(
    "name", ["os:system", "pipeline.store:Path", "__main__:main", "..os:system", "core.stored:loads"]
)
def test_loading_builds_nothing_but_stored_classes(name):
    with pytest.raises(UserError, match="not part of a model"):
        stored.loads(archive({"class": name, "fields": {}}))


def test_loading_unpickles_nothing():
    with pytest.raises(ValueError, match="pickle"):
        stored.loads(archive({"array": "0"}, **{"0": pickle.dumps([1])}))


def test_a_class_is_stored_under_its_tag_and_two_cannot_share_one():
    with zipfile.ZipFile(io.BytesIO(stored.dumps(Table("t", pd.DataFrame())))) as zipped:
        assert json.loads(zipped.read("index.json"))["value"]["tag"] == "table"
    with pytest.raises(TypeError, match="takes the tag 'table'"):

        class Other(stored.Stored, tag="table"):
            pass
