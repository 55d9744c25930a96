"""Results that the service has not acknowledged yet, stored as one JSON file each."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from kernelsos.app.client import Asked
from kernelsos.solver.outcome import Outcome, parse_outcome

OUTBOX_FORMAT = 1


class Outbox:
    """Several workers may share `directory`, and each delivers the entries that it finds there."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)

    def save_outcome(self, point: Asked, outcome: Outcome, run_directory: Path) -> None:
        """Write the entry atomically. A write error is ignored, as the result can still be sent."""
        temporary_path = run_directory / "outcome.draft"
        entry = {"format": OUTBOX_FORMAT, "id": point["id"], "x": point["x"], "outcome": outcome.to_json()}
        with suppress(OSError):
            with temporary_path.open("w") as file:
                json.dump(entry, file)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(self._get_path(point))

    def find_outcome(self, point: Asked) -> Outcome | None:
        entry = _read_entry(self._get_path(point))
        return entry[1] if entry else None

    def list_entries(self) -> Iterator[tuple[Asked, Outcome]]:
        return filter(None, map(_read_entry, sorted(self.directory.glob("*.json"))))

    def remove_entry(self, point: Asked) -> None:
        self._get_path(point).unlink(missing_ok=True)

    def _get_path(self, point: Asked) -> Path:
        return self.directory / f"{quote(point['id'], safe='')}.json"


def _read_entry(path: Path) -> tuple[Asked, Outcome] | None:
    """Return None if another worker removed the entry, or if it is corrupt. Its point is then run again."""
    try:
        entry = json.loads(path.read_bytes())
        return {"id": entry["id"], "x": entry["x"]}, parse_outcome(entry["outcome"])
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None
