"""A proven bound for an objective that is a polynomial of known degree."""

from kernelsos.solver.bounds.polynomial.design import propose_polynomial_points
from kernelsos.solver.bounds.polynomial.proof import compute_polynomial_bound

__all__ = ["compute_polynomial_bound", "propose_polynomial_points"]
