"""Sobolev (Matérn), Gaussian and polynomial kernels.

A radial kernel is a profile of r² = ‖(x − x′)/length‖². Its `length` is one number, or one for each axis.
"""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaln, kve

from kernelsos.solver.arrays import Floats


def compute_squared_distances(x: Floats, y: Floats) -> Floats:
    """Return pairwise squared distances, summed from differences to stay accurate for nearby points."""
    distances: Floats = cdist(x, y, "sqeuclidean")
    return distances


@dataclass(frozen=True, kw_only=True)
class Kernel(ABC):
    name: ClassVar[str]
    length: float | tuple[float, ...] = 1.0

    def __post_init__(self) -> None:
        if not np.all(np.isfinite(self.length) & (np.asarray(self.length) > 0)):
            raise ValueError(f"a kernel's length must be positive and finite, not {self.length}")

    @abstractmethod
    def __call__(self, x: Floats, y: Floats) -> Floats:
        """The matrix k(x_i, y_j), for points in rows."""

    @abstractmethod
    def diagonal(self, x: Floats) -> Floats:
        """The vector k(x_i, x_i)."""

    def scale_points(self, x: Floats) -> Floats:
        return np.asarray(x / np.asarray(self.length))

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self), "length": np.asarray(self.length).tolist()}


class Radial(Kernel):
    @abstractmethod
    def evaluate_profile(self, r2: Floats) -> Floats:
        """The kernel's value at a scaled squared distance."""

    def __call__(self, x: Floats, y: Floats) -> Floats:
        return self.evaluate_profile(compute_squared_distances(self.scale_points(x), self.scale_points(y)))

    def diagonal(self, x: Floats) -> Floats:
        return np.ones(len(x))


@dataclass(frozen=True, kw_only=True)
class Gaussian(Radial):
    """exp(−r²/2)."""

    name: ClassVar[str] = "gaussian"

    def evaluate_profile(self, r2: Floats) -> Floats:
        return np.exp(-0.5 * r2)

    def evaluate_profile_and_slope(self, r2: Floats) -> tuple[Floats, Floats]:
        """The value, and its derivative in r²."""
        value = self.evaluate_profile(r2)
        return value, -0.5 * value


@dataclass(frozen=True, kw_only=True)
class Sobolev(Radial):
    """The Matérn kernel 2^(1−ν)/Γ(ν) · s^ν K_ν(s), with s = √(2ν)·r and ν = `smoothness`.

    Its space is the Sobolev space of order ν + d/2. With ν = 1/2 it is the Laplace kernel exp(−r).
    """

    name: ClassVar[str] = "sobolev"
    smoothness: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.smoothness < np.inf:
            raise ValueError(f"a kernel's smoothness must be positive and finite, not {self.smoothness}")

    def evaluate_profile(self, r2: Floats) -> Floats:
        return _compute_matern_pair(self.smoothness, np.sqrt(2 * self.smoothness * r2))[0]

    def evaluate_profile_and_slope(self, r2: Floats) -> tuple[Floats, Floats]:
        """The value, and its derivative in r², which exists for a smoothness above 1."""
        nu = self.smoothness
        if nu <= 1:
            raise ValueError(f"a Sobolev kernel is differentiable in r² only for smoothness > 1, not {nu}")
        value, lower_order = _compute_matern_pair(nu, np.sqrt(2 * nu * r2))
        return value, lower_order * (-nu / (2 * nu - 2))


def _compute_matern_pair(nu: float, s: Floats) -> tuple[Floats, Floats]:
    """m_ν(s) and, for ν > 1, m_{ν−1}(s).

    Uses the recurrence m_{μ+1} = m_μ + s²·m_{μ−1}/(4μ(μ − 1)). Every term is in (0, 1], whereas s^ν and
    K_ν(s) would each overflow.
    """
    steps = int(np.ceil(nu)) - 1
    order = nu - steps
    lower = np.exp(-s) if order == 0.5 else _compute_matern_bessel(order, s)
    if steps == 0:
        return lower, lower
    upper = (1 + s) * lower if order == 0.5 else _compute_matern_bessel(order + 1, s)
    for mu in (order + k for k in range(1, steps)):
        lower, upper = upper, upper + s * s * lower * (1 / (4 * mu * (mu - 1)))
    return upper, lower


def _compute_matern_bessel(nu: float, s: Floats) -> Floats:
    safe = np.clip(s, 1e-100, 1e4)
    value = np.exp((1 - nu) * np.log(2) - gammaln(nu) + nu * np.log(safe) - safe) * kve(nu, safe)
    profile: Floats = np.where(s > 0, np.minimum(value, 1), 1).astype(s.dtype)
    return profile


@dataclass(frozen=True, kw_only=True)
class Polynomial(Kernel):
    """(1 + ⟨x/length, x′/length⟩)^degree."""

    name: ClassVar[str] = "polynomial"
    degree: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.degree < 1 or self.degree % 1:
            raise ValueError(f"a kernel's degree must be a positive integer, not {self.degree}")

    def __call__(self, x: Floats, y: Floats) -> Floats:
        products: Floats = self.scale_points(x) @ self.scale_points(y).T
        return (1 + products) ** self.degree

    def diagonal(self, x: Floats) -> Floats:
        squares: Floats = np.square(self.scale_points(x)).sum(axis=1)
        return (1 + squares) ** self.degree


def create_kernel(data: dict[str, Any]) -> Kernel:
    """Invert `Kernel.to_dict`. The name "laplace" is the Sobolev kernel of smoothness 1/2."""
    families = {"sobolev": Sobolev, "laplace": Sobolev, "gaussian": Gaussian, "polynomial": Polynomial}
    settings = {key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}
    name = settings.pop("name")
    if name not in families:
        raise ValueError(f"unknown kernel {name!r}; choose from {', '.join(families)}")
    kernel: Kernel = families[name](**settings)
    return kernel
