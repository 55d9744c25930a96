"""A binary classifier for a few hundred points, with fixed settings and no report."""

import numpy as np

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.kernels import Kernel
from kernelsos.solver.learning.fitting import TrainingData, attach_data
from kernelsos.solver.learning.losses import Logistic
from kernelsos.solver.learning.model import Model
from kernelsos.solver.learning.newton import NewtonSolver
from kernelsos.solver.learning.nystrom import Basis


def fit_dense_classifier(x: Floats, labels: Bools, kernel: Kernel, lam: float) -> Model:
    """Fit with every row of `x` as a center. The result's `predict(points)[:, 1]` is P(True)."""
    newton = NewtonSolver(Logistic(), Basis(kernel, x, intercept=True))
    attach_data(
        newton, TrainingData(x, labels.astype(np.float64), np.ones(len(x))), np.zeros(len(x), bool), lam
    )
    newton.minimize_objective(lam, 1e-3)
    return newton.build_model()
