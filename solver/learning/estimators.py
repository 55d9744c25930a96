"""The models as scikit-learn estimators."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.kernels import Kernel
from kernelsos.solver.learning.losses import Loss, Squared, SumOfSquares, create_classification_loss
from kernelsos.solver.learning.training import Settings, train_model

UNWEIGHTED_CLASS_SCORE = -1e9


class _KernelEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        sigma: float | None = None,
        lam: float | None = None,
        centers: int | ArrayLike | None = None,
        fit_intercept: bool = True,
        preprocess: bool = True,
        *,
        kernel: str | Kernel | None = None,
        categorical: Sequence[int] | None = None,
        device: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        """Settings left at None are chosen from the data.

        sigma: the bandwidth. Given it, the kernel is exp(−‖x − x′‖²/2σ²) unless `kernel` names another.
        lam: the λ of  mean loss + (λ/2)‖g‖².
        centers: how many rows to draw as centers, or the centers themselves.
        preprocess: whether to scale and encode the columns, and allow NaN. False uses X unchanged.
        kernel: "gaussian", "laplace", "polynomial", or one from `kernelsos.solver.kernels`.
        categorical: the indices of columns that hold integer category codes.
        device: a PyTorch device for the kernel products, such as "cuda".
        """
        self.sigma, self.lam, self.centers = sigma, lam, centers
        self.fit_intercept, self.preprocess, self.kernel = fit_intercept, preprocess, kernel
        self.categorical, self.device, self.random_state = categorical, device, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.preprocess
        return tags

    def _validate_input(self, *table: ArrayLike, **options: bool) -> Any:
        finite = "allow-nan" if self.preprocess else True
        return validate_data(self, *table, dtype=np.float64, ensure_all_finite=finite, **options)

    def _validate_training_data(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, numeric: bool
    ) -> Any:
        x, target = self._validate_input(X, y, y_numeric=numeric)
        weights = _check_sample_weight(sample_weight, x, dtype=np.float64, ensure_non_negative=True)
        if not weights.any():
            raise ValueError("every sample weight is zero; sample_weight needs a positive entry")
        return x, target, weights

    def _train_model(self, x: Floats, y: ArrayLike, weights: Floats, loss: Loss) -> None:
        """Set `model_` and `report_` from the rows of positive weight."""
        rows = slice(None) if weights.all() else weights > 0
        target: Floats = np.asarray(y, np.float64)
        self.model_, self.report_ = train_model(
            x[rows], target[rows], weights[rows], loss, self._build_settings(x[rows])
        )

    def _set_fitted_attributes(self) -> Self:
        coef = self.model_.coef[:, 0] if self.model_.loss.outputs == 1 else self.model_.coef
        self.intercept_, self.coef_ = coef[0], coef[1:]
        self.centers_, self.kernel_ = self.model_.centers, self.model_.kernel
        self.sigma_, self.lam_, self.n_iter_ = (
            self.kernel_.length,
            self.report_.lam,
            self.report_.newton_steps,
        )
        return self

    def _build_settings(self, x: Floats) -> Settings:
        for name, value in (("sigma", self.sigma), ("lam", self.lam)):
            if value is not None and not (isinstance(value, Real) and 0 < value < np.inf):
                raise ValueError(f"{name} must be a positive number or None, not {value!r}")
        centers: Any = self.centers
        if isinstance(centers, Integral):
            if (centers := int(centers)) < 1:
                raise ValueError(f"centers must be at least 1, not {centers}")
        elif centers is not None:
            finite = "allow-nan" if self.preprocess else True
            centers = check_array(
                centers, dtype=np.float64, ensure_all_finite=finite, copy=True, input_name="centers"
            )
            if centers.shape[1] != x.shape[1]:
                raise ValueError(f"centers has {centers.shape[1]} columns but X has {x.shape[1]}")
        categorical = () if self.categorical is None else tuple(self.categorical)
        if categorical and not self.preprocess:
            raise ValueError("categorical columns need preprocess=True")
        if categorical and np.asarray(categorical).dtype.kind not in "iu":
            raise ValueError(f"categorical must list column indices, such as [0, 3], not {categorical}")
        for column in categorical:
            if column not in range(x.shape[1]) or (x[:, column] % 1 > 0).any():
                raise ValueError(
                    f"categorical contains {column!r}, which is not the index of an integer column"
                )
        seed = self.random_state
        seed = seed if isinstance(seed, int) else int(check_random_state(seed).randint(2**31))
        return Settings(
            self.kernel,
            self.sigma,
            self.lam,
            centers,
            self.fit_intercept,
            self.preprocess,
            categorical,
            seed,
            self.device,
        )

    def _compute_scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.model_.compute_scores(self._validate_input(X, reset=False))


class KernelLogisticRegression(ClassifierMixin, _KernelEstimator):  # type: ignore[misc]
    """Logistic regression on g(x) = k(x, centers_)·coef_ + intercept_, for two classes or more.

    `report_` has the held-out loss and error, the effective dimension, the last Newton decrement, and whether
    the fit converged. With `preprocess`, x and `centers_` in that formula are encoded, by `model_.encoder`.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, labels, weights = self._validate_training_data(X, y, sample_weight, numeric=False)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        weighted = np.unique(codes[weights > 0])
        if len(weighted) < 2:
            label = self.classes_[weighted].tolist()[0]
            raise ValueError(f"y has one class only with positive weight, {label!r}; a classifier needs two")
        self._train_model(x, weighted.searchsorted(codes), weights, create_classification_loss(len(weighted)))
        if len(weighted) < len(self.classes_):
            self._add_unweighted_classes(weighted)
        return self._set_fitted_attributes()

    def _add_unweighted_classes(self, weighted: Ints) -> None:
        """Extend the model from the class indices `weighted` to all classes, with negligible probability."""
        class_count, model = len(self.classes_), self.model_
        coef = np.zeros((len(model.coef), class_count))
        coef[0] = UNWEIGHTED_CLASS_SCORE
        coef[:, weighted] = model.coef if len(weighted) > 2 else model.coef * [-0.5, 0.5]
        self.model_ = replace(model, loss=create_classification_loss(class_count), coef=coef)
        if self.report_.confusion is not None:
            confusion = np.zeros((class_count, class_count), np.intp)
            confusion[np.ix_(weighted, weighted)] = self.report_.confusion
            self.report_ = replace(self.report_, confusion=confusion)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the class scores. With two classes, one score per row, positive for `classes_[1]`."""
        scores = self._compute_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: ArrayLike) -> Floats:
        scores = self._compute_scores(X)
        return self.model_.loss.predict(scores)

    def predict(self, X: ArrayLike) -> Any:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class KernelRidgeRegression(RegressorMixin, _KernelEstimator):  # type: ignore[misc]
    """Least squares on g(x) = k(x, centers_)·coef_ + intercept_, by FALKON. The loss is (g − y)²/2."""

    _loss: Loss = Squared()

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, target, weights = self._validate_training_data(X, y, sample_weight, numeric=True)
        self._train_model(x, target, weights, self._loss)
        return self._set_fitted_attributes()

    def predict(self, X: ArrayLike) -> Floats:
        scores = self._compute_scores(X)
        return self.model_.loss.predict(scores)


class NonNegativeRegression(KernelRidgeRegression):
    """Least squares on the PSD model ‖k(x, centers_)·coef_ + intercept_‖², which is nowhere negative.

    The penalty is λ/2 times the trace of the model's operator, for targets scaled to a mean square of 1.
    """

    _loss = SumOfSquares()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True  # negative targets are accepted but never predicted
        return tags
