"""The numerical work of a job, which runs in the pool.

The solver is imported inside each function, so that the API process never loads it.
"""

import gzip
import itertools
import json
import time
from dataclasses import asdict, dataclass, replace
from importlib import import_module

from pydantic_core import from_json, to_json

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.jobs.domain.analysis import Analysis
from kernelsos.app.jobs.domain.job import StopReason
from kernelsos.solver.problem import History, Problem, Space


@dataclass(frozen=True)
class Proposal:
    rows: list[list[float]]
    state: str
    stop: StopReason | None  # why no further point will be proposed
    seconds: float  # the duration of the search itself


def load_solver() -> None:
    import_module("kernelsos.solver.result")


def validate_space(space: Space) -> None:
    from kernelsos.solver.search import check_space

    try:
        check_space(space)
    except ValueError as error:
        raise InvalidRequestError(f"{error}. Loosen them.", "constraints") from None


def propose_points(problem: Problem, history: History, state: str | None, count: int) -> Proposal:
    from kernelsos.solver.search import ask

    parsed_state, start = json.loads(state or "null"), time.perf_counter()
    proposal = ask(problem, history, parsed_state, count)
    reason = proposal.reason
    extended = history.append_pending(proposal.x)
    has_fidelity = problem.space.fidelity_index is not None
    is_nearly_spent = has_fidelity and problem.get_remaining_budget(extended) < 1
    if reason is None and (is_nearly_spent or problem.space.size <= len(extended)):
        # Look ahead, so that the last result ends the job without another request for points.
        reason = ask(problem, extended, proposal.state).reason
    seconds = time.perf_counter() - start
    stop: StopReason | None = None
    if reason == "exhausted" or reason == "target" or (reason == "budget" and has_fidelity):
        stop = reason
    return Proposal(proposal.x.tolist(), json.dumps(proposal.state), stop, seconds)


def analyze_history(problem: Problem, history: History) -> Analysis:
    from kernelsos.solver import result as solver

    result, finished = solver.compute_result(problem, history), int((~history.pending).sum())
    assert result is not None
    certificates = [result.certificate]
    if front := result.pareto_front:
        by_name = {objective.name: objective.certificate for objective in front.objectives}
        certificates = [by_name.get(output.name) for output in problem.objectives]
        front = replace(front, objectives=[replace(each, certificate=None) for each in front.objectives])
    fields = asdict(replace(result, certificate=None, pareto_front=front))
    del fields["certificate"]
    return Analysis(
        json.loads(json.dumps(fields, default=lambda number: number.item()), parse_constant=lambda _: None),
        [
            gzip.compress(to_json(c, inf_nan_mode="null"), compresslevel=1) if c else None
            for c in certificates
        ],
        next(n for n in itertools.count(finished + 1) if solver.is_refresh_due(problem, finished, n)),
    )


def verify_certificate(document: bytes) -> tuple[bool, list[str]]:
    from kernelsos.solver.verify import verify

    try:
        certificate = from_json(document)
    except ValueError as error:
        return False, [f"This is not a certificate, as it is not JSON: {error}"]
    verification = verify(certificate)
    return verification.valid, verification.lines
