"""The summary, the trace and the landscape."""

import numpy as np
import pytest

from kernelsos.app.dashboard.landscape import compute_landscape
from kernelsos.app.dashboard.summary import summarize_job
from kernelsos.app.jobs.domain.documents import JobDocument
from kernelsos.solver.problem import History, Problem, Space
from tests.jobs import Job, assert_error_response, assert_success


def create_ended_job(api, xs, values, **spec):
    earlier = [{"x": {"x": x}, "value": value} for x, value in zip(xs, values, strict=True)]
    job = Job(api, evaluations=earlier, **spec)
    assert_success(job.post("cancel"))
    job.wait_for_end("cancelled")
    return job


def read_route(job, route, **params):
    return assert_success(job.api.get(f"{job.path}/{route}", params=params))


GRID = np.random.default_rng(0).permutation(np.linspace(0, 1, 41))
DESCENDING = np.linspace(1, 0.8, 12)


@pytest.mark.parametrize(
    ("xs", "advice"),
    [
        (GRID[:3], "likely to help: 3 is few"),
        (DESCENDING, "the last 3 improved"),
        (DESCENDING[::-1], "hardly begun"),
        (np.append(0.3, GRID[abs(GRID - 0.3) > 0.01]), "unlikely to help"),
    ],
)
def test_the_advice_follows_the_history(api, xs, advice):
    assert advice in read_route(create_ended_job(api, xs, (xs - 0.3) ** 2), "summary")["advice"]


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_the_summary_never_overstate_a_bound(api, direction, sign):
    values = sign * (1000 + (GRID - 0.3) ** 2)
    statistical = read_route(create_ended_job(api, GRID, values, direction=direction), "summary")
    assert "probably" in statistical["answer"] and "not a proof" in statistical["trust"]
    job = create_ended_job(api, GRID, values, direction=direction, assume={"lipschitz": 1.7777})
    answer, bound = (
        read_route(job, "summary")["answer"],
        job.read()["result"]["lower_bound" if sign > 0 else "upper_bound"],
    )
    assert "it is proven" in answer
    assert 0 <= sign * (bound["value"] - float(answer.split()[-1].rstrip("."))) < 1e-3


def test_the_trace_skips_points_that_cannot_be_the_answer(api):
    reported = [(0.1, 5, -1), (2, 9, -1), (0.2, 8, 1), (0.3, 4, -1), (0.4, 6, -1)]
    earlier = [{"x": {"x": x}, "value": value, "constraints": [limit]} for x, value, limit in reported]
    job = Job(api, evaluations=earlier, direction="maximize")
    assert read_route(job, "trace")["best"] == [
        {"evaluations": 1, "value": 5},
        {"evaluations": 5, "value": 6},
    ]
    assert_error_response(api.get(f"{job.path}/landscape", params={"x": "x", "y": "absent"}))


@pytest.mark.parametrize("values", [[2.0] * 6, [-1e308, 1e308, 0, 1, 2, 3], [0, 1e-320, 0, 0, 0, 1e300]])
def test_extreme_values_still_give_a_page(api, values):
    job = create_ended_job(api, GRID[:6], values)
    assert read_route(job, "summary")["answer"].startswith("The lowest value")
    (profile,) = read_route(job, "landscape")["slices"]
    assert np.isfinite(np.array([profile["low"], profile["mean"], profile["high"]], float)).all()


@pytest.mark.parametrize("maximize", [False, True])
def test_importances_and_slices_match_a_known_function(maximize):
    x = np.random.default_rng(0).random((60, 3))
    values = 2 * x[:, 1] + x[:, 2]
    problem = Problem(space=Space.from_bounds([(0, 1)] * 3), budget=60, seed=0, maximize=maximize)
    profiles = compute_landscape(problem, History.from_values(x, values), 0, None).slices
    assert {profile.parameter: profile.importance for profile in profiles} == pytest.approx(
        {"x1": 0.8, "x2": 0.2, "x0": 0}, abs=0.03
    )
    assert profiles[0].mean == pytest.approx(2 * np.array(profiles[0].at) + x[0, 2], abs=0.02)
    assert (np.array(profiles[0].low) < profiles[0].high).all()


def test_the_summary_claims_the_optimum_only_for_a_gap_of_zero(api):
    xs, parameters = np.array([-5.0, 0, 5]), [{"name": "x", "low": -5, "high": 5}]
    assume = {"curvature": 2.2, "value_error": 0.01}
    job = create_ended_job(api, xs, 1e13 + (xs - 1) ** 2, parameters=parameters, assume=assume)
    assert job.read()["result"]["gap"] > 0
    assert "proven that none lies below" in read_route(job, "summary")["answer"]

    job = create_ended_job(api, xs, xs**2, parameters=[parameters[0] | {"step": 5}], noisy=False)
    assert "proven to be the best possible" in read_route(job, "summary")["answer"]


def test_the_advice_separates_convergence_from_other_basins(api):
    points = [[index / 11] for index in range(12)]
    history = History.from_values(points, [3 - x for (x,) in points])
    runs = [{"x": {"x": x}, "value": 3 - x} for (x,) in points]
    document = Job(api, evaluations=runs, paused=True).created
    bound = {"value": 1.5, "kind": "statistical", "confidence": 0.95, "assumption": ""}
    document["result"] |= {"lower_bound": bound, "gap": 0.5}
    problem = Problem(space=Space.from_bounds([(0, 1)]), budget=5, seed=0)
    assert "likely to help" in summarize_job(JobDocument(**document), problem, history).advice
    document["result"]["converged"] = True
    advice = summarize_job(JobDocument(**document), problem, history).advice
    assert advice.startswith("This basin has converged. Another basin may be lower, by probably at most 0.5.")
