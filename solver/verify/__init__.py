"""Offline verification of a certificate.

It imports nothing from the rest of the solver, so that a solver bug cannot also affect its check.
docs/certificates.md specifies the format and each check.
"""

from kernelsos.solver.verify.verifier import VerificationResult, verify

__all__ = ["VerificationResult", "verify"]
