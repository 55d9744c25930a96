"""The kernel sum-of-squares SDP, and the model of the objective that it gives.

With K the kernel matrix of n points, f their values and C = λK⁻¹:

    primal   max c − ⟨C, VVᵀ⟩   with ‖V_i‖² = f_i − c for each row i
    dual     min αᵀf            with Σα = 1 and Z = C + Diag α ⪰ 0

Source: Rudi, Marteau-Ferey and Bach, "Finding global minima via kernel approximations".
"""

from kernelsos.solver.sdp.model import Reduction, SosModel, fit_sos
from kernelsos.solver.sdp.solve import ConvergenceError, SdpSolution, solve_sdp

__all__ = ["ConvergenceError", "Reduction", "SdpSolution", "SosModel", "fit_sos", "solve_sdp"]
