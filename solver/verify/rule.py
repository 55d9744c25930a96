"""The coefficients of the statistical bound's rule, which are part of the format.

`python -m benchmarks.bounds.fit` writes rule.json. Once a format is released, its coefficients cannot change.
"""

from functools import cache
from importlib.resources import files

from kernelsos.solver.verify.schema import StrictModel


class Term(StrictModel):
    """exp(`intercept`) times the product of (statistic + offset) ^ exponent."""

    intercept: float
    exponents: dict[str, float]


class Rule(StrictModel):
    offsets: dict[str, float]
    terms: list[Term]
    cap_factor: float
    noisy_weights: dict[str, float]
    gain_weight: float


@cache
def load_rule() -> Rule:
    return Rule.model_validate_json(files(__package__).joinpath("rule.json").read_bytes())
