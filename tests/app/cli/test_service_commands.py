import csv
import json
import shlex
import sys

import pytest

from tests.jobs import Job, evaluate_quadratic
from tests.programs import run_command
from tests.servers import find_free_port

JOB_TOML = 'budget = 12\nparameters = [{ name = "x", low = 0, high = 1 }]\n'


def test_job_file_to_exports(invoke_cli, endpoint, tmp_path):
    (tmp_path / "old.csv").write_text("x;value\n0,5;0,04\n")
    objective = f'[objective]\nurl = "{endpoint(evaluate_quadratic).url}"'
    (tmp_path / "bowl.toml").write_text(
        f'{JOB_TOML}evaluations = "old.csv"\n{objective}', encoding="utf-8-sig"
    )
    job_id = invoke_cli("submit", "bowl.toml").stdout.strip()
    assert "Minimizer    x = 0." in invoke_cli("watch", job_id).stdout
    assert invoke_cli("extend", job_id, "2", "--json")["budget"] == 14
    job = invoke_cli("watch", job_id, "--json")
    assert (job["name"], job["progress"]["completed"], job["progress"]["imported"]) == ("bowl", 14, 1)
    assert [each["id"] for each in invoke_cli("list", "--limit", "1", "--json")] == [job_id]
    assert "14/14" in invoke_cli("list", "--status", "succeeded").stdout

    rows = list(csv.DictReader(invoke_cli("export", job_id).stdout.splitlines()))
    assert [float(row["value"]) for row in rows] == [
        e["value"] for e in invoke_cli("export", job_id, "--json")
    ]
    invoke_cli("export", job_id, "--certificate", "-o", "proof.json")
    assert invoke_cli("verify", "proof.json", "--json")["valid"]
    certificate = json.loads((tmp_path / "proof.json").read_text())
    certificate["values"][0] += 1
    for invalid_text in (json.dumps(certificate), "not JSON"):
        (tmp_path / "proof.json").write_text(invalid_text)
        assert not invoke_cli("verify", "proof.json", "--json", status=1)["valid"]
    assert invoke_cli("report", job_id, "--json") == {"report": f"{job_id}.html"}
    assert "The lowest value found" in (tmp_path / f"{job_id}.html").read_text()


def test_submit_prints_a_working_worker_command(invoke_cli, tmp_path):
    objective = "[objective]\ncommand = 'echo cost {x} J'\npattern = 'cost (\\S+)'"
    (tmp_path / "job.toml").write_text(JOB_TOML.replace("12", "2") + objective)
    submitted = invoke_cli("submit", "job.toml")
    invoke_cli(*shlex.split(submitted.stderr.splitlines()[-1])[1:])
    assert invoke_cli("show", submitted.stdout.strip(), "--json")["progress"]["succeeded"] == 2


def test_worker_command_includes_max_failures(invoke_cli, tmp_path):
    (tmp_path / "job.toml").write_text(JOB_TOML + "[objective]\ncommand = 'false'\nmax_failures = 2")
    line = invoke_cli("submit", "job.toml").stderr.splitlines()[-1]
    assert "2 evaluations in a row failed" in invoke_cli(*shlex.split(line)[1:], status=1).stderr


def test_job_quota_exits_1_and_not_3(invoke_cli, start_server, tmp_path):
    Job((limited_server := start_server(max_jobs_per_key=1)).client)
    (tmp_path / "job.toml").write_text(JOB_TOML)
    assert (
        "MAX_JOBS_PER_KEY" in invoke_cli("submit", "job.toml", "--url", limited_server.url, status=1).stderr
    )


def test_manual_ask_and_tell(invoke_cli, api, tmp_path):
    job = Job(api, budget=2)
    first, second = (
        line.split()[0] for line in invoke_cli("ask", job.id, "--count", "2").stdout.splitlines()
    )
    assert "budget" in invoke_cli("ask", job.id, status=1).stderr
    invoke_cli("tell", job.id, first, status=2)
    assert invoke_cli("tell", job.id, first, "-9.5e2", "--json")["value"] == -950
    assert "different result" in invoke_cli("tell", job.id, first, "9.5", status=1).stderr
    invoke_cli("retract", job.id, first)
    invoke_cli("tell", job.id, first, "9.5", "--constraint", "-1")
    invoke_cli("tell", job.id, second, "--error", "It cracked.")
    (tmp_path / "old.csv").write_text("x,cost,weight\n0.125,12,3\n")
    assert invoke_cli("import", job.id, "old.csv", "--value-column", "cost", "--json")["imported"] == 1
    assert invoke_cli("watch", job.id, "--json")["result"]["minimizer"]["value"] == 9.5
    invoke_cli("delete", job.id, status=1)  # not confirmed
    invoke_cli("delete", job.id, "--yes")
    invoke_cli("show", job.id, status=1)


