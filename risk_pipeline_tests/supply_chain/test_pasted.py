import pytest

from risk_pipeline.supply_chain.pasted import firms, folded

KNOWN = {"A1": "A1", "B-2": "B-2", "007": "007", "Smith, Jones & Co": "A1", "海通贸易（上海）有限公司": "B-2"}


def find(text):
    return [id for known, id in KNOWN.items() if folded(known) == folded(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A1\r\n\r\n b-2 \n007\n", ["A1", "B-2", "007"]),
        ("Ａ１，B-2、007；", ["A1", "B-2", "007"]),
        ("A1 B-2 X9", ["A1", "B-2", "X9"]),
        ("['A1', \"X9\"]", ["A1", "X9"]),
        ("1. A1\n2) X9\n- 007\n• B-2", ["A1", "X9", "007", "B-2"]),
        ("\ufeffA\u200b1\u00a0", ["A1"]),
        ("smith, jones & co.\n海通贸易(上海)有限公司", ["A1", "B-2"]),
        ("007\tSmith, Jones & Co", ["007", "A1"]),
        ("Nobody Trading Ltd, 7", ["Nobody Trading Ltd", "7"]),
        ("X8 X9", ["X8", "X9"]),
        (" ,;\n", []),
    ],
)
def test_lists_as_people_paste_them(text, expected):
    assert list(firms(text, find)) == expected
