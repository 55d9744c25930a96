"""Turning outcomes into rows of a history."""

from collections.abc import Sequence
from dataclasses import replace

from kernelsos.solver.outcome import Outcome
from kernelsos.solver.problem.compression import ResidualCompressor
from kernelsos.solver.problem.history import History
from kernelsos.solver.problem.outputs import Observation, Output, project_outcome


class OutcomeRecorder:
    """Projects the outcomes of one history. Their residuals share one basis, so they need one recorder."""

    def __init__(self, outputs: Sequence[Output]) -> None:
        self.outputs, self.lengths = outputs, dict[str, int]()
        self._compressor = ResidualCompressor()

    @property
    def residual_count(self) -> int:
        return sum(self.lengths.values())

    def project_outcome(self, outcome: Outcome, *, is_earlier: bool = False) -> Observation:
        """Return the observation with its residuals compressed. The first success fixes their lengths."""
        observation = project_outcome(self.outputs, outcome, self.lengths, is_earlier=is_earlier)
        self.lengths = self.lengths or observation.lengths
        return replace(observation, residuals=self._compressor.compress_vector(observation.residuals))

    def record_observation(self, history: History, row: int, observation: Observation) -> History:
        """Return `history` with `row` set to an `observation` from this recorder."""
        o = observation
        history = history.tell(row, o.value, o.std_error, o.constraints, o.objectives, o.residuals)
        return replace(history, residual_count=self.residual_count)
