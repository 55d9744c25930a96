import json

import pytest
from click.testing import CliRunner

from kernelsos.app.cli import main


@pytest.fixture
def invoke_cli(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke_cli(*arguments, status=0):
        variables = {"KERNELSOS_URL": server.url, "KERNELSOS_API_KEY": None}
        result = CliRunner().invoke(main, arguments, env=variables, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result

    return invoke_cli
