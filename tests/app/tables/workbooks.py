"""A minimal xlsx writer for tests."""

import io
import zipfile
from xml.sax.saxutils import escape

NAMESPACE = "http://schemas.openxmlformats.org"


def create_workbook(**sheets):
    """Return an xlsx file with the given rows on each named sheet. None is an empty cell."""
    content, entries, relationships = io.BytesIO(), "", ""
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, (name, rows) in enumerate(sheets.items(), start=1):
            entries += f'<sheet name="{name}" sheetId="{number}" r:id="r{number}"/>'
            relationships += (
                f'<Relationship Id="r{number}" Target="worksheets/sheet{number}.xml" '
                f'Type="{NAMESPACE}/officeDocument/2006/relationships/worksheet"/>'
            )
            data = "".join(format_row(line, row) for line, row in enumerate(rows, start=1))
            archive.writestr(
                f"xl/worksheets/sheet{number}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{NAMESPACE}/officeDocument/2006/relationships">'
            f"<sheets>{entries}</sheets></workbook>",
        )
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{relationships}</Relationships>")
        archive.writestr(
            "_rels/.rels",
            '<Relationships><Relationship Id="r" Target="xl/workbook.xml" '
            f'Type="{NAMESPACE}/officeDocument/2006/relationships/officeDocument"/></Relationships>',
        )
    return content.getvalue()


def format_row(line, row):
    cells = ""
    for column, value in zip("ABCDEFGH", row, strict=False):
        if isinstance(value, str):
            cells += f'<c r="{column}{line}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        elif value is not None:
            cells += f'<c r="{column}{line}"><v>{value!r}</v></c>'
    return f'<row r="{line}">{cells}</row>'
