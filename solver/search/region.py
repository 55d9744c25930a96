"""The geometry of an ellipsoidal trust region in the unit cube."""

from dataclasses import dataclass

import numpy as np

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.problem import Space


@dataclass(frozen=True)
class TrustRegion:
    """The points u of `space` with ‖(u − center)·metric‖ ≤ radius. The metric's columns are orthogonal."""

    space: Space
    center: Floats
    metric: Floats
    radius: float

    def compute_distances(self, u: Floats, origin: Floats | None = None) -> Floats:
        """Return the distances of the rows of `u` from `origin`, by default the center, in the metric."""
        mapped: Floats = (u - (self.center if origin is None else origin)) @ self.metric
        squares: Floats = np.square(mapped).sum(axis=-1)
        return np.sqrt(squares)

    def compute_axes(self, free: Bools | None = None) -> Floats:
        """Return the semi-axes, in rows, of the ellipsoid or of its slice along the `free` coordinates."""
        if free is None or free.all():
            squared_norms: Floats = np.square(self.metric).sum(axis=0)
            return self.radius * (self.metric / squared_norms).T
        directions, lengths, _ = np.linalg.svd(self.metric[free], full_matrices=False)
        axes = np.zeros((len(lengths), len(free)))
        axes[:, free] = self.radius * (directions / lengths).T
        return axes

    def sample_points(self, count: int, fraction: float, rng: np.random.Generator) -> Floats:
        """Draw Gaussian points at about `fraction` of the radius, projected on to the space."""
        samples = rng.normal(size=(count, self.space.dim)) * (fraction / np.sqrt(self.space.dim))
        return self.space.project_unit(self.center + samples @ self.compute_axes())

    def linearize_boundaries(
        self, origin: Floats, axes: Floats, radius: float
    ) -> tuple[Floats, Floats, Bools]:
        """Return the faces and linear constraints that origin + w·axes can reach with ‖w‖ ≤ `radius`.

        Returns:
            (A, b, is_equality) for A·w ≤ b, with rows of unit length.
        """
        normals, below, above = self.space.linearize_constraints(origin)
        is_equality: Bools = below + above == 0
        matrix: Floats = np.vstack([axes.T, -axes.T, normals @ axes.T, -normals @ axes.T])
        lower_slacks: Floats = np.where(is_equality, np.inf, below)
        slacks: Floats = np.concatenate([1 - origin, origin, above, lower_slacks])
        is_equality = np.pad(is_equality, (2 * len(origin), len(below)))
        norms: Floats = np.linalg.norm(matrix, axis=1)
        kept: Bools = (slacks < radius * norms) & (norms > 0)
        return matrix[kept] / norms[kept, None], slacks[kept] / norms[kept], is_equality[kept]
