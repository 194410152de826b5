import csv
import io

import pytest

from risk_pipeline.inputs.pieces import Hints, pieces
from risk_pipeline.workflow.sections.sources import Source


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", kinds=None, expected=(), zone="UTC", **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        [piece] = pieces(Source(path=name, **settings), tmp_path)
        return piece.read(Hints(kinds or {}, expected, zone))

    return read


@pytest.fixture
def column(read):
    def column(*cells, kind=None, name="x", delimiter=",", **settings):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows([("id", name), *enumerate(cells)])
        return read(text.getvalue(), kinds={name: kind} if kind else {}, **settings)[name].to_pylist()

    return column
