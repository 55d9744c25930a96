"""This replica's Prometheus metrics. Any layer may update them, and `operations` serves them."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

REQUEST_SECONDS = Histogram("kernelsos_request_seconds", "Request latency.", ["route", "status"])
SEARCH_SECONDS = Histogram("kernelsos_search_seconds", "Time that the search took to choose points.")
EVALUATIONS = Counter("kernelsos_evaluations", "Results recorded.", ["status"])
CALLS_IN_FLIGHT = Gauge("kernelsos_calls_in_flight", "Calls that await an endpoint's reply.")
CALL_RETRIES = Counter("kernelsos_call_retries", "Calls that found the endpoint unreachable or busy.")
POOL_TASKS = Gauge("kernelsos_pool_tasks", "Tasks that run or wait in the pool.", ["lane"])
WORKERS_LOST = Counter("kernelsos_workers_lost", "Tasks whose worker died.")
LEASES_HELD = Gauge("kernelsos_held", "Unfinished jobs and models leased to this replica.", ["kind"])
