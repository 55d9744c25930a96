"""Escaping of text that a spreadsheet would evaluate as a formula."""

import re
from typing import Any

FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")


def escape_formula(cell: Any) -> Any:
    """Prefix `cell` with an apostrophe if it is text that a spreadsheet would evaluate."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def unescape_formula(text: str) -> str:
    """Invert `escape_formula`."""
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text
