"""Runs an external program as a job's objective, with outbound connections only."""

from kernelsos.app.worker.errors import SetupError
from kernelsos.app.worker.loop import Worker
from kernelsos.app.worker.outputs import OutputFile
from kernelsos.app.worker.program import Program

__all__ = ["OutputFile", "Program", "SetupError", "Worker"]
