"""Options of the strategies other than the default."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class KsosOptions:
    """Defaults of `method="ksos"`, for what a job's `KsosSettings` leave unset."""

    smoothness: float = 3.5
    length: float = 1.7  # times √d, in widths of the region
    lam: float = 3e-3
    degree: int = 2
    round_size: tuple[int, int] = (3, 4)  # 3·d + 4 points
    shrink: float = 0.45  # to the power 1/√d
    min_width: float = 1e-9  # of the last region; below it, values differ only by rounding


@dataclass(frozen=True, kw_only=True)
class ParetoOptions:
    """The strategy for several objectives."""

    initial_points: float = 1.5  # times d, plus 2: space-filling points before the first surrogate
    training_multiple: int = 2  # of the points of a single-objective surrogate
    max_training_points: int = 150
    fit_iterations: int = 2
    reference_margin: float = 0.5  # beyond the front, as a fraction of its extent
    max_front_sizes: tuple[int, int, int] = (200, 60, 30)  # in the acquisition, for 2, 3 and 4 objectives
    quantile_count: int = 6  # that stand for each objective's posterior
    std_factor: float = 1.0  # scales the posterior's standard deviation
    max_extrapolation: float = 1.0  # beyond the front's ideal point, in distances to the reference point
    min_distance: float = 1e-6  # between a candidate and an existing point
    population_size: int = 80
    elite_count: int = 12
    generation_count: int = 6
    log_mutation_range: tuple[float, float] = (-2.5, -0.3)  # of a mutation's length, in decades


@dataclass(frozen=True, kw_only=True)
class ConditionalOptions:
    """How the budget is shared among the branches of conditional parameters."""

    min_budget: int = 6  # for each branch; with less, one search covers all the branches
    max_branches: int = 256
    min_points: float = 2.0  # times d + 1: every branch gets these first
    rank_discount: float = 0.4  # a branch's share, over that of the next better one
    max_rank: int = 3  # worse branches are discounted no further
    settled_gain: float = 0.02  # of the spread among branches: with less recent gain, a branch is settled
    settled_discount: float = 0.1  # of a settled branch's share
    extrapolation: float = 1.0  # of a branch's recent gain, in its rank
    final_fraction: float = 0.12  # of the budget: its end goes to the best branch


@dataclass(frozen=True, kw_only=True)
class FidelityOptions:
    budget_fraction: float = 0.12  # for the searches on all the cheap levels
    max_points: int = 30  # times d: of the search on one cheap level
    max_relative_cost: float = 0.5  # a level that costs more of the target's is not used
    start_points: int = 3  # taken over from the level below
    start_separation: float = 0.1  # times √d: between them
    min_correlation: float = 0.0  # of the ranks on two levels, below which the lower is ignored
    comparison_points: int = 3  # times d: from so many points, the leave-one-out error selects the model
    low_separation: float = 0.01  # in trust radii: between the low fidelity's training points
    rho_std: float = 0.5  # the prior's, relative to a scale factor of 1
