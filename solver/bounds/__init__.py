"""Lower bounds on the minimum: statistical by default, and proven under the user's assumptions."""

from kernelsos.solver.bounds.tightening import propose_tightening_point

__all__ = ["propose_tightening_point"]
