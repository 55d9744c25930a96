import pickle

import optuna
import pytest

from kernelsos.app.integrations.optuna import KernelSOSSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


def evaluate_quadratic(trial):
    return (trial.suggest_float("a", -5, 5) - 2) ** 2 + (trial.suggest_float("b", -5, 5) + 1) ** 2


def test_it_finds_a_minimum_that_random_trials_would_not():
    study = optuna.create_study(sampler=KernelSOSSampler(seed=0))
    study.optimize(evaluate_quadratic, n_trials=30)
    assert study.best_value < 1e-4


def test_an_existing_study_goes_on_with_every_kind_of_parameter():
    def evaluate_trial(trial):
        kind = trial.suggest_categorical("kind", ["a", None, 3])
        rate = trial.suggest_float("rate", 1e-4, 1, log=True)
        layers = trial.suggest_int("layers", 1, 9, step=2)
        share = trial.suggest_float("share", 0, 1, step=0.1)
        if kind == "a":
            trial.suggest_float("only_for_a", 0, 1)
        if rate > 0.5:
            raise ArithmeticError
        return -((layers - 5) ** 2) - (share - 0.3) ** 2 - (kind is not None) - rate

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(evaluate_trial, n_trials=6, catch=ArithmeticError)
    study.sampler = pickle.loads(pickle.dumps(KernelSOSSampler(n_trials=50, seed=0)))
    study.optimize(evaluate_trial, n_trials=54, catch=ArithmeticError)
    assert study.best_params["layers"] == 5 and study.best_params["kind"] is None
    assert study.best_value > -0.02


def test_trials_in_flight_get_different_points():
    study = optuna.create_study(sampler=KernelSOSSampler(seed=0))
    study.optimize(evaluate_quadratic, n_trials=8)
    trials = [study.ask() for _ in range(4)]
    for trial in trials:
        trial.suggest_float("a", -5, 5)
    assert len({(t.params["a"], t.suggest_float("b", -5, 5)) for t in trials}) == 4


def test_several_directions_give_a_front():
    def evaluate_trial(trial):
        a, b = trial.suggest_float("a", -5, 5), trial.suggest_float("b", -5, 5)
        return a**2 + b**2, -((a - 2) ** 2) - b**2

    study = optuna.create_study(directions=["minimize", "maximize"], sampler=KernelSOSSampler(seed=0))
    study.optimize(evaluate_trial, n_trials=25)
    assert sum(abs(trial.params["b"]) < 0.1 for trial in study.best_trials) >= 10


def test_more_than_four_objectives_are_refused():
    study = optuna.create_study(directions=["minimize"] * 5, sampler=KernelSOSSampler())
    with pytest.raises(ValueError, match="at most 4 objectives"):
        study.optimize(lambda trial: [evaluate_quadratic(trial)] * 5, n_trials=1)


def test_the_sampler_follows_a_widened_range():
    study = optuna.create_study(sampler=KernelSOSSampler(seed=0))
    study.optimize(lambda trial: (trial.suggest_float("a", 0, 5 if trial.number > 4 else 1) - 3) ** 2, 25)
    assert study.best_value < 1e-6
