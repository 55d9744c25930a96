"""A polynomial's bound is tight, never wrong, and passes the exact check."""

import json
from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from kernelsos.solver.bounds.polynomial import compute_polynomial_bound, propose_polynomial_points
from kernelsos.solver.bounds.samples import BoundResult, BoundUnavailable, Samples
from kernelsos.solver.problem import Assumptions, History, LinearConstraint, Parameter, Space
from kernelsos.solver.verify import polynomial as exact
from kernelsos.solver.verify.schema import Certificate, Constraint, InvalidError, Polynomial

CAMEL_MINIMUM = -1.0316284534898774


def camel(x):
    a, b = x
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2


def motzkin(x):
    a, b = x
    return a**4 * b**2 + a**2 * b**4 - 3 * a**2 * b**2 + 1


def run_design(f, space, assume, count=1, first=None):
    """Evaluates every point that the proof asks for."""
    history, rng = History.create_empty(len(space.parameters)), np.random.default_rng(0)
    if first:
        history = History.from_values([first], [f(np.array(first))])
    while len(
        x := propose_polynomial_points(samples := Samples.from_history(space, history), assume, rng, count)
    ):
        assert space.contains(x).all() and len(history) < 200
        history = history.append_pending(x)
        for row in np.flatnonzero(history.pending):
            history = history.tell(row, f(history.x[row]))
    assert len(np.unique(history.x, axis=0)) == len(history)
    return samples


def verify_evidence(samples, bound_result, **changes):
    """The bound that the verifier finds in the claim's evidence."""
    limits = [
        Constraint(
            coefficients=list(map(float, c.coefficients)),
            min=c.low if np.isfinite(c.low) else None,
            max=c.high if np.isfinite(c.high) else None,
        )
        for c in samples.space.constraints
    ]
    certificate = Certificate.model_construct(
        direction="minimize",
        parameters=samples.space.parameters,
        constraints=limits,
        points=samples.x.tolist(),
        values=samples.values.tolist(),
        assume=bound_result.assume,
    )
    evidence = json.loads(json.dumps(bound_result.evidence | changes, allow_nan=False))
    return exact.compute_polynomial_bound(certificate, Polynomial.model_validate(evidence))


def assert_proven(f, space, degree, **settings):
    assume = Assumptions(polynomial_degree=degree, value_error=settings.pop("value_error", None))
    samples = run_design(f, space, assume, **settings)
    bound_result = compute_polynomial_bound(samples, assume)
    assert isinstance(bound_result, BoundResult), bound_result
    assert bound_result.value <= verify_evidence(samples, bound_result)
    return samples, bound_result


@pytest.mark.parametrize("box", [[(-3, 3), (-2, 2)], [(-5, 5), (-5, 5)]])
@pytest.mark.parametrize("count", [1, 8])
def test_the_camel_is_proven_and_both_minimizers_are_found(box, count):
    samples, bound_result = assert_proven(camel, Space.from_bounds(box), 6, count=count)
    assert len(samples.x) <= 40
    assert CAMEL_MINIMUM - 1e-5 <= bound_result.value <= CAMEL_MINIMUM
    lowest = samples.x[samples.values < CAMEL_MINIMUM + 1e-9]
    np.testing.assert_allclose(sorted(lowest.tolist()), [[-0.0898, 0.7127], [0.0898, -0.7127]], atol=1e-4)


def test_motzkins_polynomial_which_is_no_sum_of_squares():
    samples, bound_result = assert_proven(motzkin, Space.from_bounds([(-2, 2), (-2, 2)]), 6)
    assert -1e-6 <= bound_result.value <= 0
    assert set(map(tuple, samples.x[samples.values < 1e-9].round(4))) == set(product((-1, 1), repeat=2))


def test_a_ring_of_minima():
    samples, bound_result = assert_proven(
        lambda x: (x @ x - 1) ** 2, Space.from_bounds([(-2, 2), (-2, 2)]), 4
    )
    assert -1e-6 <= bound_result.value <= 0 <= samples.best < 1e-9


@pytest.mark.parametrize(
    ("f", "degree", "minimum"),
    [
        (lambda x: 2.0, 0, 2),
        (lambda x: 2.0, 4, 2),
        (lambda x: 0.0, 2, 0),
        (lambda x: x[0] - 2 * x[1], 1, -7),
        (lambda x: x[0] * x[1], 2, -3),
        (lambda x: x[0] ** 3 + x[1], 5, -1),
    ],
)
def test_flat_functions_and_minima_in_corners(f, degree, minimum):
    samples, bound_result = assert_proven(f, Space.from_bounds([(-1, 2), (0, 3), (7, 7)]), degree)
    assert minimum - 1e-6 <= bound_result.value <= minimum == samples.best


