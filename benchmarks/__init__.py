"""Benchmarks. Each runs as `python -m benchmarks.NAME`, with one thread per process, and is resumable."""

import os

for _variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")
