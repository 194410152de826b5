import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core.report_blocks import Chart, Note, Table
from risk_pipeline.reports import images
from risk_pipeline.reports.charts import drawn
from risk_pipeline.reports.markdown import markdown
from risk_pipeline.reports.page import Verdict, amended, render
from risk_pipeline.reports.saved_blocks import from_json, to_json
from risk_pipeline.reports.text import cells

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
KINDS = ["line", "bar", "ranking", "intervals", "scatter", "bins", "heat"]
ODD = ["<b>&x", r"$\frac{$", "信用等级", "_a\x01b"]
FRAME = pd.DataFrame({"name": ODD, "a": [1, 2, 3, 4], "b": [0.1, np.nan, -0.3, np.inf], "s": [1, 1, 2, None]})


def texts(chart):
    svg = base64.b64decode(images.image(chart).split(",")[1])
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text_in_every_kind_of_chart(kind):
    assert {*ODD[:3], "_a b"} <= set(texts(Chart("t", kind, FRAME, "name", ["a", "b"], low="b", high="a")))


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_frames_are_drawn(kind):
    frames = [
        FRAME.head(1),
        FRAME.assign(a=0),
        FRAME.assign(s=pd.Timestamp("2024-01-01")),
        FRAME.assign(a=np.inf),
    ]
    for frame in [*frames, FRAME.convert_dtypes()]:
        assert texts(Chart("t", kind, frame, "s", ["a"], series="name", diagonal=True, percent=["a"]))
    assert "Nothing to draw" in render("t", "", [], {"s": [Chart("t", kind, FRAME.head(0), "s", ["a"])]}, [])


def test_marks_lie_where_the_axes_say():
    frame = pd.DataFrame({"x": [0, 5, 10], "early_auc": [0.5, 0.6, 1.0]})
    shapes = drawn(Chart("t", "line", frame, "x", ["early_auc"], limits=[0.8])).shapes
    labels = {shape.text: shape.points[0] for shape in shapes if shape.kind == "text"}
    [dots], [limit] = (
        [shape for shape in shapes if is_it(shape)]
        for is_it in (lambda s: s.kind == "dots" and len(s.points) > 1, lambda s: s.dashed)
    )
    assert dots.points[:, 1] == pytest.approx([labels[text][1] for text in ("0.5", "0.6", "1")])
    assert dots.points[[0, 2], 0] == pytest.approx([labels[text][0] for text in ("0", "10")])
    assert limit.points[0, 1] == pytest.approx(labels["0.8"][1]) and "early AUC" in labels


def test_a_chart_can_be_a_png():
    assert images.png(Chart("t", "bins", FRAME.head(2), "name", ["a", "b"])).startswith(b"\x89PNG")


def test_amending_a_page_equals_drawing_it_anew():
    def page(word, verdict):
        sections = {"<a> -->": [Note(word)], "b": [Chart("c", "bar", FRAME, "name", ["a"]), Note("<!--end-->")]}
        return render("t", "", [], sections, [], None, verdict)

    old, new = Verdict("good", "It scores.", {}), Verdict("bad", r"Held \1 back.", {"Why?": ["Run `accept <x>`."]})
    assert amended(page("old", old), new, {"<a> -->": [Note("new")]}) == page("new", new)
    assert "<code>accept &lt;x&gt;</code>" in amended(page("old", None), new)


def test_saved_blocks_draw_the_same_page():
    frame = FRAME.assign(day=pd.Timestamp("2024-01-01"), n=pd.array([1, None, 3, 4]), yes=True)
    sections = {"s": [Note("n", True), Table("t", frame, percent=["b"]), Chart("c", "bar", frame, "name", ["a"])]}
    assert render("t", "", [], from_json(to_json(sections)), []) == render("t", "", [], sections, [])


def test_a_long_ranking_keeps_its_largest_and_says_so():
    frame = pd.DataFrame({"name": [f"c{i}" for i in range(100)], "v": np.arange(100) - 70.2})
    shown = images.legible(Chart("t", "ranking", frame, "name", ["v"]))
    assert shown.frame["name"].tolist() == [f"c{i}" for i in range(30)] and "30 of 100" in shown.note


def test_user_text_is_escaped_and_the_page_stands_alone():
    tag = '"><script>alert(1)</script>'
    frame = pd.DataFrame({tag: [tag], "v": [1]})
    blocks = [Note(tag, True), Table(tag, frame, tag), Chart(tag, "bar", frame, tag, ["v"], tag)]
    page = render(tag, tag, [(tag, tag, tag)], {tag: blocks}, [tag], tag)
    assert "<script" not in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert not re.search(r"(?<!\\)<", markdown(blocks, tag))


def test_look_ahead_marks_every_tile_table_and_chart():
    sections = {"s": [Table("t", FRAME), Chart("c", "bar", FRAME, "name", ["a"])]}
    page = render("t", "", [("AUC", "0.9", "")], sections, [], "Aggregates see the future.")
    assert all("<mark" in title for title in re.findall(r"<(?:dt|h3)>.*", page)) and page.count("<mark") == 4
    assert "<mark" not in render("t", "", [("AUC", "0.9", "")], sections, [])


def test_warnings_rise_to_the_top_once():
    page = render("t", "", [], {"s": [Note("first", True), Note("second", True), Note("third")]}, ["first"])
    assert re.findall(r"first|second|third", page[page.index("<main") : page.index("<section")]) == [
        "first",
        "second",
    ]


def test_long_tables_fold_on_the_page_and_are_cut_in_markdown():
    table = Table("t", pd.DataFrame({"column": [f"a|{i}" for i in range(400)]}))
    page = render("t", "", [], {"s": [table]}, [])
    assert page.count('<tr class="folded"') == 392 and "a|399" in page
    assert "| a\\|39 |\n\nThe first 40 of 400 rows." in markdown([table])
    whole = Table("t", table.frame, fold=False)
    assert '<tr class="folded"' not in render("t", "", [], {"s": [whole]}, []) and "a\\|399" in markdown([whole])


@pytest.mark.parametrize(
    ("values", "percent", "expected"),
    [
        ([0.5, 0.123, None], True, ["50.0%", "12.3%", "–"]),
        ([0.5, 1e-8, -0.0], False, ["0.500", "<0.001", "0.000"]),
        ([5e4, 6e4, 7e4, 1.24, 2.0], False, ["50,000", "60,000", "70,000", "1.24", "2"]),
        ([1168, 2019], False, ["1,168", "2,019"]),
        ([9e-05, 0.0004], False, ["0.00009", "0.00040"]),
        ([0.3, 0.2, -0.0001], False, ["0.300", "0.200", "0.000"]),
        ([2**60 + 1, 3], False, ["1,152,921,504,606,846,977", "3"]),
        (["[9e-05, 1.5e-04)", "1e-05"], False, ["[0.00009, 0.00015)", "1e-05"]),
        ([True, False], False, ["yes", "no"]),
        ([np.inf, 1.5], False, ["inf", "1.500"]),
    ],
)
def test_cells(values, percent, expected):
    assert cells(pd.Series(values), percent) == expected
