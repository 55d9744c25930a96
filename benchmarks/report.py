"""Results as Markdown, ready for the docs."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, flushing each row as `rows` yields it."""

    def print_row(cells: Sequence[object]) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print_row(header)
    print("|" + "---|" * len(header))
    for row in rows:
        print_row(row)
    print()
