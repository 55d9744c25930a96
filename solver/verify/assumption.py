"""The sentence that states a bound's assumption. Its exact text is part of the format."""

from typing import Any


def format_assumption(certificate: dict[str, Any]) -> str:
    """Return the set that the bound of `certificate` covers, and what its evidence assumes."""
    assume, maximize = certificate["assume"], certificate["direction"] == "maximize"
    statistical = any(key in certificate for key in ("margin", "envelope", "residuals"))
    enumerated = "enumeration" in certificate
    limits = ["meet the linear constraints"] if certificate["constraints"] else []
    if certificate["infeasible"] and (statistical or enumerated):
        limits.append("are feasible")
    where = f"the points of the box that {' and '.join(limits)}" if limits else "the whole box"
    if certificate["failed"]:
        where = f"{where if limits else 'the box'}, but only where the objective can be evaluated"
    if "residuals" in certificate:
        return (
            f"The bound covers {where}, and assumes that the residuals vary between the samples as they do "
            "at them: it cannot see a response that no sample showed."
        )
    if "margin" in certificate:
        size = max(1 - certificate["margin"]["coverage"], 0.01)
        subject = "the mean of the noisy objective" if "noise" in certificate else "the objective"
        return (
            f"The bound covers {where}, and assumes that {subject} resembles the test functions on which "
            f"its margin was calibrated: it cannot see a narrow {'peak' if maximize else 'well'} that no "
            f"sample touched, and unsampled regions fill up to about {size:.0%} of the box each."
        )
    if statistical:
        return (
            f"The bound covers {where}, and assumes that the objective varies between the samples as it does "
            f"at them: it cannot see a narrow {'peak' if maximize else 'well'} that no sample touched."
        )
    facts = ["gives the same value each time, as every point was tried"] if enumerated else []
    if enumerated and certificate["conditions"]:
        facts.append("ignores its inactive parameters")
    for name, side in (("min_value", "below"), ("max_value", "above")):
        if name in assume:
            facts.append(
                f"is never {side} {assume[name]:.15g}{' on average' if 'noise' in certificate else ''}"
            )
    if "lipschitz" in assume:
        facts.append(f"has a Lipschitz constant of at most {assume['lipschitz']:.15g}")
    if "curvature" in assume:
        facts.append(f"has a curvature of at most {assume['curvature']:.15g}")
    if "polynomial_degree" in assume:
        facts.append(f"is a polynomial of degree at most {assume['polynomial_degree']:g}")
    error = (
        f", and each value is right to within {assume['value_error']:.3g}" if assume["value_error"] else ""
    )
    return f"The bound covers {where}, and is proven if the objective {' and '.join(facts)}{error}."