def test_lifecycle_commands_and_exit_statuses(invoke_cli, api):
    job = Job(api, name="wipe \x1b[2J [bold]")
    assert "wipe \ufffd[2J [bold]" in invoke_cli("list").stdout
    statuses = [invoke_cli(action, job.id, "--json")["status"] for action in ("pause", "resume", "cancel")]
    assert statuses == ["paused", "queued", "cancelled"]
    invoke_cli("watch", job.id, status=1)
    assert "no job 'absent'" in invoke_cli("show", "absent", status=1).stderr
    assert (
        "kernelsos serve"
        in invoke_cli("list", "--url", f"http://127.0.0.1:{find_free_port()}", status=3).stderr
    )


@pytest.mark.parametrize(
    ("text", "cause", "status"),
    [
        ("budget = ", "Cannot read job.toml", 2),
        ("budget =\xa03", r"'budget =\xa03'", 2),
        (JOB_TOML.replace("12", "0"), "budget", 1),
        (JOB_TOML + "budgte = 3", "budgte", 1),
        (JOB_TOML + 'evaluations = "absent.csv"', "absent.csv", 2),
        (JOB_TOML + 'evaluations = "job.toml"', "job.toml: ", 1),
        (JOB_TOML + '[objective]\ncommand = "echo"\nseed = 1', "go above [objective]", 2),
        (JOB_TOML + '[objective]\ncommand = "sim | tail"', "no shell", 2),
        (JOB_TOML + '[objective]\ncommand = "echo"\ntimeout = "1h"', "objective.timeout", 2),
    ],
)
def test_invalid_job_file_names_the_cause_and_creates_no_job(invoke_cli, tmp_path, text, cause, status):
    (tmp_path / "job.toml").write_text(text)
    before = [job["id"] for job in invoke_cli("list", "--json")]
    assert cause in invoke_cli("submit", "job.toml", status=status).stderr
    assert [job["id"] for job in invoke_cli("list", "--json")] == before


def test_train_and_predict(invoke_cli, tmp_path):
    rows = (f"{n},{n % 7},{'diverged' if n > 50 else 'converged'}\n" for n in range(100))
    (tmp_path / "runs.csv").write_text("".join(rows), "utf-16")
    train = "train", "runs.csv", "--encoding", "utf-16", "--columns", "step,other,outcome"
    (tmp_path / "new.csv").write_text("other,step\n1,5\n1,95\n")
    assert "outcome" in invoke_cli(*train, "--target", "typo", status=1).stderr
    model = invoke_cli(*train, "--target", "outcome", "--ignore", "other").stdout.strip()
    assert invoke_cli("predict", model, "new.csv", "--json")["labels"] == ["converged", "diverged"]
    assert invoke_cli("predict", model, "new.csv").stdout.splitlines()[2].startswith("diverged,")
    assert "runs.csv" in invoke_cli("list", "--models").stdout
    (tmp_path / "bare.csv").write_text("1;5,125\n;\n1;95,125\n", "utf-16")
    options = "--encoding", "utf-16", "--columns", "other,step", "--decimal", ","
    labels = invoke_cli("predict", model, "bare.csv", *options, "--json")["labels"]
    assert labels == ["converged", None, "diverged"]
    assert invoke_cli("predict", model, "bare.csv", *options).stdout.splitlines()[3].startswith("diverged,")


def test_help_imports_no_heavy_library():
    script = "import sys, kernelsos.app.cli; print(*sys.modules)"
    loaded = set(run_command([sys.executable, "-c", script]).stdout.split())
    assert not loaded & {"numpy", "httpx", "pydantic", "fastapi", "rich", "sqlalchemy"}
