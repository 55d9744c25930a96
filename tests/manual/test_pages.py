"""The manual's commands, run as written except for their ports."""

import json
import re
import shlex
import shutil

import pytest

from kernelsos.app.cli import main
from kernelsos.app.cli.jobfile import JobFile
from kernelsos.app.client import Client
from kernelsos.app.settings import Settings
from tests.programs import ROOT, require_program, run_command
from tests.servers import find_free_port

SETUP_PREFIXES = ("make test", "pip install", "docker ", "export KERNELSOS_API_KEY")
SERVER_PORTS = {"kernelsos serve": "8000", "python3 examples/damper/endpoint.py": "9000"}


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run_page(page, directory, service_url=None):
    """Run a page's shell blocks as one script. Servers run in the background, unless `service_url` is one."""
    require_program("curl"), require_program("jq")
    lines = ["set -eo pipefail", "trap 'jobs -p | xargs -r kill; wait' EXIT"]
    for line in "".join(read_code_blocks(page, "sh")).splitlines():
        if service_url and line == "kernelsos serve":
            continue
        if port := SERVER_PORTS.get(line):
            command = line if line.startswith("kernelsos") else f"{line} {port}"
            lines += [
                f"{command} &",
                f"until curl -so /dev/null 127.0.0.1:{port}; do kill -0 $!; sleep 0.2; done",
            ]
        elif not line.startswith(SETUP_PREFIXES):
            lines.append(line.replace("make demo", "kernelsos demo"))
    ports = {port: str(find_free_port()) for port in SERVER_PORTS.values()}
    script = re.sub(r"\b[89]000\b", lambda port: ports[port[0]], "\n".join(lines))
    service = {
        "KERNELSOS_PORT": ports["8000"],
        "KERNELSOS_URL": service_url or f"http://127.0.0.1:{ports['8000']}",
    }
    return run_command(["bash", "-c", script], cwd=directory, no_proxy="*", **service).stdout


def find_minimizers(output, name):
    return [float(value) for value in re.findall(rf"Minimizer +{name} *= (\S+)", output)]


def test_readme(tmp_path):
    shutil.copytree(ROOT / "examples/damper", tmp_path / "examples/damper", ignore=lambda *_: ["job-results"])
    output = run_page("README.md", tmp_path)
    assert find_minimizers(output, "pull") == pytest.approx([497.7], rel=0.01)
    assert "Lower bound" in output and "The certificate is valid" in output
    served = json.loads(output[output.index("{") :])["minimizer"]["x"]["stiffness"]
    assert [*find_minimizers(output, "stiffness"), served] == pytest.approx([0.0876] * 2, rel=0.02)
    assert read_code_blocks("README.md", "toml")[0] in (ROOT / "examples/damper/job.toml").read_text()


@pytest.mark.slow
def test_first_job(server, tmp_path):
    output = run_page("docs/first-job.md", tmp_path, server.url)  # test_readme runs `kernelsos serve`
    (documented_radius,) = find_minimizers(read_code_blocks("docs/first-job.md", "text")[0], "radius")
    assert find_minimizers(output, "radius") == pytest.approx([documented_radius] * 3, rel=0.02)
    assert len((tmp_path / "can-results/1/evaluations.csv").read_text().splitlines()) == 51
    assert (tmp_path / "can.html").is_file()


def test_python_blocks(server, monkeypatch, capsys):
    monkeypatch.setenv("KERNELSOS_URL", server.url)
    pages = ("README.md", "docs/python.md", "docs/connecting.md")
    script = "\n".join(block for page in pages for block in read_code_blocks(page, "python"))
    exec(script, {})
    assert "The lowest value found" in capsys.readouterr().out


@pytest.mark.parametrize("page", ["docs/outputs.md", "docs/transistor.md"])
def test_job_file_excerpts_are_from_the_examples(page):
    job_files = [path.read_text() for path in ROOT.glob("examples/*/job.toml")]
    blocks = read_code_blocks(page, "toml")
    assert blocks and [block for block in blocks if not any(block in text for text in job_files)] == []


def test_full_job_file_is_valid(server, tmp_path):
    (tmp_path / "job.toml").write_text(read_code_blocks("docs/cli.md", "toml")[0])
    (tmp_path / "earlier.csv").touch()
    with Client(server.url) as client:
        job = client.submit(JobFile.read(tmp_path / "job.toml").spec)
        client.delete(job["id"])
    assert len(job["parameters"]) == 6


def test_docker_command_sets_existing_settings():
    words = shlex.split(re.search("docker run.*", (ROOT / "README.md").read_text())[0])
    variables = {words[i + 1].partition("=")[0] for i, word in enumerate(words) if word == "-e"}
    assert len(variables) == 3 and variables <= {
        f"KERNELSOS_{name.upper()}" for name in Settings.model_fields
    }


def test_every_command_is_documented():
    page = (ROOT / "docs/cli.md").read_text()
    assert [name for name in main.commands if f"`{name}" not in page] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
