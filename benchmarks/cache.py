"""Finished runs are kept on disk, so that an interrupted benchmark resumes."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
CACHE_DIRECTORY = ROOT / "benchmarks" / ".cache"


def hash_sources(*directories: str) -> str:
    """Hash the Python files in `directories`, for the cache key of a run that depends on them."""
    sources = sorted(path for directory in directories for path in (ROOT / directory).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]


def compute_cached(key: str, compute: Callable[[], Any]) -> Any:
    """Return the JSON result of `compute`, cached under `key`. Slashes in `key` create subdirectories."""
    path = CACHE_DIRECTORY / f"{key}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(".partial")
        temporary_path.write_text(json.dumps(compute()))
        temporary_path.replace(path)
    return json.loads(path.read_text())
