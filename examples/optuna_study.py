"""An Optuna study that has switched sampler by changing one line. Needs the `optuna` extra."""

import optuna

from kernelsos.app.integrations.optuna import KernelSOSSampler


def objective(trial):
    a = trial.suggest_float("a", -5, 5)
    b = trial.suggest_int("b", -5, 5)
    return (a - 2) ** 2 + (b + 1) ** 2 + 1


study = optuna.create_study(sampler=KernelSOSSampler())
study.optimize(objective, n_trials=30)
print(study.best_params, study.best_value)
