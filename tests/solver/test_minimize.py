import json
import math
import re
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

from kernelsos.solver import Optimizer, Parameter, minimize
from kernelsos.solver.verify import verify
from tests.solver.search.harness import BRANIN_BOUNDS, evaluate_branin

BOX = [(-2, 2), (-2, 2)]


def evaluate_quadratic(x, center=1.0):
    return np.square(x - center).sum()


def test_the_result_has_a_bound_and_a_certificate():
    result = minimize(evaluate_branin, bounds=BRANIN_BOUNDS, budget=100, seed=0)
    assert isinstance(result, scipy.optimize.OptimizeResult)
    assert result.nfev == 100
    assert result.fun == evaluate_branin(result.x) == pytest.approx(0.39788735773, abs=1e-8)
    assert result.lower_bound <= result.estimate <= result.fun
    assert len(result.alternatives) == 3
    assert verify(json.loads(json.dumps(result.certificate))).valid
    assert "factor" not in repr(result)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_small_budget_on_an_easy_function_still_gives_a_bound(d):
    result = minimize(lambda x: evaluate_quadratic(x) + 1, [(-2, 2)] * d, budget=max(14 * d, 22), seed=0)
    assert result.lower_bound <= 1 <= result.fun < 1 + 1e-5


def test_as_a_method_of_scipy():
    seen = []
    result = scipy.optimize.minimize(
        evaluate_quadratic,
        [0.1, 0.2],
        args=(1.5,),
        method=minimize,
        bounds=scipy.optimize.Bounds([-2, -2], [2, 2]),
        constraints=[
            scipy.optimize.LinearConstraint([1, 0], ub=0.5),
            scipy.optimize.NonlinearConstraint(lambda x: x @ x, 0, 1.25),
            {"type": "ineq", "fun": lambda x: x[1]},
        ],
        callback=seen.append,
        options={"budget": 40, "seed": 0},
    )
    assert seen[0].tolist() == [0.1, 0.2]
    assert max(x[0] for x in seen) <= 0.5
    assert result.x == pytest.approx([0.5, 1], abs=1e-3)


def test_maximizing_mirrors_the_bound():
    result = minimize(lambda x: 3 - evaluate_quadratic(x), BOX, budget=50, seed=0, direction="maximize")
    assert result.upper_bound >= 3 >= result.fun > 3 - 1e-8
    assert result.lower_bound is None


def test_a_tolerance_stops_early():
    result = minimize(evaluate_quadratic, BOX, budget=300, seed=0, tolerance=0.05, assume={"curvature": 2})
    assert (result.stop_reason, result.bound["kind"]) == ("tolerance", "proven")
    assert result.gap <= 0.05
    assert result.nfev < 100


def test_evaluations_overlap():
    barrier = threading.Barrier(4, timeout=60)

    def f(x):
        barrier.wait()
        return evaluate_quadratic(x)

    assert minimize(f, BOX, budget=8, concurrency=4).history.succeeded.sum() == 8


def test_an_exception_is_a_failed_evaluation_unless_it_is_all_there_is():
    with pytest.warns(RuntimeWarning, match="ValueError"):
        result = minimize(lambda x: math.sqrt(x[0]), [(-1, 2)], budget=25, seed=0)
    assert result.fun < 0.1
    calls = []
    with pytest.raises(ZeroDivisionError):
        minimize(lambda x: calls.append(x) or 1 / 0, BOX, budget=1000)
    assert len(calls) == 20


def test_an_interrupt_loses_nothing():
    def f(x, calls=[]):  # noqa: B006
        calls.append(x)
        if len(calls) > 6:
            raise KeyboardInterrupt
        return evaluate_quadratic(x)

    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(f, BOX, budget=30)
    assert caught.value.optimizer.result().nfev == 6


def test_no_value_and_no_feasible_point_are_explained():
    result = minimize(lambda x: np.nan, BOX, budget=5)
    assert (result.success, result.x, result.lower_bound) == (False, None, None)
    result = minimize(lambda x: {"value": 1, "constraints": [1 + x @ x]}, BOX, budget=12)
    assert not result.success
    assert "feasible" in result.message


def test_ask_tell_retract_and_extend():
    optimizer = Optimizer(
        [Parameter("n", 1, 5, step=1)], budget=2, noisy=False, evaluations=[([3], 3.0)], seed=0
    )
    first, second = optimizer.ask(5)
    assert optimizer.stop_reason == "budget"
    optimizer.tell(second, -999)
    optimizer.tell(first, first[0])
    assert optimizer.result().fun == -999
    optimizer.retract(second)
    assert optimizer.result().fun == min(first[0], 3)
    optimizer.extend(50)
    for x in optimizer.ask(50):
        optimizer.tell(x, x[0])
    result = optimizer.result()
    assert (result.fun, result.lower_bound, result.nfev, result.stop_reason) == (1, 1, 4, "exhausted")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bounds": [(1, 0)]}, "above high"),
        ({"bounds": [(0, np.inf)]}, "finite"),
        ({"bounds": [(0, None)]}, r"bounds\[0\]"),
        ({"bounds": (0, 1)}, r"bounds\[0\]"),
        ({"bounds": None}, "bounds are needed"),
        ({"budget": 0}, "budget"),
        ({"method": "best"}, "method"),
        ({"x0": [1, 2, 3]}, "2 finite numbers"),
        ({"ksos": {"lam": -1}}, "lam"),
        ({"constraints": scipy.optimize.LinearConstraint([1, 1], lb=9)}, "no point"),
        ({"f": lambda x: x}, "one number"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"f": evaluate_quadratic, "bounds": BOX, "budget": 5, **changes})


def test_the_manual_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    assert float(capsys.readouterr().out.split()[-1]) < 1e-6
