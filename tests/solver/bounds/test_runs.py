"""The bound on whole runs of the search."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import qmc

from benchmarks.bounds import problems
from benchmarks.bounds.classical import branin, hartmann3
from kernelsos.solver import minimize
from kernelsos.solver.problem import Assumptions, History, Problem, Space
from kernelsos.solver.result import compute_result
from kernelsos.solver.verify import verify

BRANIN = lambda x: branin(*x), [(-5, 10), (0, 15)]
BRANIN_MINIMUM, BRANIN_SPREAD = 5 / (4 * np.pi), 34.7


def test_on_smooth_functions_the_bound_holds_and_is_within_a_hundredth_of_the_spread():
    gaps = []
    for case in (problems.cosines(2, 70), problems.wells(2, 70), problems.classical("hartmann 3", 70)):
        found = minimize(case.f, [(0, 1)] * case.d, budget=50 * case.d, seed=0)
        assert found.lower_bound <= case.minimum and verify(found.certificate).valid
        gaps.append(found.gap / case.spread)
    assert np.median(gaps) <= 0.01


def test_the_bound_holds_where_a_short_search_misses_the_minimum():
    held = []
    names = ("eggholder", "holder table", "langermann", "rastrigin", "schwefel", "shubert", "wavy")
    for name, instance in product(names, (7, 8, 9)):
        case = problems.classical(name, instance)
        found = minimize(case.f, [(0, 1)] * case.d, budget=20 * case.d, seed=0)
        if found.lower_bound is not None and found.fun - case.minimum > 0.01 * case.spread:
            held.append(found.lower_bound <= case.minimum)
    assert len(held) >= 3 and held.count(False) <= 1


def test_the_margin_of_erratic_values_is_many_times_their_median():
    rng = np.random.default_rng(0)
    x, values = rng.random((60, 2)), rng.lognormal(0, 2, 60)
    result = compute_result(
        Problem(space=Space.from_bounds([(0, 1)] * 2), budget=60, seed=0), History.from_values(x, values)
    )
    assert result.gap > 10 * np.median(values) and verify(result.certificate).valid


def test_a_tolerance_stops_the_search():
    found = minimize(*BRANIN, budget=200, seed=0, tolerance=0.01 * BRANIN_SPREAD)
    assert found.stop_reason == "tolerance" and found.nfev < 150
    assert found.fun - 0.01 * BRANIN_SPREAD <= found.lower_bound <= BRANIN_MINIMUM
    assert found.coverage > 0.9 and verify(found.certificate).valid


def test_branin_gives_its_three_minima():
    found = minimize(*BRANIN, budget=120, seed=0)
    assert np.sort(found.alternatives[:, 0]) == pytest.approx([-np.pi, np.pi, 3 * np.pi], abs=0.3)


@pytest.mark.slow
def test_a_curvature_proves_branin_to_a_hundredth_of_its_spread_in_300_evaluations():
    found = minimize(*BRANIN, budget=300, seed=0, assume={"curvature": 35})
    assert found.certificate["lower_bound"]["kind"] == "proven" and verify(found.certificate).valid
    assert found.fun - 0.01 * BRANIN_SPREAD <= found.lower_bound <= BRANIN_MINIMUM


def test_a_lipschitz_constant_proves_more_from_the_search_than_from_sobol_points():
    box, x = [(0, 1)] * 3, qmc.Sobol(3, seed=0).random(128)
    found = minimize(lambda x: hartmann3(*x), box, budget=128, seed=0, assume={"lipschitz": 19})
    problem = Problem(space=Space.from_bounds(box), budget=128, seed=0, assume=Assumptions(lipschitz=19))
    assert found.gap < 0.75 * compute_result(problem, History.from_values(x, hartmann3(*x.T))).gap
    assert found.lower_bound <= -3.8628


def test_rounding_detected_as_noise_does_not_void_a_proof():
    found = minimize(
        lambda x: (x @ x - 1) ** 2, [(-2, 2)] * 2, budget=70, seed=0, assume={"polynomial_degree": 4}
    )
    assert found.bound["kind"] == "proven" and verify(found.certificate).valid
    assert -1e-6 <= found.lower_bound <= 0


def test_a_false_constant_is_named_and_the_search_goes_on():
    found = minimize(*BRANIN, budget=60, seed=0, assume={"lipschitz": 5}, tolerance=1)
    assert found.nfev == 60 and found.fun < 0.4
    assert found.certificate["lower_bound"]["kind"] == "statistical"
    assert "contradict the Lipschitz constant of 5" in " ".join(found.notes)


def test_beside_a_region_that_fails_the_bound_holds_and_names_its_set():
    found = minimize(lambda x: np.nan if x[0] < 0.3 else x[0], [(0, 1)], budget=60, seed=0)
    assert found.lower_bound <= 0.3 <= found.fun < 0.31
    assert "only where the objective can be evaluated" in found.certificate["lower_bound"]["assumption"]
