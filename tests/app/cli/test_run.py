import csv
import json
import re
import signal

import httpx
import pytest

from kernelsos.app.cli import run_state, table_sync
from kernelsos.app.cli.jobfile import JobFile
from kernelsos.app.client import Client
from tests.programs import KERNELSOS, read_lines, run_command, start_command
from tests.servers import Reply, wait_until

JOB_TOML = """
budget = 6
parameters = [{ name = "x", low = 0, high = 1 }]
[objective]
command = "sh simulate.sh {x}"
"""
RUN_COMMAND = [*KERNELSOS, "run", "job.toml"]


def test_resumes_after_sigint_without_repeating_finished_runs(tmp_path):
    (tmp_path / "job.toml").write_text(JOB_TOML)
    log = tmp_path / "starts"
    script = f"echo $1 >> {log}; [ $(wc -l < {log}) = 4 ] && sleep 600; echo $1"
    (tmp_path / "simulate.sh").write_text(script)
    with start_command(RUN_COMMAND, cwd=tmp_path) as first:
        url, key = re.fullmatch(r"Dashboard: (\S+)/#\S+key=(\w+)\n", first.stderr.readline()).groups()
        wait_until(lambda: len(read_lines(log)) == 4)
        with httpx.Client(base_url=url, trust_env=False) as other_user:
            assert other_user.get("/v1/jobs").status_code == 401
            assert other_user.get("/v1/jobs", headers={"Authorization": f"Bearer {key}"}).is_success
        first.send_signal(signal.SIGINT)
        assert first.wait(60) == 130
        assert "so far" in first.stdout.read()

    (tmp_path / "simulate.sh").write_text(script + " # edited")
    assert "simulate.sh changed" in run_command(RUN_COMMAND, cwd=tmp_path, status=2).stderr
    job = json.loads(run_command([*RUN_COMMAND, "--resume", "--json"], cwd=tmp_path).stdout)
    assert job["status"] == "succeeded"
    starts, results = read_lines(log), tmp_path / "job-results/1"
    assert len(starts) == 7 and starts[3] == starts[4]  # only the interrupted point ran again
    exported = csv.DictReader((results / "evaluations.csv").read_text("utf-8-sig").splitlines())
    assert sorted(float(row["value"]) for row in exported) == sorted(map(float, set(starts)))
    assert (results / "report.html").is_file() and (results / "certificate.json").is_file()


@pytest.mark.slow
def test_always_failing_program_reports_its_errors(tmp_path):
    (tmp_path / "job.toml").write_text(JOB_TOML)
    (tmp_path / "simulate.sh").write_text("echo mesh is missing >&2; exit 1")
    assert "mesh is missing" in run_command(RUN_COMMAND, cwd=tmp_path, status=1).stdout
    assert not (tmp_path / "job-results/1/identity.json").exists()  # so the next run starts a new job


@pytest.mark.slow
def test_point_is_sent_again_after_a_202_and_sigkill(tmp_path, endpoint):
    target = endpoint(lambda x: Reply(202) if len(target.calls) == 2 else x["x"])
    objective = f'url = "{target.url}"'
    (tmp_path / "job.toml").write_text(re.sub("command = .*", objective, JOB_TOML).replace("= 6", "= 2"))
    with start_command(RUN_COMMAND, cwd=tmp_path) as first:
        url, job_id, key = re.search(r"(\S+)/#/jobs/(\S+)\?key=(\w+)", first.stderr.readline()).groups()
        wait_until(lambda: len(target.calls) == 2)
        with Client(url, key) as client:
            client.job(job_id, wait=1)  # time for the service to store the 202
    (tmp_path / "earlier.csv").write_text("x,value\n0.125,-7\n")
    (tmp_path / "job.toml").write_text('evaluations = "earlier.csv"' + (tmp_path / "job.toml").read_text())
    job = json.loads(run_command([*RUN_COMMAND, "--json"], cwd=tmp_path).stdout)
    assert (job["id"], job["progress"]["succeeded"], job["result"]["minimizer"]["value"]) == (job_id, 3, -7)
    assert target.calls[1].body["evaluation_id"] == target.calls[2].body["evaluation_id"]

    (tmp_path / "earlier.csv").write_text("x,value\n0.125,-7\n0.875,-9\n")  # the job has ended by now
    job = json.loads(run_command([*RUN_COMMAND, "--json"], cwd=tmp_path).stdout)
    assert (job["id"], job["result"]["minimizer"]["value"]) == (job_id, -9)
    assert -9 in json.loads((tmp_path / "job-results/1/certificate.json").read_text())["values"]


def test_imported_evaluations_follow_the_table(server, tmp_path):
    def write_job_file(rows):
        (tmp_path / "earlier.csv").write_text("\n".join(["x,value,constraint_1", *rows]))
        (tmp_path / "job.toml").write_text('evaluations = "earlier.csv"' * bool(rows) + JOB_TOML)
        return JobFile.read(tmp_path / "job.toml")

    with Client(server.url) as client:
        job_file = write_job_file(["0.1,1.0,-1.0", "0.2,2.0,-1.0"])
        job_id = job_file.submit(client)["id"]
        table_sync.record_initial_import(client, job_id, job_file, tmp_path)
        own_id = client.ask(job_id)["items"][0]["id"]
        client.tell(job_id, own_id, {"value": 5, "constraints": [-1]})
        for rows in (
            ["0.1,1.0,-1.0", "0.2,2.0,-1.0", "0.3,3.0,-1.0"],  # a row is added
            ["0.1,9.0,-1.0", "0.2,2.0,4.0", "0.3,3.0,-1.0"],  # a value and a constraint are corrected
            [],  # the key is removed
            ["0.1,1.0,-1.0", "0.2,2.0,-1.0"],  # the first table is restored
        ):
            table_sync.sync_table(client, job_id, write_job_file(rows), tmp_path)
            evaluations = {each["id"]: each for each in client.evaluations(job_id, status="succeeded")}
            assert evaluations.pop(own_id)["value"] == 5
            assert (
                sorted(f"{e['x']['x']},{e['value']},{e['constraints'][0]}" for e in evaluations.values())
                == rows
            )


@pytest.mark.parametrize(
    ("extra_keys", "released_digest"),
    [
        ("", "e3a991316df8e4cd6c74d7832cda1097dce281e2a7deae6fe3e9dff1db30183b"),
        (
            "output = 'log'\npattern = 'f=(.*)'\nconstraint_patterns = ['g=(.*)']\n"
            "copies = ['a']\ntimeout = 5",
            "92fb37855536d43290ff66d5d1fc67c954906a8c04df1783cd753d9746b16f86",
        ),
    ],
)
def test_identity_equals_that_of_version_0_1_0(tmp_path, extra_keys, released_digest):
    (tmp_path / "job.toml").write_text(JOB_TOML + extra_keys)
    assert run_state.compute_identity(JobFile.read(tmp_path / "job.toml"))["job"] == released_digest
