import pyarrow as pa
import pytest

from risk_pipeline.recipes.supply_chain.directory import Directory, entries
from risk_pipeline.recipes.supply_chain.pasted import pieces
from risk_pipeline.recipes.supply_chain.spellings import commodity_codes

NAMES = {"A1": "Smith, Jones & Co", "B-2": "海通贸易（上海）有限公司", "12": "Old Mill", "C3": "恒达瑞贸易有限公司"}
NAMES |= {"T1": "Twin Trading", "T2": "Twin Trading", "D4": "Old Mill", "1234": "Acme GmbH", "007": "Acme Ltd"}
OWNERS = ["A1", "B-2", "C3", "007", "12", "1234", "T1", "T2"]
SOURCES = {"owner": [OWNERS], "declarant": [["D4"]], "register": [list(NAMES), list(NAMES.values())]}
DIRECTORY = Directory(
    pa.concat_tables(entries(source, *map(pa.array, columns)) for source, columns in SOURCES.items()).sort_by("text"),
    {"owner": ["register"], "declarant": ["register"]},
)


@pytest.mark.parametrize(
    ("text", "firms", "skipped"),
    [
        ("A1\r\n\r\n b-2 \n007\n", "A1 B-2 007", []),
        ("Ａ１，B-2、7；", "A1 B-2 007", []),
        ("A1 B-2 X9", "A1 B-2 X9", []),
        ("['A1', \"NEW1\"]", "A1 NEW1", []),
        ("1. A1\n2) X9\n- 007\n• B-2", "A1 X9 007 B-2", []),
        ("\ufeffA\u200b1\u00a0", "A1", []),
        ("smith, jones & co.\n海通贸易(上海)有限公司", "A1 B-2", []),
        ("Nobody Trading Ltd, 99", "99", ["Nobody Trading Ltd"]),
        (" ,;\n#N/A\n-", "", []),
        ("1、A1\n2、X9", "A1 X9", []),
        ("1.A1\n2.B-2", "A1 B-2", []),
        ("（1）A1 （2）B-2", "A1 B-2", []),
        ("①A1 ②X9", "A1 X9", []),
        ("货主：A1/B-2。", "A1 B-2", ["货主"]),
        ("Smith, Jones & Co, 007, Nobody Co., Ltd.", "A1 007", ["Nobody Co., Ltd."]),
        ("12, 34\n12 34\n['12','34']\n12-34\n12.34", "12 34 12 34 12 34 1234", ["12.34"]),
        ("A1-7, D4", "A1-7 D4", []),
        # Names, with and without a legal form. Of namesakes, those in another role do not count.
        ("Old Mill Ltd\nSmith Jones", "12 A1", []),
        ("Acme GmbH; Acme Ltd; Acme", "1234 007 007|1234", []),
        ("Twin Trading", "T1|T2", []),
        ("海通贸易（上海）有限公司和恒达瑞贸易", "B-2 C3", []),
        # An id wins over the name beside it, be the id known or not.
        ("Twin Trading (T2)", "T2", []),
        ("T2, Twin Trading", "T2", []),
        ("X9 Old Mill", "X9", ["Old Mill"]),
        ("A1 and Old Mill", "A1 12", []),
        ("Firm ID\tName\nT2\tTwin Trading\nX9\tOld Mill\n\tAcme Ltd", "T2 X9 007", ["Firm ID", "Name", "Old Mill"]),
        # Amounts, row numbers and other roles' firms in a sheet, and the words of an e-mail.
        ("A1\t1234\tD4\nC3\t12,500.00\tUSD90", "A1 C3", ["1234", "D4", "12,500.00", "USD90"]),
        ("1\t1234\t550\n2\t999\t70", "1234 999", ["1", "550", "2", "70"]),
        ("A1,Smith Jones,USD90,12kg\nC3,1.5E3", "A1 C3", ["USD90", "12kg", "1.5E3"]),
        ("A1\tC3\nT1\tT2", "A1 C3 T1 T2", []),
        ("Check A1 and X9 by 15 March (ref 2024b)", "A1 X9", ["Check", "by 15 March (ref 2024b"]),
    ],
)
def test_lists_as_people_paste_them(text, firms, skipped):
    found = list(pieces(text, "owner", DIRECTORY))
    assert ["|".join(each.ids) for each in found if each.ids] == firms.split()
    assert [each.text for each in found if not each.ids] == skipped


@pytest.mark.parametrize("text", ["70310", "HS 0703.10", "0703 10 9000", "703109000"])
def test_codes_as_spreadsheets_and_tariffs_write_them(text):
    assert list(commodity_codes(text, 6))[-1] == "070310"
    assert "070310" not in commodity_codes("0703", 6)
