"""Named outputs, measurements and the other result fields through the command line."""

import json
import shlex
from contextlib import nullcontext

import pytest

from kernelsos.app.cli import execution, run_state, standalone, table_sync
from kernelsos.app.cli.jobfile import JobFile
from kernelsos.app.client import Client
from kernelsos.app.worker import SetupError
from tests.jobs import Job
from tests.programs import read_lines

HEADER = 'budget = 4\nseed = 0\nparameters = [{ name = "x", low = 0, high = 1 }]\n'


def read_job_file(directory, outputs, objective='[objective]\ncommand = "echo"'):
    (directory / "job.toml").write_text(f"{HEADER}outputs = [{outputs}]\n{objective}")
    return JobFile.read(directory / "job.toml")


@pytest.fixture
def run_job_file(invoke_cli, server, monkeypatch):
    """Invoke `run` on the shared service, where each output directory has its own job."""
    job_ids, current = {}, {}

    def open_client(data_dir, _port):
        data_dir.mkdir(parents=True, exist_ok=True)
        current["directory"] = data_dir
        return nullcontext(client)

    def run_job_file(status=0):
        job = invoke_cli("run", "job.toml", "--json", status=status)
        job_ids[current["directory"]] = job["id"]
        return job

    def find_stored_job(_):
        return (job_id := job_ids.get(current["directory"])) and client.job(job_id)

    monkeypatch.setattr(standalone, "start_private_service", open_client)
    monkeypatch.setattr(run_state, "find_stored_job", find_stored_job)
    monkeypatch.setattr(execution, "_install_signal_handlers", lambda: None)
    with Client(server.url) as client:
        yield run_job_file


def test_run_reuses_every_run_after_an_edit_of_outputs(run_job_file, tmp_path):
    (tmp_path / "simulate.sh").write_text(f"echo $1 >> {tmp_path}/starts; echo a=$1 b=-$1; echo done")

    def run_with(first, second, pattern=r"a=(\S+)"):
        outputs = f"{{name='a', pattern='{pattern}', {first}}}, {{name='b', pattern='b=(.*)', {second}}}"
        read_job_file(tmp_path, outputs, '[objective]\ncommand = "sh simulate.sh {x}"')
        return run_job_file()

    job_id = run_with("direction='minimize'", "max=0")["id"]
    points = sorted(map(float, read_lines(tmp_path / "starts")))
    limited = run_with("direction='minimize'", f"max={-points[2]}")
    assert limited["result"]["minimizer"]["value"] == points[2]
    assert run_with("direction='maximize'", "max=0")["result"]["maximizer"]["value"] == points[-1]
    front = run_with("direction='minimize'", "direction='minimize'")["result"]["pareto_front"]
    assert [point["x"]["x"] for point in front] == points
    second_certificate = tmp_path / "job-results/1/certificate-2.json"
    assert sorted(-value for value in json.loads(second_certificate.read_text())["values"]) == points
    for measured in points[1:3]:
        (tmp_path / "data.csv").write_text(f"a\n{measured}\n")
        job = run_with("measured={file='data.csv'}", "max=0")
        assert (job["id"], job["result"]["minimizer"]["x"]["x"]) == (job_id, measured)
    assert len(read_lines(tmp_path / "starts")) == 4 and not second_certificate.exists()
    assert run_with("direction='minimize'", "max=0", pattern=r"b=(\S+)")["id"] != job_id


def test_run_continues_when_its_target_is_no_longer_met(run_job_file, tmp_path):
    def run_with(target_value, measured):
        outputs = f"{{name='a', pattern='(.+)', measured={measured}}}"
        read_job_file(tmp_path, outputs, f'target_value = {target_value}\n[objective]\ncommand = "echo"')
        job = run_job_file()
        return job["result"]["stop_reason"], job["progress"]["completed"]

    assert run_with(1, 0) == run_with(2, 0) == ("target", 1)
    assert run_with(2, 9) == ("budget", 4)


def test_run_keeps_the_runs_that_failed_for_a_wrong_measurement(run_job_file, tmp_path):
    read_job_file(tmp_path, "{name='a', pattern='(.+)', measured=[1, 2]}")
    failed_job = run_job_file(status=1)
    assert "'a' has 1 numbers, not 2" in failed_job["message"]
    read_job_file(tmp_path, "{name='a', pattern='(.+)', measured=[1]}")
    job = run_job_file()
    assert (job["id"], job["progress"]["succeeded"]) == (failed_job["id"], 4)


