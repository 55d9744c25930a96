"""What is to be optimized, and what has been evaluated so far."""

from kernelsos.solver.problem.definition import Assumptions, KsosSettings, Problem
from kernelsos.solver.problem.history import History
from kernelsos.solver.problem.outputs import Output
from kernelsos.solver.problem.parameter import Parameter
from kernelsos.solver.problem.space import LinearConstraint, Space

__all__ = [
    "Assumptions",
    "History",
    "KsosSettings",
    "LinearConstraint",
    "Output",
    "Parameter",
    "Problem",
    "Space",
]
