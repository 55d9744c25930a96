"""A model of hidden constraints: where evaluations fail, by kernel logistic regression."""

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels import Gaussian
from kernelsos.solver.learning.small import fit_dense_classifier
from kernelsos.solver.surrogates.options import FailureOptions


class FailureClassifier:
    """The log odds of a failure plus a margin, as a function of the offset from the center.

    It is a constraint of the subproblem, and is at most 0 where a step may go.

    Args:
        succeeded: Offsets of successful evaluations.
        failed: Offsets of failed evaluations.
        mapping: Converts an offset to units of the trust radius.
    """

    def __init__(self, succeeded: Floats, failed: Floats, mapping: Floats, options: FailureOptions) -> None:
        points = np.concatenate([succeeded, failed]) @ mapping / options.length
        labels = np.arange(len(points)) >= len(succeeded)
        model = fit_dense_classifier(points, labels, Gaussian(), options.regularization)
        self.mapping, self.centers, self.weights = mapping / options.length, model.centers, model.coef[1:, 0]
        self.intercept = model.coef[0, 0] + options.margin
        self.intercept -= max(self(np.zeros((1, len(mapping))))[0] + options.center_slack, 0)

    def __call__(self, offsets: Floats) -> Floats:
        return np.asarray(self.intercept + Gaussian()(offsets @ self.mapping, self.centers) @ self.weights)

    def evaluate_with_gradient(self, offset: Floats) -> tuple[float, Floats]:
        differences: Floats = self.centers - offset @ self.mapping
        squared_distances: Floats = np.square(differences).sum(axis=1)
        terms: Floats = self.weights * np.exp(-squared_distances / 2)
        return self.intercept + terms.sum(), self.mapping @ (terms @ differences)
