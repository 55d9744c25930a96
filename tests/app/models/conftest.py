import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def runs():
    """Simulation runs that converge inside a disc, whose size depends on the solver."""
    rng = np.random.default_rng(0)
    x, solver = rng.uniform(-2, 2, (240, 2)).round(3), rng.choice(["cg", "gmres", "direct"], 240)
    inside = np.hypot(*x.T) < np.where(solver == "direct", 2.0, 1.3)
    columns = {"step": x[:, 0], "load": x[:, 1], "solver": solver, "version": 7}
    return pl.DataFrame(columns | {"outcome": np.where(inside, "converged", "diverged")})


@pytest.fixture(scope="session")
def train(server):
    """Return a function that trains on a file's content or a JSON body, and returns the trained model."""

    def train(table=None, client=server.client, **fields):
        request = {"json": fields} if table is None else {"files": {"file": table}, "data": fields}
        response = client.post("/v1/models", **request)
        assert response.status_code == 202, response.text
        model = client.get(response.headers["Location"], params={"wait": 120}).json()
        assert model["status"] == "succeeded", model
        return model

    return train


@pytest.fixture(scope="session")
def model(train, runs):
    return train(runs.write_csv().encode(), target="outcome", name="Runs/März")
