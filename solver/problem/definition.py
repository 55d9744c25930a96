"""An optimization problem: its space, budget, assumptions and stopping criteria."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from kernelsos.solver.problem.coercion import coerce_fields
from kernelsos.solver.problem.history import History
from kernelsos.solver.problem.outputs import Output, check_outputs
from kernelsos.solver.problem.space import Space

SHAPE_ASSUMPTIONS = ("assume.lipschitz", "assume.curvature", "assume.polynomial_degree")


class SettingError(ValueError):
    """The setting named `field` cannot be combined with the rest of the problem."""

    def __init__(self, detail: str, field: str) -> None:
        super().__init__(f"{field}: {detail}")
        self.detail, self.field = detail, field


@dataclass(frozen=True, kw_only=True)
class Assumptions:
    """What the user knows about the objective, in the user's units."""

    lipschitz: float | None = None
    curvature: float | None = None
    polynomial_degree: int | None = None
    value_error: float | None = None  # None stands for 1e-12 of the largest value
    min_value: float | None = None  # the objective cannot be lower, so no lower bound is
    max_value: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not math.isfinite(value):
                raise ValueError(f"{name} must be finite, not {value}")
            if value is not None and value < 0 and name not in ("min_value", "max_value"):
                raise ValueError(f"{name} must be at least 0, not {value}")
        if self.min_value is not None and self.max_value is not None and self.min_value > self.max_value:
            raise ValueError(f"min_value ({self.min_value}) is above max_value ({self.max_value})")
        if self.polynomial_degree is not None and self.polynomial_degree % 1:
            raise ValueError(f"polynomial_degree must be an integer, not {self.polynomial_degree}")
        coerce_fields(self, float, "lipschitz", "curvature", "value_error", "min_value", "max_value")
        coerce_fields(self, int, "polynomial_degree")


@dataclass(frozen=True, kw_only=True)
class KsosSettings:
    """Settings of the published algorithm. Those left as None are chosen from the problem."""

    kernel: Literal["sobolev", "laplace", "gaussian", "polynomial"] = "sobolev"
    smoothness: float | None = None
    degree: int | None = None
    length: float | None = None  # relative to the region being sampled
    lam: float | None = None
    restarts: int | None = None
    shrink: float | None = None  # each region's width over the previous one's

    def __post_init__(self) -> None:
        if self.kernel not in (kernels := ("sobolev", "laplace", "gaussian", "polynomial")):
            raise ValueError(f"kernel must be one of {', '.join(kernels)}, not {self.kernel!r}")
        for name, kernel in (("smoothness", "sobolev"), ("degree", "polynomial")):
            if getattr(self, name) is not None and self.kernel != kernel:
                raise ValueError(f"{name} is a setting of the {kernel} kernel, not of {self.kernel}")
        for name, maximum in (("smoothness", 100), ("length", 1e100), ("lam", 1e100), ("shrink", 1)):
            if (value := getattr(self, name)) is not None and not 0 < value <= maximum:
                raise ValueError(f"{name} must be above 0 and at most {maximum}, not {value}")
        for name, minimum, maximum in (("degree", 1, 20), ("restarts", 0, 10**6)):
            if (value := getattr(self, name)) is not None and (value % 1 or not minimum <= value <= maximum):
                raise ValueError(f"{name} must be a whole number from {minimum} to {maximum}, not {value}")
        coerce_fields(self, float, "smoothness", "length", "lam", "shrink")
        coerce_fields(self, int, "degree", "restarts")


@dataclass(frozen=True, kw_only=True)
class Problem:
    space: Space
    budget: int
    seed: int
    maximize: bool = False  # the first of `objectives`, if there is one, overrides it
    outputs: tuple[Output, ...] = ()
    method: Literal["auto", "ksos"] = "auto"
    ksos: KsosSettings = field(default_factory=KsosSettings)
    backend: Literal["native", "scs"] = "native"  # which solver takes the SDPs
    assume: Assumptions = field(default_factory=Assumptions)
    tolerance: float | None = None  # stop once the gap is at most this
    local_tolerance: float | None = None  # stop once the search has converged, with the estimate this near
    target_value: float | None = None  # stop at a feasible value this good
    noisy: bool | None = None  # None leaves it to be detected from the values
    first_guess: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.budget < 1 or self.budget % 1:
            raise ValueError(f"budget must be a whole number of at least 1, not {self.budget}")
        if self.method not in ("auto", "ksos"):
            raise ValueError(f"method must be 'auto' or 'ksos', not {self.method!r}")
        for name in ("tolerance", "local_tolerance"):
            if (value := getattr(self, name)) is not None and not value >= 0:
                raise ValueError(f"{name} must be at least 0, not {value}")
        if self.target_value is not None and not math.isfinite(self.target_value):
            raise ValueError(f"target_value must be finite, not {self.target_value}")
        if self.backend not in ("native", "scs"):
            raise ValueError(f"backend must be 'native' or 'scs', not {self.backend!r}")
        if self.first_guess is not None and len(self.first_guess) != len(self.space.parameters):
            raise ValueError(
                f"the first guess needs one value for each of {len(self.space.parameters)} parameters"
            )
        coerce_fields(self, int, "budget")
        coerce_fields(self, float, "tolerance", "local_tolerance", "target_value")
        check_outputs(self.outputs)
        if self.objectives:
            object.__setattr__(self, "maximize", self.objectives[0].direction == "maximize")
        self._check_combination()

    def _check_combination(self) -> None:
        settings = {name: getattr(self, name) for name in ("tolerance", "local_tolerance", "target_value")}
        assumptions = {f"assume.{name}": value for name, value in vars(self.assume).items()}
        for name, value in (settings | assumptions).items():
            if value is not None and len(self.objectives) > 1:
                raise SettingError("It applies to one objective, and the job has several", name)
            if value is not None and self.space.conditions and name in SHAPE_ASSUMPTIONS:
                raise SettingError("No proof holds across the branches of conditional parameters", name)

    @property
    def objectives(self) -> list[Output]:
        return [output for output in self.outputs if output.direction]

    @property
    def is_calibration(self) -> bool:
        return any(output.measured is not None for output in self.outputs)

    @property
    def has_stop_criterion(self) -> bool:
        """Whether a result can stop the search, which should then await each one that is due."""
        return any(value is not None for value in (self.tolerance, self.local_tolerance, self.target_value))

    def get_remaining_budget(self, history: History) -> float:
        """Return the budget less the cost of `history`, in evaluations at the target fidelity."""
        if (index := self.space.fidelity_index) is None:
            return self.budget - history.spent
        levels = history.x[~history.imported, index].astype(np.intp)
        return round(self.budget - float(self.space.parameters[index].relative_costs[levels].sum()), 9)
