"""The result of a search: its best point, bound and certificate."""

from kernelsos.solver.result.analysis import is_refresh_due
from kernelsos.solver.result.assembly import compute_result
from kernelsos.solver.result.types import Bound, Result

__all__ = ["Bound", "Result", "compute_result", "is_refresh_due"]