def test_printed_worker_command_reads_patterns_and_columns(invoke_cli, tmp_path):
    (tmp_path / "simulate.sh").write_text(r"printf '0;1,250\n1;2,500\n' > 'my curve.txt'; echo p=$1")
    outputs = """
      { name = "p", min = -1, pattern = 'p=(.*)' },
      { name = "i", measured = [1, 2], file = "my curve.txt", column = "i, A", columns = ["t", "i, A"], \
        decimal = "," }"""
    read_job_file(tmp_path, outputs, '[objective]\ncommand = "sh simulate.sh {x}"')
    submitted = invoke_cli("submit", "job.toml")
    lines = invoke_cli(*shlex.split(submitted.stderr.splitlines()[-1])[1:]).stdout.splitlines()
    assert len(lines) == 4 and lines[0] == "x=0.5  ->  0.3125  p=0.5 i=[1.25, 2.5]"


def test_unreadable_output_is_named_and_stops_the_worker(invoke_cli, api, tmp_path, caplog):
    job = Job(api, budget=50, outputs=[{"name": "a", "direction": "minimize"}, {"name": "b", "max": 1}])
    (tmp_path / "case").mkdir()
    (tmp_path / "case/b.csv").write_text("b\n0\n")  # stale, so it must not be read
    sources = "--output-pattern", "a", "(.+)", "--output-column", "b", "case/b.csv", "b", "--copy", "case"
    result = invoke_cli("worker", "--job", job.id, *sources, "--max-failures", "2", "echo", status=1)
    assert "'b' is missing" in result.stderr and caplog.text.count("case/b.csv: No such file") == 1
    assert [list(evaluation["outputs"]) for evaluation in job.evaluations()] == [["a"]] * 2


@pytest.mark.parametrize(
    ("table", "fields", "cause"),
    [
        ("t,v\n0,1\n", "", "data.csv: there is no column 'y', only ['t', 'v']"),
        ("# title\nt,y\n0,1\n\n1,\n", "", "column 'y', line 5, has no number"),
        ("y\n1\n\n3\n", "", "column 'y', line 3, has no number"),
        ("t,y\n0,1\n1,n/a\n", "", "line 3, has no number"),
        ("t,y\n0,1\n1,inf\n", "", "line 3, is inf"),
        ("t,y\n0,1\n1,2\n2,high\n", "", "'high' in column 'y', line 4"),
        ("t,y\n0,1\n1,2\n2\n", "", "line 4 has 1 cells"),
        ("t,y\n", "", "no rows"),
        ("y,s\n1,1\n2,0\n", ", std_error={column='s'}", "std_error: data.csv: column 's', line 3, is 0"),
        ("y\n1\n2\n", ", std_error=[1]", "2 numbers in column 'y' of data.csv, but std_error has 1"),
        ("y\n1\n", ", std_error={file='absent.csv', column='s'}", "absent.csv: No such file"),
        ("y\n1\n", ", std_error={colunm='s'}", "outputs[0].std_error.colunm"),
        ("y\n1\n", ", pattern='.', file='f'", "either a pattern"),
        ("y\n1\n", ", column='c'", "outputs[0].file"),
    ],
)
def test_unusable_measurements_are_refused(tmp_path, table, fields, cause):
    (tmp_path / "data.csv").write_text(table)
    with pytest.raises(SetupError) as raised:
        read_job_file(tmp_path, f"{{name='y', measured={{file='data.csv'}}{fields}}}")
    assert cause in str(raised.value)


def test_std_error_inherits_the_table_format_of_measured(tmp_path):
    (tmp_path / "data.csv").write_text("1,250;0,125\n2,500;0,250\n", "utf-16")
    measured = "{file='data.csv', column='µ', columns=['µ', 's'], encoding='utf-16', decimal=','}"
    job_file = read_job_file(tmp_path, f"{{name='y', measured={measured}, std_error={{column='s'}}}}")
    assert job_file.spec["outputs"] == [{"name": "y", "measured": [1.25, 2.5], "std_error": [0.125, 0.25]}]


def test_source_without_a_command_is_refused(tmp_path):
    with pytest.raises(SetupError, match=r"outputs\[0\].pattern .* no command"):
        read_job_file(tmp_path, "{name='y', pattern='.'}", objective="")


