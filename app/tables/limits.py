"""Size limits of a table."""

from dataclasses import dataclass
from typing import Self

from kernelsos.app.errors import TooLargeError
from kernelsos.app.settings import Settings

MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class Limits:
    rows: int = 2**32
    unpacked_bytes: int = 2**32
    columns: int = MAX_COLUMNS

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Return the limits of a table for training or prediction."""
        return cls(settings.max_rows, settings.max_unpacked_bytes)

    def check_size(self, *, rows: int = 0, columns: int = 0, unpacked_bytes: int = 0) -> None:
        """Raise TooLargeError if a size exceeds its limit. Call it before allocating memory for that size."""
        if rows > self.rows:
            raise TooLargeError(f"the table has more than {self.rows:,} rows", field="file")
        for limit in (MAX_COLUMNS, self.columns):
            if columns > limit:
                raise TooLargeError(f"the table has more than {limit:,} columns", field="file")
        if unpacked_bytes > self.unpacked_bytes:
            raise TooLargeError(f"the file unpacks to more than {self.unpacked_bytes:,} bytes", field="file")