@pytest.mark.parametrize("seed", range(30))
def test_the_bound_is_never_above_a_known_minimum(seed):
    """Sums of squares that vanish at one point, in any units, with errors as bad as were declared."""
    rng = np.random.default_rng(seed)
    d, half = [(1, 5), (2, 1), (2, 2), (2, 3), (3, 2), (5, 1)][seed % 6]
    width = 10 ** rng.uniform(-8, 8, d)
    low = width * rng.normal(size=d) * 10 ** rng.uniform(-1, 4)
    scale, root = 10 ** rng.uniform(-30, 30), low + width * np.clip(rng.uniform(-0.2, 1.2, d), 0, 1)
    minimum, error = scale * rng.normal() * 10 ** rng.uniform(-2, 3), scale * 10 ** rng.uniform(-11, -3)
    planes, offsets = (
        rng.normal(size=(d + 1, half, d)),
        rng.normal(size=(d + 1, half)) * (np.arange(half) > 0),
    )

    def f(x):
        squares = np.square((planes @ ((x - root) / width) + offsets).prod(axis=1)).sum()
        return minimum + scale * squares + 0.9 * error * rng.choice([-1, 1, 1])

    samples, bound_result = assert_proven(
        f, Space.from_bounds(zip(low, low + width, strict=True)), 2 * half, value_error=error
    )
    assert minimum - 2000 * error - 1e-6 * np.ptp(samples.values) <= bound_result.value
    assert verify_evidence(samples, bound_result) <= Fraction(minimum)


def test_linear_constraints_tighten_the_bound():
    space = replace(Space.from_bounds([(0, 2)] * 3), constraints=(LinearConstraint((1, 1, 1), 0.3, 1.5),))
    samples, bound_result = assert_proven(lambda x: np.square(x - 1).sum(), space, 3)
    assert 0.75 - 1e-5 <= bound_result.value <= 0.75 <= samples.best < 0.75 + 1e-9


def test_failures_are_avoided_and_replaced():
    samples, bound_result = assert_proven(
        lambda x: np.nan if x[0] > 0.5 else (x - 0.2) @ (x - 0.2),
        Space.from_bounds([(0, 1)] * 2),
        2,
        first=(0.4, 0.5),
    )
    assert len(samples.failed) and -1e-6 <= bound_result.value <= 0


def test_the_design_stops_on_a_grid_that_is_too_coarse():
    space, assume = (
        Space((Parameter("a", 0, 2, step=1), Parameter("b", 0, 1))),
        Assumptions(polynomial_degree=3),
    )
    samples = run_design(np.sum, space, assume)
    assert len(samples.x) <= 12
    assert "well-spread evaluations" in compute_polynomial_bound(samples, assume).reason


def test_a_budget_that_cannot_determine_the_polynomial_is_left_to_the_search():
    samples, rng = (
        Samples.from_history(Space.from_bounds([(0, 1)] * 2), History.create_empty(2)),
        np.random.default_rng(0),
    )
    asked = [
        propose_polynomial_points(samples, Assumptions(polynomial_degree=6), rng, 1, left)
        for left in (27, 28)
    ]
    assert list(map(len, asked)) == [0, 1]


def test_a_wrong_degree_is_contradicted_by_named_points():
    space, assume = Space.from_bounds([(-3, 3), (-2, 2)]), Assumptions(polynomial_degree=4)
    samples = run_design(camel, space, assume)
    obstacle = compute_polynomial_bound(samples, assume)
    assert isinstance(obstacle, BoundUnavailable) and "No polynomial of degree 4" in obstacle.reason
    x = samples.x[obstacle.contradictions]
    monomials = np.array([x[:, 0] ** i * x[:, 1] ** j for i in range(5) for j in range(5 - i)]).T
    assert np.linalg.lstsq(monomials, samples.values[obstacle.contradictions])[1] > 1e-6


@pytest.mark.parametrize(("d", "degree"), [(25, 2), (11, 3), (8, 4), (6, 5), (4, 8), (2, 21), (1, 10**9)])
def test_large_polynomials_are_rejected(d, degree):
    samples = Samples.from_history(
        Space.from_bounds([(0, 1)] * d), History.from_values(np.zeros((1, d)), [1])
    )
    assert "too large" in compute_polynomial_bound(samples, Assumptions(polynomial_degree=degree)).reason


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("c", lambda c: c + 1e-6, "sum of squares"),
        ("residual", lambda r: 0.0, "sum of squares"),
        ("squares", lambda s: [(1.000001 * np.array(s[0])).tolist(), *s[1:]], "sum of squares"),
        ("squares", lambda s: s[:-1], "number of blocks"),
        ("squares", lambda s: [s[0] * 20, *s[1:]], "more squares"),
        ("order", lambda r: r + 1, "rows of"),
        ("order", lambda r: 10**9, "too large"),
        ("coefficients", lambda p: [p[0] + 1e-6, *p[1:]], "misses a node"),
        ("node_error", lambda e: e / 2, "misses a node"),
        ("amplification", lambda a: a / 1.02, "too small"),
        ("nodes", lambda rows: rows[1:], "needs 28 nodes"),
        ("nodes", lambda rows: [999, *rows[1:]], "not listed"),
    ],
)
def test_the_verifier_rejects_altered_evidence(field, change, message):
    samples, bound_result = assert_proven(camel, Space.from_bounds([(-3, 3), (-2, 2)]), 6, count=8)
    with pytest.raises(InvalidError, match=message):
        verify_evidence(samples, bound_result, **{field: change(bound_result.evidence[field])})


def test_the_verifier_rejects_nodes_that_determine_nothing():
    samples, bound_result = assert_proven(camel, Space.from_bounds([(-3, 3), (-2, 2)]), 6, count=8)
    with pytest.raises(InvalidError, match="do not determine"):
        verify_evidence(samples, bound_result, nodes=[0] * 28)
