"""Detection of a text file's cell separator, and of text formats that are not supported."""

import csv
import io
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.tables.header import (
    COMMENT_LINE,
    NUMBER,
    SAMPLE_RECORDS,
    Record,
    find_modal_width,
    normalize_name,
    split_comments,
)

SEPARATORS = "\t;,|"  # on a tie the earlier wins, since commas also occur in numbers
WHITESPACE = " "  # any run of spaces and tabs
FORMAT_SAMPLE_CHARACTERS = 2**16
UNSUPPORTED_FORMATS = {
    "ARFF": re.compile(r"\A(?:[ \t]*+(?:%.*+)?\n)*+[ \t]*@relation\s", re.IGNORECASE),
    "libsvm": re.compile(r"\A(?:(?:#.*+)?\n)*+[-+\d.,e]++(?:[ \t]++(?:qid|\d++):[-+\d.eE]++)++(?:\s|\Z)"),
}


def reject_unsupported_format(text: str, *, has_header: bool) -> None:
    """Raise InvalidRequestError if `text`, the start of a file, is not a delimited table."""
    sample = text[:FORMAT_SAMPLE_CHARACTERS]
    if "\0" in sample.partition("\n")[0]:
        raise InvalidRequestError(
            "the first line contains NUL characters. For UTF-16 text, set `encoding` to 'utf-16-le'", "file"
        )
    for name, pattern in UNSUPPORTED_FORMATS.items():
        # Without a header, "1 12:30" may be a number and a time.
        if pattern.match(sample) and (has_header or name == "ARFF"):
            raise InvalidRequestError(
                f"the file is in {name} format; convert it to CSV with a header", "file"
            )


def find_separator(text: str, names: Collection[str]) -> tuple[str, list[Record]]:
    """Return the separator that gives most lines of `text` an equal width, and the first records under it."""
    stream = io.StringIO(text)
    splits = {separator: _split_records(stream, separator) for separator in SEPARATORS + WHITESPACE}
    counts = {
        separator: find_modal_width(split_comments(records)[1])[0] for separator, records in splits.items()
    }
    separator = max(SEPARATORS, key=counts.__getitem__)
    keys = set(map(normalize_name, names))
    if counts[WHITESPACE] > counts[separator] and _is_space_aligned(
        splits[WHITESPACE], counts[separator], keys
    ):
        separator = WHITESPACE
    if len(keys) == 1:
        # If the only expected name is alone on its line, the table has one column and its commas are decimal.
        has_name = (record for record in splits[separator] if keys & set(map(normalize_name, record.cells)))
        widths = {len(record.cells) for record in has_name}
        is_whole_line = any(normalize_name(record.cells[0]) in keys for record in splits[SEPARATORS[0]])
        if widths == {1} or (not widths and is_whole_line):
            separator = SEPARATORS[0]
    return separator, splits[separator]


def normalize_whitespace(line: str) -> str:
    """Return `line` with single spaces between its cells. Quoted cells keep their spaces."""
    return (line.replace("\t", " ").strip() if '"' in line else " ".join(line.split())) + "\n"


def _split_records(stream: io.StringIO, separator: str) -> list[Record]:
    stream.seek(0)
    lines: Iterable[str] = map(normalize_whitespace, stream) if separator == WHITESPACE else stream
    reader, records = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):
        for row in islice(filter(lambda row: "".join(row).strip(), reader), SAMPLE_RECORDS):
            cells = [cell.strip() for cell in row]
            is_comment = separator == WHITESPACE and cells[0].startswith(("#", "%"))
            records.append(Record(reader.line_num, _join_comment_words(cells) if is_comment else cells))
    return records


def _join_comment_words(words: list[str]) -> list[str]:
    """Attach the comment mark to the first name, and units such as (K) to the name before them."""
    cells = words[:1]
    for word in words[1:]:
        if not cells[-1].strip("#%") or cells[-1].endswith("@") or word.startswith(("(", "[", "@")):
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    return cells


def _is_space_aligned(records: list[Record], delimited_count: int, keys: set[str]) -> bool:
    """Return whether the spaces in `records` separate cells, rather than the words of a cell."""
    body = [record for record in split_comments(records)[1] if not COMMENT_LINE.match(record.cells[0])]
    rows = body[len(body) // 2 :]
    if delimited_count:  # acceptable only if the other separator is a decimal comma
        cells = [cell for row in rows for cell in row.cells]
        marked = [cell for cell in cells if any(separator in cell for separator in SEPARATORS)]
        if not all(NUMBER.fullmatch(cell) and cell.count(",") == 1 for cell in marked):
            return False
    has_names = any(len(keys.intersection(map(normalize_name, record.cells))) > 1 for record in records)
    return has_names or 2 * sum(row.has_number for row in rows) > len(rows)
