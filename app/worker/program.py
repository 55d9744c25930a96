"""One run of the user's program, in its own directory and without a shell."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelsos.app.client import Asked, Point
from kernelsos.app.client.worker_loop import MAX_FAILURES
from kernelsos.app.worker.errors import SetupError
from kernelsos.app.worker.inputs import fill_placeholders, format_value, has_placeholders
from kernelsos.app.worker.layout import STDERR_FILE, STDOUT_FILE, RunLayout
from kernelsos.app.worker.outputs import OutputFile, OutputReader, read_tail
from kernelsos.app.worker.processes import has_stop_handler, terminate_on_exit, wait_for_exit
from kernelsos.app.worker.signal_wait import SignalWait
from kernelsos.app.worker.truncation import StorageMonitor
from kernelsos.solver.outcome import Outcome, create_failure

TEMPORARY_FAILURE_STATUS = 75  # EX_TEMPFAIL in sysexits.h
ERROR_TAIL_BYTES = 1500
MIN_POLL_INTERVAL, MAX_POLL_INTERVAL = 0.005, 0.1  # seconds


@dataclass(frozen=True, kw_only=True)
class Program:
    """The user's description of what to run. Paths are relative to `base_directory`."""

    command: tuple[str, ...]
    templates: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()
    output: str | None = None
    pattern: str | None = None
    constraint_patterns: tuple[str, ...] = ()
    output_patterns: Mapping[str, str] = field(default_factory=dict)  # by output name
    output_files: Mapping[str, OutputFile] = field(default_factory=dict)
    timeout: float | None = None
    max_failures: int = MAX_FAILURES
    base_directory: Path = field(default_factory=Path.cwd)

    def __post_init__(self) -> None:
        if not self.command:
            raise SetupError("the command is empty")
        if self.max_failures < 1:
            raise SetupError(f"max_failures must be above 0, not {self.max_failures}")
        if self.timeout is not None and not self.timeout > 0:
            raise SetupError(f"timeout must be above 0, not {self.timeout}")


class ProgramRunner:
    def __init__(
        self,
        program: Program,
        is_variable: Mapping[str, bool],
        inactive_values: Mapping[str, object] = {},
        needs_value: bool = True,
    ) -> None:
        """Validate `program`.

        Args:
            is_variable: Maps each parameter name to whether it takes several values.
            inactive_values: What the program gets for the parameters that a point lacks.
            needs_value: False if the job derives the value from the outputs.

        Raises:
            SetupError: `program` would fail for every point.
        """
        self.timeout, self.inactive_values, self.signal_wait = program.timeout, inactive_values, SignalWait()
        files = [source.file for source in program.output_files.values()]
        self.layout = RunLayout(
            program.base_directory, program.copies, program.templates, program.output, files
        )
        self.reader = OutputReader(
            self.layout.output,
            program.pattern,
            program.constraint_patterns,
            program.output_patterns,
            program.output_files,
            needs_value,
        )
        self.command = self.layout.resolve_command(program.command)
        uses_placeholders = has_placeholders([*self.command, *self.layout.templates.values()], is_variable)
        if program.templates and not uses_placeholders:
            raise SetupError(f"No template has a placeholder, such as {{{next(iter(is_variable))}}}.")
        self.appended_names = [] if uses_placeholders else list(is_variable)

    def evaluate_point(
        self, point: Asked, run_directory: Path, is_cancelled: Callable[[], bool]
    ) -> Outcome | None:
        """Run the program and return its outcome, or None if `is_cancelled` became true first."""
        values = {**self.inactive_values, **point["x"]}
        self.layout.prepare_directory(run_directory, point["x"], values, self.command[0])
        storage = StorageMonitor(run_directory, self.layout.result_paths)
        process = self._start_process(point["id"], values, run_directory)
        with terminate_on_exit(process):
            status = self._wait_for_status(process, storage, is_cancelled)
        if is_cancelled():
            return None
        if storage.error:
            cause = f"The output in {run_directory} may be truncated: {storage.error.strerror}."
            return create_failure(cause, temporary=True)
        return self._read_outcome(status, run_directory)

    def _start_process(
        self, evaluation_id: str, values: Point, run_directory: Path
    ) -> subprocess.Popen[bytes]:
        executable, *arguments = self.command
        arguments = [fill_placeholders(argument, values) for argument in arguments]
        arguments += [format_value(values[name]) for name in self.appended_names]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("KERNELSOS_")}
        with (
            (run_directory / STDOUT_FILE).open("wb") as stdout,
            (run_directory / STDERR_FILE).open("wb") as stderr,
        ):
            try:
                return subprocess.Popen(
                    [executable, *arguments],
                    cwd=run_directory,
                    env=environment | {"PWD": str(run_directory), "KERNELSOS_EVALUATION_ID": evaluation_id},
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise SetupError(f"Cannot start {executable}: {error}") from None

    def _wait_for_status(
        self, process: subprocess.Popen[bytes], storage: StorageMonitor, is_cancelled: Callable[[], bool]
    ) -> int | None:
        """Return the exit status, or None if the timeout or a cancellation came first."""
        start_time, poll_interval, traps_signal = time.monotonic(), MIN_POLL_INTERVAL, False
        while not wait_for_exit(process, poll_interval):
            run_time = time.monotonic() - start_time
            if is_cancelled() or (self.timeout and run_time > self.timeout):
                return None
            storage.check_during_run()
            traps_signal = traps_signal or has_stop_handler(process.pid)
            poll_interval = min(max(run_time / 10, MIN_POLL_INTERVAL), MAX_POLL_INTERVAL)
        status = process.returncode
        signal_wait = self.signal_wait.record_run(time.monotonic() - start_time, status, traps_signal)
        storage.check_after_run()
        time.sleep(signal_wait)
        return status

    def _read_outcome(self, status: int | None, run_directory: Path) -> Outcome:
        stderr_tail = read_tail(run_directory / STDERR_FILE, ERROR_TAIL_BYTES)
        if status == 0:
            outcome = self.reader.read_outcome(run_directory)
            if outcome.error is None:
                return outcome
            return create_failure(f"{outcome.error}\n{stderr_tail}".strip(), temporary=outcome.temporary)
        if status is None:
            cause = f"Timed out after {self.timeout:g} s."
        elif status > 0:
            cause = f"Exit status {status}."
        else:
            cause = f"Ended by a signal: {signal.strsignal(-status)}."
        log_tail = stderr_tail or read_tail(run_directory / STDOUT_FILE, ERROR_TAIL_BYTES)
        return create_failure(f"{cause}\n{log_tail}".strip(), temporary=status == TEMPORARY_FAILURE_STATUS)
