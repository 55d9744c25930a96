"""Verification of the listed points, and of which rows are feasible."""

import numpy as np

from kernelsos.solver.verify.schema import MAX_PRODUCTS, TOO_LARGE_MESSAGE, Certificate, require, to_matrix


def check_points(certificate: Certificate) -> list[str]:
    """Check `points`, `failed` and `infeasible`, and return a line for anything that cannot be checked."""
    low, high = np.array([(p.low, p.high) for p in certificate.parameters]).T
    x = certificate.evaluated_points
    require(((low <= x) & (x <= high)).all(), "A point lies outside the box.")
    infeasible = set(certificate.validate_rows(certificate.infeasible, "infeasible"))
    require(infeasible.isdisjoint(certificate.sdp.rows), "The SDP uses an infeasible point.")
    require(len(certificate.constraints) * (x.size + 1000) <= MAX_PRODUCTS / 10, TOO_LARGE_MESSAGE)
    condition_size = sum(len(x) + len(condition.values) + 1000 for condition in certificate.conditions)
    require(condition_size <= MAX_PRODUCTS / 100, TOO_LARGE_MESSAGE)
    _check_conditions(certificate)
    _check_feasible_rows(certificate)
    return _check_infeasible_rows(certificate)


def _check_conditions(certificate: Certificate) -> None:
    x, parents = certificate.x[certificate.feasible], set[int]()
    is_active = certificate.get_active_mask(x)
    for condition in certificate.conditions:
        parents.add(condition.parent)
        require(condition.parameter not in parents, "conditions must list parents before their children.")
        values = x[~is_active[:, condition.parameter], condition.parameter]
        require(
            np.allclose(values, condition.inactive_value, rtol=1e-9, atol=0),
            f"parameters[{condition.parameter}] does not have its inactive_value where it is inactive.",
        )
        require(
            not any(c.coefficients[condition.parameter] for c in certificate.constraints),
            "A parameter in a linear constraint cannot be conditional.",
        )


def _check_feasible_rows(certificate: Certificate) -> None:
    x = certificate.x[certificate.feasible]
    for p, column in zip(certificate.parameters, x.T, strict=True):
        require(
            not (p.step and np.isnan(p.get_level_indices(column)).any()), "A feasible point is off the steps."
        )
    for c in certificate.constraints:
        terms = x * to_matrix([c.coefficients], (1, x.shape[1]), "coefficients")
        total, slack = terms.sum(axis=1), 1e-11 * np.abs(terms).sum(axis=1)
        meets_min = c.min is None or (total + slack >= c.min).all()
        meets_max = c.max is None or (total - slack <= c.max).all()
        require(meets_min and meets_max, "A point that counts as feasible violates a linear constraint.")
    require(
        (certificate.returned_constraints[certificate.feasible] <= 0).all(),
        "A point that counts as feasible has a constraint value that is positive or missing.",
    )


def _check_infeasible_rows(certificate: Certificate) -> list[str]:
    meets_returned = (certificate.returned_constraints <= 0).all(axis=1)
    inside = ~certificate.may_be_outside(certificate.x)
    unexplained = np.flatnonzero(~certificate.feasible & meets_returned & inside)
    if not len(unexplained):
        return []
    require(
        certificate.version == 1, f"Row {unexplained[0]} is listed as infeasible, but meets every constraint."
    )
    better_count = int((certificate.f[unexplained] < certificate.best).sum())
    return [
        f"Not checked: that {len(unexplained)} of the rows in infeasible violate a returned constraint, "
        "since format 1 records no constraint values. "
        f"{better_count} of them are better than the best feasible row."
    ]
