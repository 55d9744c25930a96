"""Matching of a cell's text to known categories."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from kernelsos.app.tables.cells import normalize_text
from kernelsos.app.tables.formulas import unescape_formula


class CategoryIndex:
    def __init__(self, categories: Sequence[str]) -> None:
        self._exact = {category: index for index, category in enumerate(categories)}
        keys = [_get_match_key(category) for category in categories]
        counts = Counter(keys)
        self._inexact = {key: index for index, key in enumerate(keys) if counts[key] == 1}

    def find_index(self, text: str) -> int | None:
        """Return the index of the category `text`, or else of the only one that differs in spelling.

        Spellings may differ in case, character width, a trailing period, or number format (2.0 for 2).
        """
        return self._exact[text] if text in self._exact else self._inexact.get(_get_match_key(text))


def _get_match_key(text: str) -> str | float:
    text = normalize_text(unescape_formula(text))
    with suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(text, text))
    return text
