"""The entry point of the verifier: parse a certificate, run its checks and report the result."""

from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from kernelsos.solver.verify.assumption import format_assumption
from kernelsos.solver.verify.evidence import EVIDENCE_KINDS
from kernelsos.solver.verify.models import check_sdp
from kernelsos.solver.verify.points import check_points
from kernelsos.solver.verify.schema import FORMAT_VERSIONS, Bound, Certificate, InvalidError, require

MAX_MESSAGE_LENGTH = 500


@dataclass(frozen=True)
class VerificationResult:
    valid: bool
    lines: list[str]  # what was checked, not checked and assumed; or why the certificate is invalid


def verify(certificate: object) -> VerificationResult:
    """Check `certificate`, which is parsed JSON. Malformed input gives an invalid result."""
    try:
        if not (isinstance(certificate, dict) and "format" in certificate):
            raise InvalidError("It is not a JSON object with a format.")
        require(
            certificate["format"] in list(FORMAT_VERSIONS),
            f"Its format is not one that this version reads: {', '.join(FORMAT_VERSIONS)}.",
        )
        with np.errstate(all="ignore"):
            lines = _check_certificate(Certificate.model_validate(certificate))
        return VerificationResult(True, ["The certificate is valid.", *lines])
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"Its field {'.'.join(map(str, first['loc']))} is malformed: {first['msg']}."
    except InvalidError as error:
        cause = str(error)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        cause = f"Its numbers cannot be recomputed ({type(error).__name__}: {error})."
    return VerificationResult(False, ["The certificate is invalid.", cause[:MAX_MESSAGE_LENGTH]])


def _check_certificate(certificate: Certificate) -> list[str]:
    unchecked = check_points(certificate)
    lines = [check_sdp(certificate), *unchecked]
    bound, opposite = (certificate.lower_bound, certificate.upper_bound)[:: certificate.sign]
    names = [name for name in EVIDENCE_KINDS if getattr(certificate, name) is not None]
    require(opposite is None, f"Its bound is on the wrong side for a job that is to {certificate.direction}.")
    require(
        len(names) == (bound is not None), "A bound needs one kind of evidence, and evidence needs a bound."
    )
    return lines + (_check_bound(certificate, bound, names[0]) if bound else ["It claims no bound."])


def _check_bound(certificate: Certificate, bound: Bound, evidence_name: str) -> list[str]:
    evidence = EVIDENCE_KINDS[evidence_name]
    require(certificate.version in evidence.versions, f"Its format has no {evidence_name} evidence.")
    require(
        (bound.kind, bound.confidence) == (evidence.bound_kind, evidence.confidence),
        f"Its evidence is for a {evidence.bound_kind} bound of confidence {evidence.confidence}.",
    )
    require(
        set(certificate.assume) <= {*evidence.constants, "value_error"}, "It assumes what it does not use."
    )
    excluded = {"points", "constraint_values", "factor", "sdp"}
    assumption = format_assumption(certificate.model_dump(exclude_none=True, exclude=excluded))
    require(
        bound.assumption == assumption, "The bound's assumption is not the one that its evidence rests on."
    )
    value = certificate.sign * bound.value
    noise = certificate.noise
    require(evidence.allows_noise or not noise, f"Its {evidence_name} evidence does not use noise.")
    require(
        value <= (certificate.sign * noise.value if noise else certificate.best),
        "A listed value is beyond the bound.",
    )
    return [*evidence.check(certificate, value), f"Assumed: {assumption}"]
