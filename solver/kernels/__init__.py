"""The kernels of the whole product."""

from kernelsos.solver.kernels.families import (
    Gaussian,
    Kernel,
    Polynomial,
    Radial,
    Sobolev,
    compute_squared_distances,
    create_kernel,
)

__all__ = [
    "Gaussian",
    "Kernel",
    "Polynomial",
    "Radial",
    "Sobolev",
    "compute_squared_distances",
    "create_kernel",
]
