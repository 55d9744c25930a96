"""Signals, and the termination of a program's process group even if the worker is killed first."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

KILL_DELAY = 5  # seconds between SIGTERM and SIGKILL

# Waits for EOF on stdin, then sends each argument as a signal to process group $0, one per second.
WATCHDOG_SCRIPT = 'read _; for signal; do kill -s "$signal" -- "-$0" || exit; sleep 1; done'


def _find_signals(*names: str) -> list[signal.Signals]:
    return [number for number in signal.Signals if number.name in names]


# What terminals and schedulers send to end a job, or to announce its time limit.
STOP_SIGNALS = _find_signals("SIGTERM", "SIGINT", "SIGHUP", "SIGXCPU", "SIGUSR1", "SIGUSR2")
# Python, bash and gfortran install handlers for these in every program.
RUNTIME_SIGNALS = _find_signals("SIGINT", "SIGXCPU")


@contextmanager
def terminate_on_exit(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Terminate the process group of `process`, a session leader, when the block or this process exits."""
    with ExitStack() as stack:
        try:
            if sys.platform != "win32":
                with suppress(OSError):  # without /bin/sh, the program runs with no watchdog
                    stack.callback(stack.enter_context(_start_watchdog(process.pid)).kill)
            yield
        finally:
            _terminate_group(process)


def wait_for_exit(process: subprocess.Popen[bytes], timeout: float) -> bool:
    """Return whether `process` exited within `timeout` seconds."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout)
    return process.returncode is not None


def has_stop_handler(pid: int) -> bool:
    """Return whether the process traps a stop signal outside `RUNTIME_SIGNALS`. Only Linux reports it."""
    with suppress(OSError):
        if match := re.search(rb"^SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_bytes(), re.MULTILINE):
            mask = int(match[1], 16)
            return any(mask >> (number - 1) & 1 for number in STOP_SIGNALS if number not in RUNTIME_SIGNALS)
    return False


def _start_watchdog(process_group: int) -> subprocess.Popen[bytes]:
    """Start a shell whose stdin only this process holds, so that it reads EOF however this process dies."""
    signals = "TERM", *["0"] * (KILL_DELAY - 1), "KILL"
    return subprocess.Popen(
        ["/bin/sh", "-c", WATCHDOG_SCRIPT, str(process_group), *signals],
        env={"PATH": os.environ.get("PATH", os.defpath)},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _terminate_group(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        process.kill()
    else:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)
            wait_for_exit(process, KILL_DELAY)
