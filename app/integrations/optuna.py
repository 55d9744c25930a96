"""The search as an Optuna sampler: `optuna.create_study(sampler=KernelSOSSampler())`."""

import secrets
import threading
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from kernelsos.solver.problem import History, Output, Parameter, Problem, Space
from kernelsos.solver.problem.outputs import MAX_OBJECTIVES
from kernelsos.solver.search import ask

Distributions = dict[str, BaseDistribution]
TRIALS_PER_PARAMETER = 50  # the budget planned for, when none is given
_sampling_lock = threading.Lock()  # not an attribute, as users pickle their samplers


class KernelSOSSampler(BaseSampler):
    """Samples the parameters that every completed trial has, in their latest ranges.

    Other parameters, and the first trial, are random.
    Optuna does not tell a sampler how many trials are planned, so give `n_trials` if you know it.
    Failed and pruned trials mark regions to avoid. A study may have up to four objectives.
    """

    def __init__(self, *, n_trials: int | None = None, seed: int | None = None) -> None:
        self._n_trials = n_trials
        self._seed = secrets.randbits(32) if seed is None else seed
        self._independent = RandomSampler(seed)
        self._study_key: tuple[str, Distributions] | None = None
        self._state: dict[str, Any] | None = None
        self._points: dict[int, list[float]] = {}  # by trial number, in the order of the history's rows
        self._proposed: set[int] = set()

    def reseed_rng(self) -> None:
        self._independent.reseed_rng()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Distributions:
        if len(study.directions) > MAX_OBJECTIVES:
            raise ValueError(
                f"KernelSOSSampler takes at most {MAX_OBJECTIVES} objectives, not {len(study.directions)}."
            )
        trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        latest = trials[-1].distributions if trials else {}
        return {
            name: latest[name]
            for name in sorted(latest)
            if not latest[name].single() and all(name in t.params for t in trials)
        }

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._independent.sample_independent(study, trial, param_name, param_distribution)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Distributions
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with _sampling_lock:
            if self._study_key != (study.study_name, search_space):
                self._study_key, self._state = (study.study_name, search_space), None
                self._points, self._proposed = {}, set()
            history = self._build_history(study, search_space)
            budget = self._n_trials or TRIALS_PER_PARAMETER * len(search_space)
            while budget <= len(history):
                budget *= 2
            problem = Problem(
                space=Space(tuple(_to_parameter(*entry) for entry in search_space.items())),
                budget=budget - int(history.imported.sum()),
                seed=self._seed,
                outputs=tuple(
                    Output(str(i), "maximize" if direction == StudyDirection.MAXIMIZE else "minimize")
                    for i, direction in enumerate(study.directions)
                ),
            )
            proposal = ask(problem, history, self._state)
            self._state = proposal.state
            if not len(proposal.x):  # every point of a finite space has been evaluated
                return {}
            self._points[trial.number] = x = proposal.x[0].tolist()
            self._proposed.add(trial.number)
        return {
            name: distribution.to_external_repr(value)
            for (name, distribution), value in zip(search_space.items(), x, strict=True)
        }

    def _build_history(self, study: Study, space: Distributions) -> History:
        """A trial that has not suggested all its parameters yet, or failed first, keeps its proposal."""
        trials_by_number = {trial.number: trial for trial in study.get_trials(deepcopy=False)}
        if not self._points.keys() <= trials_by_number.keys():  # another study of the same name
            self._state, self._points, self._proposed = None, {}, set()
        for number, trial in trials_by_number.items():
            if all(_is_representable(trial, name, distribution) for name, distribution in space.items()):
                self._points[number] = [space[name].to_internal_repr(trial.params[name]) for name in space]
        trials = [trials_by_number[number] for number in self._points]
        objectives = np.full((len(trials), len(study.directions)), np.nan)
        for row, trial in zip(objectives, trials, strict=True):
            if trial.state == TrialState.COMPLETE and np.isfinite(trial.values).all():
                row[:] = trial.values
        constraints = [getattr(trial, "constraints", {}) for trial in trials]  # Optuna 5 added them
        names = sorted({name for row in constraints for name in row})
        return History(
            x=np.array([*self._points.values()], float).reshape(len(trials), len(space)),
            values=objectives[:, 0],
            objectives=objectives if len(study.directions) > 1 else objectives[:, :0],
            pending=np.array([not trial.state.is_finished() for trial in trials], bool),
            imported=np.array([trial.number not in self._proposed for trial in trials], bool),
            std_errors=np.full(len(trials), np.nan),
            constraints=np.array([[row.get(name, np.nan) for name in names] for row in constraints], float),
        )


def _is_representable(trial: FrozenTrial, name: str, distribution: BaseDistribution) -> bool:
    """A number outside a changed range still guides the search. A choice that was removed cannot."""
    if type(trial.distributions.get(name)) is not type(distribution):
        return False
    return not isinstance(distribution, CategoricalDistribution) or trial.params[name] in distribution.choices


def _to_parameter(name: str, distribution: BaseDistribution) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return Parameter.choice(name, len(distribution.choices))
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    return Parameter(name, distribution.low, distribution.high, distribution.step, distribution.log)
