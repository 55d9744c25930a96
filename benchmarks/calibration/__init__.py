"""Calibration: the least-squares search and its bound, side by side with DFO-LS and SciPy."""
