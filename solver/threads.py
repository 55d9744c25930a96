"""Runs small linear algebra on one thread.

numpy and scipy each load a BLAS whose idle threads busy-wait. On matrices of a few hundred rows they give no
speedup, and on a loaded machine they cause a slowdown by a factor of 10 to 100.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import scipy.linalg  # noqa: F401  (the controller sees only the libraries that are loaded)
from threadpoolctl import ThreadpoolController

_BLAS = ThreadpoolController().select(user_api="blas")
_lock, _limit, _caller_count = Lock(), ExitStack(), 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, process-wide, until the last concurrent caller exits. Also a decorator."""
    global _caller_count
    with _lock:
        if not _caller_count:
            _limit.enter_context(_BLAS.limit(limits=1))
        _caller_count += 1
    try:
        yield
    finally:
        with _lock:
            _caller_count -= 1
            if not _caller_count:
                _limit.close()
