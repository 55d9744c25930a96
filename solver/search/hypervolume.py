"""Expected hypervolume improvement, for independent objectives that are all to be minimized.

The region that a front does not dominate is split into boxes. On each, the expected volume that a point
dominates is a product over the objectives (Yang, Emmerich, Deutz and Bäck, 2019).
"""

import numpy as np

from kernelsos.solver.arrays import Bools, Floats


def decompose_nondominated_region(front: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """Return the corners of disjoint boxes that cover what `front` leaves below `reference`."""
    lower, upper = np.full((1, len(reference)), -np.inf), reference[None].copy()
    for point in front[front[:, 0].argsort()]:
        is_cut: Bools = (point < upper).all(axis=1)
        lowers, uppers = [lower[~is_cut]], [upper[~is_cut]]
        rest_lower, rest_upper = lower[is_cut], upper[is_cut]
        for axis, level in enumerate(point):
            below_upper, has_part_below = rest_upper.copy(), rest_lower[:, axis] < level
            below_upper[:, axis] = level
            lowers.append(rest_lower[has_part_below])
            uppers.append(below_upper[has_part_below])
            rest_lower[:, axis] = rest_lower[:, axis].clip(min=level)
        lower, upper = np.concatenate(lowers), np.concatenate(uppers)
    return lower, upper


def compute_expected_improvement(samples: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return each candidate's expected hypervolume improvement on the boxes from `lower` to `upper`.

    Args:
        samples: (objectives, candidates, draws): equally likely values of each objective.
    """
    volumes = np.ones((samples.shape[1], len(lower)))
    for axis, draws in enumerate(samples):
        levels, indices = np.unique([lower[:, axis], upper[:, axis]], return_inverse=True)
        shortfalls: Floats = (levels - draws[:, :, None]).clip(min=0).mean(axis=1)
        volumes *= shortfalls[:, indices[1]] - shortfalls[:, indices[0]]
    return np.asarray(volumes.sum(axis=1))
