"""The operations of a fit on the training rows. Their results are additive, so the rows can be sharded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, Protocol

import numpy as np

from kernelsos.solver.arrays import Bools, Floats
from kernelsos.solver.kernels import Kernel
from kernelsos.solver.kernels.blocks import STRIDE, KernelBlocks, KernelMatrix, Matrix
from kernelsos.solver.learning.losses import Loss

CACHE_BYTES = 800 * 2**20  # for the rows and as much of their kernel matrix as fits


@dataclass(frozen=True)
class RowSample:
    """Rows sampled for the preconditioner."""

    x: Matrix
    curvature: Floats
    leverage: Floats
    priority: Floats


class TrainingRows:
    """Rows with their current scores. `first_row` is the index of the first in the whole table."""

    def __init__(self, x: Matrix, y: Floats, weights: Floats, held_out: Bools, first_row: int = 0) -> None:
        self.x, self.y, self.held_out, self.first_row = x, y, held_out, first_row
        self._all_weights, self._sampled_curvature = weights, weights

    def split_into_shards(self, max_shards: int) -> list[TrainingRows]:
        """Return at most `max_shards` shards, aligned to kernel blocks so that rounding is unchanged."""
        size = STRIDE * -(-len(self.x) // (max_shards * STRIDE))
        slices = [slice(first_row, first_row + size) for first_row in range(0, len(self.x), size)]
        return [
            TrainingRows(self.x[rows], self.y[rows], self._all_weights[rows], self.held_out[rows], rows.start)
            for rows in slices
        ]

    def scale_weights(self, scale: float, with_held_out: bool) -> None:
        self.weights = scale * self._all_weights * (with_held_out | ~self.held_out)

    def load_kernel(
        self, loss: Loss, kernel: Kernel, centers: Floats, single: bool, device: str | None
    ) -> None:
        self.loss = loss
        for cached in ("matrix", "_product_rows"):  # frees the last cache before the next is filled
            vars(self).pop(cached, None)
        cache_bytes = CACHE_BYTES - 2 * self.x.nbytes - 100 * len(self.x) * loss.outputs
        blocks = KernelBlocks(kernel, centers, single=single, device=device)
        self.matrix = KernelMatrix(blocks, self.x, max(cache_bytes, 0))

    def set_coefficients(self, coef: Floats) -> None:
        self.scores = self.matrix.multiply(coef) if coef[1:].any() else np.tile(coef[0], (len(self.x), 1))
        self._step = np.zeros_like(self.scores)

    def get_held_out_scores(self) -> Floats:
        return self.scores[self.held_out]

    def compute_derivatives(self, curvature_threshold: float) -> tuple[float, Floats, float, float]:
        """Return the risk, its gradient, the total curvature, and the expected Hessian subsample size."""
        value, slope = self.loss.compute_value_and_gradient(self.scores, self.y)
        self._hessian, self._curvature = self.loss.compute_curvature(self.scores, self.y, self.weights)
        self._step[:], self._product_rows = 0, self.matrix
        gradient = self.matrix.multiply_transposed(self.weights[:, None] * slope)
        sampled = float(np.minimum(self._curvature / curvature_threshold, 1).sum())
        return float(self.weights @ value), gradient, float(self._curvature.sum()), sampled

    def get_max_curvature_decrease(self, floor: float) -> float:
        """Return the largest factor by which a row's curvature plus `floor` fell since `sample_rows`."""
        return float(((self._sampled_curvature + floor) / (self._curvature + floor)).max())

    def subsample_hessian(self, curvature_threshold: float, seed: int) -> None:
        """Subsample rows below `curvature_threshold` in Hessian products, until `compute_derivatives`."""
        sampled = np.flatnonzero(self._draw_uniform(seed) * curvature_threshold < self._curvature)
        importance_weights = np.maximum(1, curvature_threshold / self._curvature[sampled])
        self._hessian = self.loss.compute_curvature(
            self.scores[sampled], self.y[sampled], importance_weights * self.weights[sampled]
        )[0]
        self._product_rows = self.matrix.select_rows(sampled)

    def multiply_hessian(self, direction: Floats) -> Floats:
        product, self._direction = self._product_rows.multiply_hessian(self._hessian, direction)
        return product

    def extend_step(self, length: float) -> None:
        """Add the last direction's scores to the step's, which saves the line search a kernel product."""
        self._step += length * self._direction

    def set_step(self, coef: Floats) -> None:
        self._step = self.matrix.multiply(coef)

    def evaluate_step(self, t: float) -> Floats:
        """Return the risk and its derivative at `t` times the step."""
        value, slope = self.loss.compute_value_and_gradient(self.scores + t * self._step, self.y)
        return np.array([self.weights @ value, self.weights @ np.einsum("ij,ij->i", slope, self._step)])

    def take_step(self, t: float) -> None:
        self.scores += t * self._step

    def sample_rows(self, probes: Floats | None, count: int, seed: int) -> RowSample:
        """Return the `count` rows of highest priority, which is leverage divided by a uniform variate."""
        leverage = self._sampled_curvature = self._curvature
        if probes is not None:
            sketch = self.matrix.multiply(probes)
            leverage = leverage * np.einsum("ij,ij->i", sketch, sketch)
        priority = leverage / self._draw_uniform(seed)
        top = np.argpartition(-priority, count)[:count] if count < len(priority) else slice(None)
        return RowSample(self.x[top], self._curvature[top], leverage[top], priority[top])

    def _draw_uniform(self, seed: int) -> Floats:
        """Return a variate in (0, 1] for each row, independent of how the table is sharded."""
        return 1 - np.random.Generator(np.random.PCG64(seed).advance(self.first_row)).random(len(self.x))


class Shards(Protocol):
    def map_shards[**P, T](
        self, method: Callable[Concatenate[TrainingRows, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> list[T]:
        """Call `method` of `TrainingRows` on every shard, and return the results in row order."""


@dataclass
class LocalShards:
    """A single shard in this process."""

    rows: TrainingRows

    def map_shards[**P, T](
        self, method: Callable[Concatenate[TrainingRows, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> list[T]:
        return [method(self.rows, *args, **kwargs)]
