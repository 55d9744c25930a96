"""How long the worker waits for its own stop signal before it accepts a program's result.

A scheduler signals the program and the worker in either order, and a program that traps the signal can print
an unfinished value and exit 0.
"""

from kernelsos.app.worker.processes import STOP_SIGNALS

MAX_WAIT = 1.0  # seconds
WAIT_FRACTION = 0.25  # of the run time, if the program traps no stop signal


class SignalWait:
    def __init__(self) -> None:
        self.max_run_time: float | None = None

    def record_run(self, run_time: float, status: int, traps_signal: bool) -> float:
        """Record a run that ended with `status`, and return the wait for its result in seconds.

        A signal shortens the run that it interrupts. So a program that traps one is held for its longest
        run time so far, and for `MAX_WAIT` while there is no earlier run.
        """
        is_first_run = self.max_run_time is None
        self.max_run_time = max(self.max_run_time or 0, run_time)
        if -status in STOP_SIGNALS or status - 128 in STOP_SIGNALS or (traps_signal and is_first_run):
            return MAX_WAIT
        return min(self.max_run_time if traps_signal else WAIT_FRACTION * run_time, MAX_WAIT)
