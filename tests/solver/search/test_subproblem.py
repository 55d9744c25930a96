from dataclasses import dataclass

import numpy as np
import pytest

from kernelsos.solver.problem import LinearConstraint, Parameter, Space
from kernelsos.solver.search.options.local import SubproblemOptions
from kernelsos.solver.search.region import TrustRegion
from kernelsos.solver.search.subproblem import Subproblem, round_solution, solve_subproblem

SQUARE, CENTER = Space.from_bounds([(0, 1)] * 2), np.array([0.5, 0.5])


@dataclass
class Quadratic:
    minimizer: list
    minimum: float = 0
    scale = 1e-3
    is_exploitation = True

    def __call__(self, offsets):
        return self.minimum + np.square(CENTER + offsets - self.minimizer).sum(axis=-1)

    def evaluate_with_gradient(self, offset):
        return self(offset), 2 * (CENTER + offset - self.minimizer)


def create_subproblem(minimizer, radius=1, space=SQUARE, metric=(1, 1), constraints=()):
    region = TrustRegion(space, CENTER, np.diag(metric).astype(float), radius)
    return Subproblem(Quadratic(minimizer), constraints, region, SubproblemOptions())


@pytest.mark.parametrize(
    ("subproblem", "expected"),
    [
        (create_subproblem([0.6, 0.3]), [0.6, 0.3]),
        (create_subproblem([0.8, 0.9], radius=0.1), [0.56, 0.58]),
        (create_subproblem([0.9, 0.5], radius=0.1, metric=(2, 0.5)), [0.55, 0.5]),
        (create_subproblem([1.4, 0.3]), [1, 0.3]),
        (
            create_subproblem([0.9, 0.5], space=Space(SQUARE.parameters, (LinearConstraint((1, 1), 1, 1),))),
            [0.7, 0.3],
        ),
        (create_subproblem([0.9, 0.5], constraints=[Quadratic([0.5, 0.5], -0.04)]), [0.7, 0.5]),
    ],
    ids=["interior", "sphere", "ellipsoid", "face", "equality", "nonlinear"],
)
def test_a_quadratic_is_minimized(subproblem, expected):
    assert solve_subproblem(subproblem, np.random.default_rng(0)) == pytest.approx(expected, abs=1e-5)


def test_rounding_moves_only_the_discrete_coordinate():
    space = Space((Parameter("a", 0, 1, step=0.25), Parameter("b", 0, 1)))
    points = round_solution(create_subproblem([0.7, 0.33], space=space), CENTER, 2, np.random.default_rng(0))
    np.testing.assert_allclose(list(points), [[0.75, 0.33], [0.5, 0.33]], atol=1e-5)
