import pytest

from risk_pipeline.recipes.supply_chain.pasted import commodity_codes, firms, folded

KNOWN = {"A1": "A1", "B-2": "B-2", "007": "007", "Smith, Jones & Co": "A1", "海通贸易（上海）有限公司": "B-2"}
KNOWN |= {"12": "12", "1234": "1234", "Old Mill Ltd": "12"}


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
        (" ,;\n#N/A\n-", []),
        ("1、A1\n2、X9", ["A1", "X9"]),
        ("1.A1\n2.B-2", ["A1", "B-2"]),
        ("（1）A1 （2）B-2", ["A1", "B-2"]),
        ("①A1 ②X9", ["A1", "X9"]),
        ("1. A1 2. B-2", ["A1", "B-2"]),
        ("Importer ID\n1\t12\n2\tX9", ["12", "X9"]),
        ("货主：A1/B-2。", ["A1", "B-2"]),
        ("A1 and B-2", ["A1", "B-2"]),
        ("Smith, Jones & Co, 007, Nobody Co., Ltd.", ["A1", "007", "Nobody Co., Ltd."]),
        ("Old Mill Ltd (12)\n007 Nobody Trading X9", ["12", "12", "007", "Nobody Trading X9"]),
        ("Importer ID\tName\tRating\n12\tOld Mill Ltd\tA\nX9\tNobody Ltd\tB", ["12", "X9"]),
        ("A1\tX8\n12\tX9", ["A1", "X8", "12", "X9"]),
        ("12, 34\n12 34\n['12','34']\n12-34", ["12", "34"] * 3 + ["1234"]),
    ],
)
def test_lists_as_people_paste_them(text, expected):
    assert list(firms(text, find, ["Importer ID", "货主"])) == expected


@pytest.mark.parametrize("text", ["70310", "HS 0703.10", "0703 10 9000", "703109000"])
def test_codes_as_spreadsheets_and_tariffs_write_them(text):
    assert list(commodity_codes(text, 6))[-1] == "070310"
    assert "070310" not in commodity_codes("0703", 6)
