"""The inputs of the rule at several prefixes of a run, beside the true error. Heights are in units of R."""

from benchmarks.bounds.runs import get_run_key, load_run
from benchmarks.cache import compute_cached
from kernelsos.solver.bounds.samples import BoundUnavailable, Samples
from kernelsos.solver.bounds.statistical import select_rows
from kernelsos.solver.bounds.statistics import compute_noisy_statistics, compute_statistics
from kernelsos.solver.result.analysis import describe_noise
from kernelsos.solver.result.estimate import estimate_basin
from kernelsos.solver.search import select_incumbent

PREFIX_FRACTIONS = (1, 0.75, 0.55, 0.4)


def compute_record(run, length):
    """Return None if the first `length` rows support no bound."""
    history = run.history.select_rows(slice(length))
    samples = Samples.from_history(run.problem.space, history)
    if samples.best_index is None or isinstance(rows := select_rows(samples), BoundUnavailable):
        return None
    best = select_incumbent(run.problem, history)
    noise = describe_noise(run.problem, samples, best)
    statistics = (
        compute_noisy_statistics(samples, rows, noise) if noise else compute_statistics(samples, rows)
    )
    return {
        "statistics": statistics.values,
        "noisy": bool(noise),
        "length": length,
        "unit": statistics.unit * samples.scale / run.spread,
        "gain": estimate_basin(run.problem, history, best).gain / run.spread,
        "error": (best.value - run.minimum) / run.spread,
    }


def load_records(spec):
    """Return the records of a run, from the longest prefix down."""

    def compute_records():
        run, fractions = load_run(spec), PREFIX_FRACTIONS[: 1 if spec.method == "random" else None]
        records = (compute_record(run, int(fraction * len(run.history))) for fraction in fractions)
        return [record for record in records if record and run.spread > 0]

    return compute_cached(f"bounds/records/{get_run_key(spec)}", compute_records)
