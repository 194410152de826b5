"""Report blocks as an editable Word document: real headings and tables, with charts as pictures."""

import io
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from xml.sax.saxutils import escape

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Mm, Pt, RGBColor

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.reports import text as texts
from risk_pipeline.reports.images import has_values, png

W = nsdecls("w")
INK = RGBColor(0x1F, 0x3A, 0x5F)
PAGE_WIDTH = 9638  # between the margins of A4, in twentieths of a point
LETTER, PADDING = 88, 170  # a letter's width in a table, and a cell's margins
SMALLEST = 0.8  # a wide table is set in type down to this share of the usual size, before it is cut into parts
LONGEST_LINE, LONGEST_WORD = 48, 30  # in letters, for the widths of columns
MOST_ROWS = 400
KEPT_WHOLE = 14  # a table of so many rows is not broken over two pages
UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")  # XML cannot hold these
STYLES = f"""<w:styles {W}>
  <w:style w:type="paragraph" w:customStyle="1" w:styleId="TableText"><w:name w:val="Table Text"/>
    <w:basedOn w:val="Normal"/><w:pPr><w:spacing w:before="30" w:after="30" w:line="240" w:lineRule="auto"/></w:pPr>
    <w:rPr><w:sz w:val="16"/></w:rPr></w:style>
  <w:style w:type="paragraph" w:customStyle="1" w:styleId="Remark"><w:name w:val="Remark"/>
    <w:basedOn w:val="Normal"/><w:pPr><w:spacing w:before="60" w:after="140"/></w:pPr>
    <w:rPr><w:color w:val="555555"/><w:sz w:val="17"/></w:rPr></w:style>
  <w:style w:type="table" w:customStyle="1" w:styleId="Figures"><w:name w:val="Figures"/>
    <w:tblPr><w:tblBorders><w:bottom w:val="single" w:sz="4" w:color="BBBBBB"/>
      <w:insideH w:val="single" w:sz="4" w:color="DDDDDD"/></w:tblBorders>
      <w:tblCellMar><w:left w:w="70" w:type="dxa"/><w:right w:w="70" w:type="dxa"/></w:tblCellMar></w:tblPr></w:style>
</w:styles>"""


def _clean(text: str) -> str:
    return UNWRITABLE.sub(" ", text)


