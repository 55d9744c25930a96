"""Conditional parameters."""

import numpy as np
import pytest

from kernelsos.solver import Optimizer, Parameter, minimize
from kernelsos.solver.problem import LinearConstraint, Space
from kernelsos.solver.problem.views import find_branch_rows, iter_branches

TREE = (
    Parameter("depth", 0, 1, step=0.5, active_if={"order": [2, 3]}),
    Parameter.choice("kind", 3),
    Parameter("order", 1, 5, step=1, active_if={"kind": [1]}),
    Parameter("width", 0, 1, step=1, active_if={"kind": [1, 2]}),
)
DESIGN_COUNT = 1 + (3 + 2 * 3) * 2 + 2


def test_the_branches_partition_the_designs():
    space = Space(TREE)
    designs, branches = space.enumerate_points(), list(iter_branches(space))
    assert (len(designs), len(branches)) == (DESIGN_COUNT, 5)
    for branch in branches:
        assert (
            branch.enumerate_points().tolist() == designs[find_branch_rows(space, branch, designs)].tolist()
        )
    assert sum(branch.size for branch in branches) == DESIGN_COUNT


@pytest.mark.parametrize("budget", [25, 60], ids=["one search", "one search for each branch"])
def test_no_two_runs_differ_only_in_inactive_parameters(budget):
    result = minimize(lambda x: np.cos(x @ [1, 2, 3, 4]), TREE, budget=budget, seed=0, noisy=False)
    assert result.stop_reason == "exhausted"
    assert sorted(result.history.x.tolist()) == Space(TREE).enumerate_points().tolist()


def test_a_branch_that_starts_worst_is_not_written_off():
    parameters = [
        Parameter.choice("kind", 3),
        Parameter("a", 0, 1),
        Parameter("b", 0, 1, active_if={"kind": [2]}),
    ]

    def evaluate_design(x):
        return (x[1] - 0.3) ** 2 + [1, 2, 40 * (x[2] - 0.9) ** 2][int(x[0])]

    result = minimize(evaluate_design, parameters, budget=50, seed=0)
    assert result.fun < 1e-4
    assert [round(choice["best_value"]) for choice in result.choices] == [1, 2, 0]
    counts = [choice["count"] for choice in result.choices]
    assert min(counts) >= 4 and counts[2] > 20 and sum(counts) == 50


@pytest.mark.parametrize(
    ("parameters", "constraints", "message"),
    [
        ([Parameter.choice("a", 2, {"b": [0]}), Parameter.choice("b", 2, {"a": [0]})], (), "cycle"),
        ([Parameter("a", 0, 1, active_if={"b": [0]})], (), "no parameter 'b'"),
        ([Parameter("a", 0, 1, active_if={"b": [0]}), Parameter("b", 0, 1)], (), "categorical or an integer"),
        (
            [Parameter("a", 0, 1, active_if={"b": [2]}), Parameter.choice("b", 2)],
            (),
            "values that 'b' can take",
        ),
        (TREE, (LinearConstraint((1, 0, 0, 0), high=1),), "linear constraint"),
    ],
)
def test_an_invalid_condition_is_refused(parameters, constraints, message):
    with pytest.raises(ValueError, match=f"active_if: .*{message}"):
        Space(tuple(parameters), constraints)


def test_a_proof_across_branches_is_refused():
    with pytest.raises(ValueError, match=r"^assume\.lipschitz"):
        Optimizer(TREE, budget=5, assume={"lipschitz": 1})
