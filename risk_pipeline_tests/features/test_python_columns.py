import sys

import numpy as np
import pyarrow as pa
import pytest

from risk_pipeline.errors import UserError
from risk_pipeline.features.python_columns import python_column
from risk_pipeline.workflow import user_code
from risk_pipeline.workflow.load import parse

ROWS = pa.table(
    {"x": [*np.random.default_rng(0).integers(0, 50, 999).tolist(), None], "mail": ["a@b.org", "c@d.de"] * 500}
)


def column(folder, python="mine:f"):
    text = f"{{recipe: fraud, table: a.csv, label: y, derive: {{z: {{python: '{python}', inputs: [x, mail]}}}}}}"
    return parse(text, project=folder).derive["z"]


def computed(folder, body):
    (folder / "mine.py").write_text(f"import numpy as np\nimport pandas as pd\n\n\ndef f(rows):\n    return {body}\n")
    return python_column(column(folder), "derive.z", ROWS, "UTC")


@pytest.mark.parametrize(
    ("body", "first", "last"),
    [
        ("rows.x * 2", 84, None),
        ("rows.x > 1", 1, None),
        ("(rows.x * 2).sort_values()", 84, None),
        ("np.log(rows.x - 42)", None, None),
        ("[mail.split('@')[1] for mail in rows.mail]", "b.org", "d.de"),
        ("rows.apply(lambda row: len(row.mail), axis=1)", 7, 6),
        ("rows.mail.str[0].astype('category')", "a", "c"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_function_gives_a_value_for_each_row(tmp_path, body, first, last):
    values = computed(tmp_path, body).to_pylist()
    assert (ROWS["x"][0].as_py(), values[0], values[-1]) == (42, first, last)


@pytest.mark.parametrize(
    "body",
    [
        "rows.x - rows.x.mean()", "rows.x.rank()", "rows.x.shift()", "rows.x.cumsum()", "rows.x.fillna(rows.x.max())",
        "rows.groupby('mail').x.transform('size')", "pd.factorize(rows.mail)[0]", "np.random.random(len(rows))",
        "rows.x / rows.x.max()", "rows.x.duplicated()", "rows.x.ffill()", "np.arange(len(rows))",
    ],
)  # fmt: skip
def test_a_function_that_looks_at_other_rows_is_refused(tmp_path, body):
    with pytest.raises(UserError, match=r"^derive\.z: mine:f depends on other rows"):
        computed(tmp_path, body)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("rows.amount", "failed at mine.py, line 6, on 1,000 rows: AttributeError"),
        ("rows", "one value for each row"),
        ("1", "one value for each row"),
        ("rows.x.dropna()", "one value for each row"),
        ("[1, 'a'] * (len(rows) // 2)", "one value for each row"),
        ("rows.x +", "mine.py, line 6: invalid syntax"),
    ],
)
def test_a_mistake_in_the_function_is_named(tmp_path, body, message):
    with pytest.raises(UserError, match=message):
        computed(tmp_path, body)


def test_settings_run_the_code_that_they_were_loaded_with(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "mine.py").write_text(
        "import lib.rates\nfrom . import rates as r\nf = lambda d: d.x * lib.rates.A + r.A"
    )
    editions = []
    for rate in (1, 10):
        (tmp_path / "lib" / "rates.py").write_text(f"A = {rate}")
        editions.append(column(tmp_path, "lib.mine:f"))
    (tmp_path / "lib" / "mine.py").unlink()
    stored = [type(each).model_validate_json(each.model_dump_json()) for each in editions]
    assert [python_column(each, "z", ROWS, "UTC")[0].as_py() for each in stored] == [43, 430]
    assert "lib" not in sys.modules
    with pytest.raises(UserError, match=r"has no lib/mine\.py"):
        column(tmp_path, "lib.mine:f")


def test_an_installed_function_that_has_changed_is_refused(tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    (site / "their_features.py").write_text("f = lambda rows: rows.x + 1")
    monkeypatch.syspath_prepend(site)
    before = column(tmp_path, "their_features:f")
    assert python_column(before, "z", ROWS, "UTC")[0].as_py() == 43
    (site / "their_features.py").write_text("f = lambda rows: rows.x + 2")
    user_code.installed_digest.cache_clear()  # as in the next process
    assert column(tmp_path, "their_features:f") != before
    with pytest.raises(UserError, match="not the code that this version was trained with"):
        python_column(before, "z", ROWS, "UTC")
