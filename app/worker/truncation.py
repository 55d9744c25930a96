"""Detection of output that was truncated by a full disk, a quota or a file size limit.

Many programs ignore write errors and exit 0, which leaves an early iterate as the last value in the log.
Copying stdout through a pipe would expose those errors, but Node.js drops piped output at `process.exit`.
"""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PROBE_BYTES = 2**16


class StorageMonitor:
    """Records in `error` why a write to one of `result_paths` in `run_directory`, may have failed."""

    def __init__(self, run_directory: Path, result_paths: Iterable[Path]) -> None:
        self.run_directory, self.paths = run_directory, [run_directory / path for path in result_paths]
        self.error: OSError | None = None

    def check_during_run(self) -> None:
        """Detect a full disk cheaply, as the program may delete its scratch files before it exits."""
        with suppress(OSError):
            usage = shutil.disk_usage(self.run_directory)
            if self.error is None and usage.free < PROBE_BYTES < usage.total:
                self._write_probe()

    def check_after_run(self) -> None:
        if sys.platform != "win32":
            import resource

            size_limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
            if any(path.is_file() and 0 <= size_limit <= path.stat().st_size for path in self.paths):
                self.error = OSError(errno.EFBIG, os.strerror(errno.EFBIG))
        self._write_probe()

    def _write_probe(self) -> None:
        try:
            with tempfile.TemporaryFile(dir=self.run_directory) as probe:
                probe.write(os.urandom(PROBE_BYTES))  # incompressible
                probe.flush()
                os.fsync(probe.fileno())  # NFS may report a full disk only here
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                self.error = error
