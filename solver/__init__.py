"""The mathematics of kernelsos. Names load on first use, so that the command line starts at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelsos.solver.calibrate import least_squares as least_squares
    from kernelsos.solver.learning.estimators import KernelLogisticRegression as KernelLogisticRegression
    from kernelsos.solver.learning.estimators import KernelRidgeRegression as KernelRidgeRegression
    from kernelsos.solver.learning.estimators import NonNegativeRegression as NonNegativeRegression
    from kernelsos.solver.optimize import minimize as minimize
    from kernelsos.solver.optimizer import Optimizer as Optimizer
    from kernelsos.solver.problem import Parameter as Parameter
    from kernelsos.solver.sdp import solve_sdp as solve_sdp

_MODULES = {
    "minimize": "optimize",
    "least_squares": "calibrate",
    "Optimizer": "optimizer",
    "Parameter": "problem",
    "solve_sdp": "sdp",
    "KernelLogisticRegression": "learning.estimators",
    "KernelRidgeRegression": "learning.estimators",
    "NonNegativeRegression": "learning.estimators",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