class WordWriter:
    def __init__(self, title: str, footer: str) -> None:
        self._document = document = docx.Document()
        page = document.sections[0]
        page.page_width, page.page_height = Mm(210), Mm(297)
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(20)
        document.styles.element.extend(parse_xml(STYLES))
        body = document.styles["Normal"]
        body.font.name, body.font.size, body.paragraph_format.space_after = "Calibri", Pt(10), Pt(6)
        body.paragraph_format.space_before = Pt(3)
        for name in ("Title", "Heading 1", "Heading 2", "Caption"):
            document.styles[name].font.color.rgb = INK
        caption = document.styles["Caption"].paragraph_format
        caption.keep_with_next, caption.space_before, caption.space_after = True, Pt(8), Pt(3)
        document.core_properties.title, document.core_properties.comments = _clean(title)[:250], ""
        document.core_properties.author = "risk-pipeline"
        line = page.footer.paragraphs[0]
        line.text, line.style = _clean(f"{footer} · page "), "Remark"
        line._p.append(parse_xml(f'<w:fldSimple {W} w:instr="PAGE"><w:r><w:t>1</w:t></w:r></w:fldSimple>'))
        self.paragraph(title, "Title")

    def paragraph(self, text: str, style: str = "Normal", keep_with_next: bool | None = None) -> None:
        """Words between backticks are set as code."""
        paragraph = self._document.add_paragraph(style=style)
        paragraph.paragraph_format.keep_with_next = keep_with_next
        for position, piece in enumerate(_clean(text).split("`")):
            paragraph.add_run(piece).font.name = "Consolas" if position % 2 else None

    def heading(self, text: str, level: int = 1, new_page: bool = False) -> None:
        self._document.add_heading(_clean(text), level).paragraph_format.page_break_before = new_page

    def bullets(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.paragraph(text, "List Bullet")

    def code(self, text: str) -> None:
        self._document.add_paragraph(style="Table Text").add_run(_clean(text)).font.name = "Consolas"

    def blocks(self, blocks: Iterable[ReportBlock]) -> None:
        for kind, alike in groupby(blocks, type):
            if kind is Chart:
                charts = [chart for chart in alike if isinstance(chart, Chart) and has_values(chart)]
                for first in range(0, len(charts), 2):
                    self._side_by_side(charts[first : first + 2])
            for block in () if kind is Chart else alike:
                if isinstance(block, Note):
                    self.paragraph(("Warning: " if block.warning else "") + block.text)
                elif isinstance(block, Table) and len(block.frame):
                    self._table(block)

    def _side_by_side(self, charts: list[Chart]) -> None:
        row = self._document.add_table(1, len(charts)).rows[0]
        row._tr.get_or_add_trPr().append(parse_xml(f"<w:cantSplit {W}/>"))
        for chart, cell in zip(charts, row.cells, strict=True):
            title = cell.paragraphs[0]
            title.text, title.style = _clean(chart.title), "Caption"
            title.paragraph_format.keep_with_next = False  # which would tie the row to the next one
            picture = cell.add_paragraph().add_run().add_picture(io.BytesIO(png(chart)))
            scale = min(Mm(81 if len(charts) > 1 else 105) / picture.width, Mm(200) / picture.height)
            picture.width, picture.height = round(picture.width * scale), round(picture.height * scale)
            picture._inline.docPr.set("descr", _clean(chart.title))
            cell.add_paragraph(_clean(chart.note.replace("`", "")), "Remark")

    def _table(self, table: Table) -> None:
        """One that is too wide for the page comes in parts, each with the columns that name its lines."""
        header, rows = list(map(str, table.frame.columns)), texts.rows(table, MOST_ROWS)
        numeric = [texts.is_number(column) for _, column in table.frame.items()]
        names = list(range(min(max(numeric.index(True) if any(numeric) else 1, 1), 3)))
        least, parts = _least_widths(header, rows), [names[:]]
        for position in range(len(names), len(header)):
            if parts[-1] != names and sum(least[each] for each in (*parts[-1], position)) * SMALLEST > PAGE_WIDTH:
                parts.append(names[:])
            parts[-1].append(position)
        for part in parts:
            self.paragraph(table.title + " (continued)" * (part is not parts[0]), "Caption")
            lines = [[line[each] for each in part] for line in (header, *rows)]
            self.grid(lines[0], lines[1:], [numeric[each] for each in part])
        cut = f"The first {MOST_ROWS} of {len(table.frame):,} lines are shown. " * (len(table.frame) > MOST_ROWS)
        if cut or table.note:
            self.paragraph(cut + table.note, "Remark")

    def grid(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool] = (), height_mm: int = 0
    ) -> None:
        """The XML is written in one piece, since python-docx takes about a millisecond for each cell."""
        widths = _widths(header, rows)
        scale = max(PAGE_WIDTH / sum(_least_widths(header, rows)), SMALLEST)
        size = f'<w:sz w:val="{int(16 * scale)}"/>' * (scale < 1)
        widths = [PAGE_WIDTH // len(header)] * len(header) if height_mm else widths

        def line(values: Sequence[str], is_header: bool, keep_with_next: bool) -> str:
            shade = '<w:shd w:val="clear" w:fill="E8EDF3"/>' * is_header
            cells = "".join(
                f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{shade}<w:vAlign w:val="center"/></w:tcPr>'
                f'<w:p><w:pPr><w:pStyle w:val="TableText"/>{"<w:keepNext/>" * keep_with_next}'
                f'<w:jc w:val="{"right" if is_number else "left"}"/></w:pPr>'
                f"<w:r><w:rPr>{'<w:b/>' * is_header}{size}</w:rPr>"
                f'<w:t xml:space="preserve">{escape(_clean(value))}</w:t></w:r></w:p></w:tc>'
                for value, width, is_number in zip(values, widths, numeric or [False] * len(widths), strict=True)
            )
            kind = "<w:tblHeader/>" if is_header else f'<w:trHeight w:val="{height_mm * 57}"/>' * bool(height_mm)
            return f"<w:tr><w:trPr><w:cantSplit/>{kind}</w:trPr>{cells}</w:tr>"

        joined = len(rows) - 1 if len(rows) <= KEPT_WHOLE else 2
        lines = [line(header, True, True)] * any(header) + [
            line(row, False, at < joined) for at, row in enumerate(rows)
        ]
        columns = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
        table = parse_xml(
            f'<w:tbl {W}><w:tblPr><w:tblStyle w:val="Figures"/><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
            f'<w:tblLayout w:type="fixed"/></w:tblPr><w:tblGrid>{columns}</w:tblGrid>{"".join(lines)}</w:tbl>'
        )
        self._document.element.body.sectPr.addprevious(table)

    def saved(self) -> bytes:
        self._document.save(file := io.BytesIO())
        return file.getvalue()


def _least_widths(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    """Room for each column's longest word."""
    words = ([word for text in column for word in text.split()] for column in zip(header, *rows, strict=True))
    return [PADDING + LETTER * min(max(map(texts.width, each), default=1), LONGEST_WORD) for each in words]


def _widths(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    """What the longest words leave of the page goes to the columns with longer lines."""
    least, most = _least_widths(header, rows), []
    for low, (title, *values) in zip(least, zip(header, *rows, strict=True), strict=True):
        longest = max(min(texts.width(title), LONGEST_WORD), *map(texts.width, values), 0)
        most.append(max(low, PADDING + LETTER * min(longest, LONGEST_LINE * (2 if len(header) < 3 else 1))))
    if sum(least) >= PAGE_WIDTH:
        return [width * PAGE_WIDTH // sum(least) for width in least]
    share = min(1, (PAGE_WIDTH - sum(least)) / max(sum(most) - sum(least), 1))
    return [round(low + share * (high - low)) for low, high in zip(least, most, strict=True)]
