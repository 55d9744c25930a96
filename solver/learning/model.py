"""A trained model: its arrays, and the evaluation of its function."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels import Kernel
from kernelsos.solver.kernels.blocks import KernelBlocks, KernelMatrix
from kernelsos.solver.learning.encoding import Encoder
from kernelsos.solver.learning.losses import Loss

BATCH_ROWS = 4096
MAX_SMALL_BATCH_ROWS = 16


@dataclass(frozen=True)
class Model:
    loss: Loss
    encoder: Encoder | None
    kernel: Kernel
    centers: Floats  # encoded
    coef: Floats  # (1 + centers, outputs), the intercept first
    device: str | None = None

    def compute_scores(self, x: Floats) -> Floats:
        if len(x) > BATCH_ROWS:
            return np.vstack(
                [self.compute_scores(x[start : start + BATCH_ROWS]) for start in range(0, len(x), BATCH_ROWS)]
            )
        encoded = self.encoder(x) if self.encoder else x
        if 0 < len(x) <= MAX_SMALL_BATCH_ROWS and self.device is None:
            scores: Floats = self._blocks.compute_small_matrix(encoded) @ self.coef[1:] + self.coef[0]
            return scores
        return KernelMatrix(self._blocks, encoded).multiply(self.coef)

    def predict(self, x: Floats) -> Floats:
        return self.loss.predict(self.compute_scores(x))

    @cached_property
    def _blocks(self) -> KernelBlocks:
        return KernelBlocks(self.kernel, self.centers, device=self.device)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_blocks"}
