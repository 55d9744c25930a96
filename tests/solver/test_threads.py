from threadpoolctl import threadpool_limits

from kernelsos.solver import threads


def test_the_limit_lasts_until_the_last_caller_leaves_in_any_order():
    def get_thread_counts():
        return {library["num_threads"] for library in threads._BLAS.info()}

    first, second = threads.limit_blas_threads(), threads.limit_blas_threads()
    with threadpool_limits(2):
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        during = get_thread_counts()
        second.__exit__(None, None, None)
        assert (during, get_thread_counts()) == ({1}, {2})
