"""Every tuning constant of the search, grouped by the part that reads it.

d is the dimension of the unit cube. Lengths are in the unit cube unless stated. An ablation passes a copy
made with `dataclasses.replace` to `ask`.
"""

from dataclasses import dataclass, field

from kernelsos.solver.search.options.least_squares import LeastSquaresOptions
from kernelsos.solver.search.options.local import (
    DatasetOptions,
    InitialDesignOptions,
    NoiseOptions,
    RadiusOptions,
    StepOptions,
    SubproblemOptions,
    TrainingOptions,
)
from kernelsos.solver.search.options.multistart import RestartOptions, TerminationOptions
from kernelsos.solver.search.options.strategies import (
    ConditionalOptions,
    FidelityOptions,
    KsosOptions,
    ParetoOptions,
)
from kernelsos.solver.surrogates.options import FailureOptions, LocalGPOptions


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    dataset: DatasetOptions = field(default_factory=DatasetOptions)
    initial_design: InitialDesignOptions = field(default_factory=InitialDesignOptions)
    training: TrainingOptions = field(default_factory=TrainingOptions)
    surrogate: LocalGPOptions = field(default_factory=LocalGPOptions)
    failures: FailureOptions = field(default_factory=FailureOptions)
    step: StepOptions = field(default_factory=StepOptions)
    radius: RadiusOptions = field(default_factory=RadiusOptions)
    subproblem: SubproblemOptions = field(default_factory=SubproblemOptions)
    termination: TerminationOptions = field(default_factory=TerminationOptions)
    restarts: RestartOptions = field(default_factory=RestartOptions)
    noise: NoiseOptions = field(default_factory=NoiseOptions)
    least_squares: LeastSquaresOptions = field(default_factory=LeastSquaresOptions)
    ksos: KsosOptions = field(default_factory=KsosOptions)
    pareto: ParetoOptions = field(default_factory=ParetoOptions)
    conditional: ConditionalOptions = field(default_factory=ConditionalOptions)
    fidelity: FidelityOptions = field(default_factory=FidelityOptions)


DEFAULT_OPTIONS = SearchOptions()
