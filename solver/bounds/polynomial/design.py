"""The experimental design for a polynomial's proof."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial import KDTree

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.bounds.polynomial import chebyshev
from kernelsos.solver.bounds.polynomial.cube import Cube
from kernelsos.solver.bounds.polynomial.proof import build_proof, find_size_obstacle, get_degree
from kernelsos.solver.bounds.samples import BoundUnavailable, Samples
from kernelsos.solver.problem import Assumptions

CANDIDATE_COUNT = 1000


def propose_polynomial_points(
    samples: Samples,
    assume: Assumptions,
    rng: np.random.Generator,
    count: int,
    remaining_budget: float = np.inf,
) -> Floats:
    """Return up to `count` feasible points that determine the polynomial or, once it is known, minimize it.

    They are in the user's units. There are none if `remaining_budget` cannot determine it.
    """
    space, cube, degree = samples.space, Cube(samples.space), get_degree(assume)
    if not cube.d or find_size_obstacle(samples, assume):
        return samples.x[:0]
    known = cube.to_cube(np.concatenate([samples.x[~samples.feasibility_unknown], samples.pending]))
    if len(known) + remaining_budget < chebyshev.count_terms(cube.d, degree):
        return samples.x[:0]
    candidates = _sample_candidates(samples, rng)
    if len(chosen := _select_leja_points(known, cube.to_cube(candidates), degree, count)):
        return candidates[chosen]
    if isinstance(proof := build_proof(samples, assume), BoundUnavailable):
        return samples.x[:0]
    minimizers = np.unique(cube.from_cube(proof.relaxation.minimizers), axis=0)
    tried = KDTree(np.concatenate([known, cube.to_cube(samples.failed)]))
    new: Floats = minimizers[tried.query(cube.to_cube(minimizers))[0] > 1e-7]
    return new[space.contains(new)][:count]


def _sample_candidates(samples: Samples, rng: np.random.Generator) -> Floats:
    """Sample feasible points with a Chebyshev density, omitting those nearest to a failure."""
    space, cube = samples.space, Cube(samples.space)
    s = np.clip(1.05 * np.cos(np.pi * rng.random((CANDIDATE_COUNT, cube.d))), -1, 1)
    if samples.feasible.any() and len(cuts := np.array(cube.compute_cuts())):
        anchor = cube.to_cube(samples.x[samples.feasible]).mean(axis=0)
        used = (anchor - s) @ cuts[:, 1:].T / np.maximum(cuts[:, 0] + cuts[:, 1:] @ anchor, 1e-12)
        s = anchor + (s - anchor) / np.maximum(1.001 * used.max(axis=1), 1)[:, None]
    x = cube.from_cube(s)
    x = x[space.satisfies_constraints(x)]
    if len(samples.failed):
        nearest = KDTree(cube.to_cube(np.concatenate([samples.failed, samples.x]))).query(cube.to_cube(x))[1]
        x = x[nearest >= len(samples.failed)]
    return x


def _select_leja_points(known: Floats, candidates: Floats, degree: int, count: int) -> Ints:
    """Greedily select up to `count` candidates of maximum prediction variance, while it is large."""
    m = chebyshev.count_terms(known.shape[1], degree)
    root = np.linalg.qr(np.vstack([chebyshev.build_vandermonde(known, degree), 1e-6 * np.eye(m)]), mode="r")
    whitened_basis = solve_triangular(root, chebyshev.build_vandermonde(candidates, degree).T, trans="T")
    chosen: list[int] = []
    while (
        len(chosen) < count and (variances := np.square(whitened_basis).sum(axis=0)).max(initial=0) > 10 * m
    ):
        chosen.append(best := int(np.argmax(variances)))
        unit = whitened_basis[:, best] / variances[best] ** 0.5
        whitened_basis -= np.outer(unit * (1 - (1 + variances[best]) ** -0.5), unit @ whitened_basis)
    return np.array(chosen, dtype=np.intp)