def test_imported_outputs_follow_the_table(server, tmp_path):
    def write_job_file(*rows):
        lines = (f'0.5;"{[level] * 300}"\n' for level in rows)
        (tmp_path / "old.csv").write_text("".join(lines))
        table = "evaluations = { file = 'old.csv', columns = ['x', 'y'] }"
        return read_job_file(tmp_path, "{name='y', measured=0}", table)

    with Client(server.url) as client:
        job_id = (job_file := write_job_file(1, 2)).submit(client)["id"]
        table_sync.record_initial_import(client, job_id, job_file, tmp_path)
        for rows in ([3], [1, 2]):
            table_sync.sync_table(client, job_id, write_job_file(*rows), tmp_path)
            values = [each["value"] for each in client.evaluations(job_id, status="succeeded")]
            assert sorted(values) == [300 * level**2 for level in rows]


def test_tell_import_export_and_show_outputs(invoke_cli, api, tmp_path):
    job = Job(api, budget=2, outputs=[{"name": "mass", "direction": "minimize"}, {"name": "lift", "min": 5}])
    first, second = (point["id"] for point in invoke_cli("ask", job.id, "--count", "2", "--json")["items"])
    invoke_cli("tell", job.id, first, "--output", "mass=1,5", status=2)
    curve = f"curve={[0.5] * 300}"
    invoke_cli("tell", job.id, first, "--output", "mass=-2", "--output", "lift=3", "--output", curve)
    assert "'lift' is missing" in invoke_cli("tell", job.id, second, "--output", "mass=1").stderr
    text = " ".join(invoke_cli("watch", job.id).stdout.split())
    assert "Nearest x = " in text and "lift = 3 (min 5, missed by 2) curve = [300 numbers]" in text
    assert invoke_cli("export", job.id, "--json")[0]["outputs"]["curve"] == [0.5] * 300

    (tmp_path / "old.csv").write_text("0,125;4;5\n", "utf-16")
    options = "--encoding", "utf-16", "--columns", "x,mass,lift", "--decimal", ","
    invoke_cli("import", job.id, "old.csv", *options)
    invoke_cli("export", job.id, "--objective", "mass")  # waits for the analysis
    assert "Outputs mass = 4 lift = 5 (min 5, active)" in " ".join(invoke_cli("show", job.id).stdout.split())


def test_show_prints_the_front_the_choices_and_the_cost(invoke_cli, api):
    parameters = [
        {"name": "kind", "choices": ["plain", "[red]"]},
        {"name": "x", "low": 0, "high": 1, "active_if": {"kind": ["[red]"]}},
        {"name": "mesh", "type": "fidelity", "choices": [1, 2], "costs": [1, 4]},
    ]
    outputs = [{"name": "a", "direction": "minimize"}, {"name": "b", "direction": "maximize"}]
    evaluations = [
        {"x": {"kind": "plain", "mesh": 2}, "outputs": {"a": 1, "b": 2}},
        {"x": {"kind": "[red]", "x": 0.25, "mesh": 2}, "outputs": {"a": 3, "b": 4}},
    ]
    job = Job(api, parameters=parameters, outputs=outputs, evaluations=evaluations, budget=3)
    point = job.ask_one()
    job.tell(point, error="diverged")
    invoke_cli("cancel", job.id)
    text = " ".join(invoke_cli("show", job.id).stdout.split())
    assert "a b kind x mesh 1 2 plain – 2 3 4 [red] 0.25 2 Hypervolume" in text
    assert f"Cost {0.25 if point['x']['mesh'] == 1 else 1}/3 runs" in text
    assert "parameter choice runs best value kind plain " in text


def test_show_prints_standard_errors_and_unidentifiable_parameters(invoke_cli, server):
    outputs = [{"name": "y", "measured": [0.3, 0.5, 0.3, 0.5], "std_error": 0.1}]
    with Client(server.url) as client:
        box = {"mean": (0, 1), "unused": (0, 1)}
        job = client.optimize(lambda x: {"outputs": {"y": [x["mean"]] * 4}}, box, budget=12, outputs=outputs)
    lines = invoke_cli("show", job["id"]).stdout.splitlines()
    mean, unused = (next(line for line in lines if f"{name:6} = " in line) for name in box)
    assert float(mean.partition("±")[2]) == pytest.approx(0.05, rel=0.2)
    assert unused.endswith("(unidentifiable)")
