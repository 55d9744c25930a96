"""`solve_sdp` beside newton-sos and cvxpy with SCS, on one thread each: `python -m benchmarks.sdp`.

The solver's constants were tuned on other functions and search histories than these.
"""

import argparse
import itertools
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any

import cvxpy as cp
import newton_sos
import numpy as np
from scipy.linalg import solve_triangular
from threadpoolctl import threadpool_limits

from benchmarks.cache import compute_cached, hash_sources
from benchmarks.report import print_table
from benchmarks.search import driver
from benchmarks.search.cases import create_bbob_case
from benchmarks.search.iterate_cases import bbob
from benchmarks.search.trial import Trial
from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels import Gaussian, Kernel, Sobolev
from kernelsos.solver.sdp import SdpSolution, fit_sos, solve_sdp

TOL = 1e-6
INSTANCE = 5
LAMS = (1e-2, 1e-3, 1e-4, 1e-5)
SAMPLED = (2, 9, 13, 16, 20)  # bbob functions, taken in turn
SEARCHED = {2: 24, 5: 18, 10: 9}  # a bbob function for each dimension
REDUCED = {"Laplace": Sobolev, "Sobolev 2.5": partial(Sobolev, smoothness=2.5), "Gaussian": Gaussian}


@dataclass(frozen=True)
class Case:
    source: str
    u: Floats
    f: Floats  # from 0 to 1
    kernel: Kernel
    lam: float

    @property
    def family(self) -> str:
        return "Gaussian" if isinstance(self.kernel, Gaussian) else "Laplace"

    @property
    def key(self) -> str:
        n, d = self.u.shape
        return f"{self.family}-{self.source}-{n}-{d}-{self.kernel.length:.3f}-{self.lam:g}"


def sample_uniform(function: int, n: int, d: int) -> tuple[Floats, Floats]:
    u = np.random.default_rng([function, n, d]).random((n, d))
    return u, np.array(list(map(bbob(function, d, INSTANCE).function, 10 * u - 5)))


def load_search_history(n: int, d: int) -> tuple[Floats, Floats]:
    def run_search() -> list[Any]:
        history = driver.run_search(Trial(create_bbob_case(SEARCHED[d], d, INSTANCE), budget=1000, seed=0))
        return [(history.x / 10 + 0.5).tolist(), history.values.tolist()]

    u, f = compute_cached(f"sdp/history-{d}", run_search)
    return np.array(u[:n]), np.array(f[:n])


def iterate_cases(n: int) -> Iterator[Case]:
    """Lengths are multiples of the spacing of uniform points. The longest make K nearly singular."""
    lams, functions = itertools.cycle(np.roll(LAMS, n % 7)), itertools.cycle(SAMPLED)
    for family, d in itertools.product((Gaussian, Sobolev), SEARCHED):
        spacing = n ** (-1 / d) * (1 if family is Gaussian else 2)
        for source, multiple in (("uniform, short", 0.8), ("uniform, long", 2), ("search", 1)):
            u, f = load_search_history(n, d) if source == "search" else sample_uniform(next(functions), n, d)
            yield Case(source, u, (f - f.min()) / np.ptp(f), family(length=multiple * spacing), next(lams))


