"""Choosing the points to evaluate. docs/method.md describes the algorithm."""

from kernelsos.solver.search.incumbent import Incumbent, select_incumbent
from kernelsos.solver.search.loop import Proposal, ask
from kernelsos.solver.search.options import SearchOptions
from kernelsos.solver.search.repair import check_space

__all__ = ["Incumbent", "Proposal", "SearchOptions", "ask", "check_space", "select_incumbent"]
