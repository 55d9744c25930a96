import os

import pytest

from tests.programs import skip_unless_ci
from tests.servers import DaskCluster, Endpoint, Postgres, Server

for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(name, "1")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A shared service, for tests that neither restart it nor change its settings."""
    server = Server(tmp_path_factory.mktemp("service")).start()
    yield server
    server.stop()


@pytest.fixture
def api(server):
    return server.client


@pytest.fixture
def start_server(tmp_path):
    """Return a function that starts a service, with its keyword arguments as settings."""
    started = []

    def start_service(**settings):
        started.append(Server(tmp_path / f"service-{len(started)}", **settings))
        return started[-1].start()

    yield start_service
    for server in started:
        server.kill()


@pytest.fixture
def endpoint():
    started = []

    def start_endpoint(function, **options):
        started.append(Endpoint(function, **options).start())
        return started[-1]

    yield start_endpoint
    for running in started:
        running.stop()


@pytest.fixture(scope="session")
def postgres():
    if Postgres.find_bin_directory() is None:
        skip_unless_ci("PostgreSQL is not installed")
    server = Postgres().start()
    yield server
    server.remove()


@pytest.fixture
def dask_cluster(tmp_path):
    cluster = DaskCluster(tmp_path).start()
    yield cluster
    cluster.kill()
