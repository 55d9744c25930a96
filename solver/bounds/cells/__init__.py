"""Proven bounds from a Lipschitz constant or a curvature, by branch and bound.

The cells with the lowest bounds are bisected repeatedly. The minimum of the cells' bounds is valid at any
iteration, and the bisection tree with each cell's witnesses is the proof.
"""

from kernelsos.solver.bounds.cells.proof import compute_cells_bound

__all__ = ["compute_cells_bound"]
