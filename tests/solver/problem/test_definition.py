from functools import partial

import numpy as np
import pytest

from kernelsos.solver.problem import Assumptions, KsosSettings, Problem, Space

problem = partial(Problem, space=Space.from_bounds([(0, 1)]), budget=10, seed=0)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (problem, "budget", 0),
        (problem, "budget", 2.5),
        (problem, "budget", np.inf),
        (problem, "method", "newton"),
        (problem, "backend", "mosek"),
        (problem, "tolerance", np.nan),
        (Assumptions, "lipschitz", -1),
        (Assumptions, "curvature", np.inf),
        (Assumptions, "value_error", np.nan),
        (Assumptions, "polynomial_degree", 2.5),
        (KsosSettings, "kernel", "cubic"),
        (KsosSettings, "lam", 0),
        (KsosSettings, "shrink", 1.5),
        (KsosSettings, "restarts", -1),
        (KsosSettings, "degree", 2),
        (partial(KsosSettings, kernel="laplace"), "smoothness", 2),
    ],
)
def test_a_bad_setting_is_named(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value})
