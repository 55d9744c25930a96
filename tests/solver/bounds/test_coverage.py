"""No statistical bound is given before the box and every choice are sampled, and the search samples them."""

import numpy as np
import pytest

from kernelsos.solver import minimize
from kernelsos.solver.bounds.coverage import compute_coverage
from kernelsos.solver.problem import History, LinearConstraint, Parameter, Space
from kernelsos.solver.verify import verify
from tests.solver.result.harness import SQUARE, compute_verified_result, quadratic, sample_points
from tests.solver.search.harness import run_search

CONDITIONAL = Space(
    (Parameter("a", 0, 1), Parameter.choice("kind", 2), Parameter("b", 0, 1, active_if={"kind": [1]}))
)


def test_the_coverage_of_a_line_is_one_less_its_largest_gap():
    u = np.array([[0.1], [0.3], [0.65], [0.9]])
    assert compute_coverage(Space.from_bounds([(0, 1)]), u) == pytest.approx(0.65, abs=0.003)


@pytest.mark.parametrize(
    "is_left_out",
    [
        lambda x: abs(x[:, 0] - 0.7) < 0.055,
        lambda x: x.sum(axis=1) > 1.45,
        lambda x: np.linalg.norm(x - 0.55, axis=1) < 0.25,
    ],
    ids=["slab", "corner", "disc"],
)
def test_an_unsampled_region_rules_out_a_bound(is_left_out):
    x = sample_points(SQUARE, 150)
    x = x[~is_left_out(x)]
    result = compute_verified_result(SQUARE, History.from_values(x, quadratic(x)), tolerance=1)
    assert result.bound is None and result.coverage < 0.9 and "has no evaluation" in result.no_bound_reason


@pytest.mark.parametrize(("count", "has_bound"), [(0, False), (2, False), (3, True)])
def test_a_rare_choice_needs_three_points(count, has_bound):
    space = Space((Parameter("a", 0, 1), Parameter.choice("kind", 12)))
    x = np.array([[a, kind] for kind in range(12) for a in np.linspace(0, 1, 13 if kind else count)])
    result = compute_verified_result(space, History.from_values(x, quadratic(x[:, :1]) + x[:, 1] / 9))
    assert bool(result.bound) == has_bound
    assert has_bound or "each choice of kind" in result.no_bound_reason


@pytest.mark.parametrize("seed", range(4))
def test_a_tolerance_does_not_stop_before_a_lower_regime_is_found(seed):
    def evaluate(x):
        return (x[0] - 1.3) ** 2 + (x[1] + 2.1) ** 2 - 30 * (-3.5 < x[0] < -1.5)

    found = minimize(evaluate, [(-5, 5)] * 2, budget=40, seed=seed, tolerance=0.5)
    assert found.lower_bound is None or found.lower_bound <= -22.16
    assert found.coverage > 0.9 and verify(found.certificate).valid


@pytest.mark.parametrize(
    "space",
    [
        SQUARE,
        Space((Parameter("a", 1e-3, 1, log=True), Parameter("n", 0, 1, step=0.125))),
        Space((Parameter("a", 0, 1), Parameter.choice("kind", 4))),
        Space(SQUARE.parameters, (LinearConstraint((1, 1), high=1),)),
        Space(Space.from_bounds([(0, 1)] * 3).parameters, (LinearConstraint((1, 1, 1), 1, 1),)),
        CONDITIONAL,
    ],
    ids=["square", "log and steps", "choice", "inequality", "equality", "conditional"],
)
def test_the_search_covers_the_space(space):
    history = run_search(lambda x: quadratic(x[None])[0], space, budget=70 if space.conditions else 45)
    result = compute_verified_result(space, history)
    x = space.from_unit(space.project_unit(np.random.default_rng(0).random((999, space.dim))))
    assert result.bound.value <= quadratic(x).min()


def test_an_unfinished_local_search_is_interrupted_only_if_the_budget_is_large():
    def evaluate(x):
        return abs(x[0] - 0.3) ** 0.5 + 30 * abs(x[1] - x[0] ** 2) ** 0.5 + quadratic(x[None, 2:])[0]

    space = Space.from_bounds([(0, 1)] * 4)
    short, long = (compute_coverage(space, run_search(evaluate, space, budget=n).x) for n in (30, 110))
    assert short < 0.9 < long


def test_a_conditional_space_is_proven_once_every_branch_is_enumerated():
    space = Space((Parameter.choice("kind", 2), Parameter("n", 1, 4, step=1, active_if={"kind": [1]})))
    x = space.enumerate_points()
    whole, short = (
        compute_verified_result(space, History.from_values(x[:n], -x[:n].sum(axis=1)), noisy=False)
        for n in (5, 4)
    )
    assert (len(x), whole.bound.kind, whole.bound.value, short.bound) == (5, "proven", -5, None)
    assert "inactive" in whole.bound.assumption
    forged = short.certificate | {
        key: whole.certificate[key] for key in ("lower_bound", "assume", "enumeration")
    }
    assert "never tried" in verify(forged).lines[1]