def measure_cpu_time(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = run()
    return time.process_time() - start, result


def recompute_gap(case: Case, matrix: Floats, solution: SdpSolution) -> float:
    """Check primal and dual feasibility of `solution`, and return its duality gap."""
    n = len(case.f)
    root = np.linalg.cholesky(matrix + solution.nugget * np.eye(n))
    np.linalg.cholesky((1 + TOL) * case.lam * np.eye(n) + (root.T * solution.alpha) @ root)
    np.testing.assert_allclose(np.square(solution.factor).sum(axis=1), case.f - solution.c, atol=1e-12)
    cost = case.lam * np.square(solve_triangular(root, solution.factor, lower=True)).sum()
    return float(solution.alpha @ case.f - solution.c + cost)


def create_peer_problem(case: Case, nugget: float) -> Any:
    """newton-sos takes no nugget, and stops at a singular K.

    Moving each point a little along an axis of its own turns a Gaussian K into (K + nugget·I)/(1 + nugget).
    So both solvers get the same SDP. The peer's t is the gap over n.
    """
    n, u = len(case.f), case.u
    if nugget and case.family == "Gaussian":
        u = np.hstack([u, case.kernel.length * np.sqrt(np.log1p(nugget)) * np.eye(n)])
    problem = newton_sos.Problem(case.lam / (1 + nugget), TOL / n, u, case.f[:, None].copy())
    problem.initialize_native_kernel(
        "gaussian" if case.family == "Gaussian" else "laplacian", case.kernel.length
    )
    return problem


def solve_with_peer(problem: Any) -> Any:
    try:
        problem.compute_phi()
        return newton_sos.solve(problem, max_iter=300)
    except RuntimeError:
        return None


def compare_solvers(case: Case) -> dict[str, Any]:
    """The least CPU time of a few runs in turn, from one K to the answer. Its nugget is found beforehand."""
    matrix, native_times, peer_times = case.kernel(case.u, case.u), [], []
    nugget_search_time, first = measure_cpu_time(partial(solve_sdp, matrix, case.f, case.lam, tol=TOL))
    matrix += first.nugget * np.eye(len(matrix))
    for _ in range({100: 7, 300: 2}.get(len(case.f), 1)):
        seconds, solution = measure_cpu_time(partial(solve_sdp, matrix, case.f, case.lam, tol=TOL))
        native_times.append(seconds)
        seconds, result = measure_cpu_time(partial(solve_with_peer, create_peer_problem(case, first.nugget)))
        peer_times.append(seconds)
    converged = result is not None and result.converged
    return {
        "ours": min(native_times),
        "gap": recompute_gap(case, matrix, solution),
        "nugget": first.nugget + solution.nugget,
        "finding": nugget_search_time if first.nugget else None,
        "peer": min(peer_times) if converged else None,
        "peer_excess": float((np.ravel(result.alpha) - solution.alpha) @ case.f) if converged else None,
    }


def measure_plain_scs(case: Case) -> dict[str, Any]:
    """Time SCS on the unscaled dual in cvxpy, with a timeout of one minute."""
    n, matrix = len(case.f), case.kernel(case.u, case.u)
    solution = solve_sdp(matrix, case.f, case.lam, tol=TOL)
    inverse = np.linalg.inv(matrix + solution.nugget * np.eye(n))
    alpha = cp.Variable(n)
    slack = case.lam * (inverse + inverse.T) / 2 + cp.diag(alpha)
    dual = cp.Problem(cp.Minimize(case.f @ alpha), [cp.sum(alpha) == 1, slack >> 0])
    with warnings.catch_warnings(action="ignore"):
        seconds, value = measure_cpu_time(
            partial(dual.solve, cp.SCS, eps=TOL / 10, time_limit_secs=60, max_iters=10**6)
        )
    rescaled, _ = measure_cpu_time(partial(solve_sdp, matrix, case.f, case.lam, tol=TOL, backend="scs"))
    return {"plain": seconds, "error": abs(float(value - solution.alpha @ case.f)), "rescaled": rescaled}


def measure_reduction(n: int, d: int, kernel: Kernel, exact: bool) -> dict[str, Any]:
    u, f = sample_uniform(8, n, d)
    f = (f - f.min()) / np.ptp(f)
    tracemalloc.start()
    seconds, model = measure_cpu_time(partial(fit_sos, u, f, kernel, 1e-3, exact_up_to=0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    effect = {name: getattr(model.reduction, name) for name in ("missed", "misfit", "shift")}
    true_shift = model.c - fit_sos(u, f, kernel, 1e-3).c if exact else None
    return {"seconds": seconds, "megabytes": peak / 1e6, **effect, "true shift": true_shift}


def format_cells(*cells: object) -> list[object]:
    return ["–" if cell is None else f"{cell:.3g}" if isinstance(cell, float) else cell for cell in cells]


def report_comparison(sizes: list[int], version: str) -> None:
    ratios: dict[tuple[str, object], list[float | None]] = {}

    def compute_row(case: Case) -> list[object]:
        result = compute_cached(f"sdp/{version}/{case.key}", partial(compare_solvers, case))
        ratio = result["peer"] and result["peer"] / result["ours"]
        for group in (len(case.f), case.source, "all"):
            ratios.setdefault((case.family, group), []).append(ratio)
        return format_cells(case.key, *result.values(), ratio)

    header = ["case", "seconds", "gap", "nugget", "seconds from K without it"]
    every = itertools.chain.from_iterable(map(iterate_cases, sizes))
    print_table([*header, "newton-sos", "its dual less ours", "ratio"], map(compute_row, every))
    rows = [
        format_cells(
            *key, len(values), len(solved), geometric_mean(solved), min(solved), sum(r < 2 for r in solved)
        )
        for key, values in sorted(ratios.items(), key=str)
        if (solved := [ratio for ratio in values if ratio])
    ]
    print_table(["kernel", "group", "cases", "the peer solved", "geometric mean", "least", "under 2"], rows)


def iterate_scs_rows(version: str) -> Iterator[list[object]]:
    for case in iterate_cases(100):
        if case.u.shape[1] == 5 and case.source != "uniform, long":
            yield format_cells(
                case.key,
                *compute_cached(f"sdp/{version}/scs-{case.key}", partial(measure_plain_scs, case)).values(),
            )


def iterate_reduction_rows(version: str) -> Iterator[list[object]]:
    for n, d, (name, family) in itertools.product((2000, 10_000), (2, 5), REDUCED.items()):
        run = partial(measure_reduction, n, d, family(length=0.3 * d**0.5), exact=n <= 2000)
        yield format_cells(n, d, name, *compute_cached(f"sdp/{version}/reduced-{n}-{d}-{name}", run).values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[100, 300, 1000])
    parser.add_argument("--parts", nargs="*", choices=["peer", "scs", "nystrom"])
    options, version = parser.parse_args(), hash_sources("solver/sdp", "solver/kernels")
    parts = options.parts or ["peer", "scs", "nystrom"]
    if "peer" in parts:
        report_comparison(options.sizes, version)
    if "scs" in parts:
        print_table(
            ["case", "plain SCS, seconds", "its error", "the scs back end, seconds"],
            iterate_scs_rows(version),
        )
    if "nystrom" in parts:
        effects = ["variance missed", "misfit", "stated shift", "true shift"]
        print_table(["n", "d", "kernel", "seconds", "MB", *effects], iterate_reduction_rows(version))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
