"""The configuration in deploy/nginx.conf, with only its addresses and paths changed."""

import ssl
import subprocess
import threading

import httpx
import trustme

from tests.jobs import Job, assert_success
from tests.programs import ROOT, require_program
from tests.servers import Reply, find_free_port, wait_until


def is_healthy(client):
    try:
        return client.get("/healthz").is_success
    except httpx.TransportError:
        return False


def test_nginx_adds_tls_and_a_prefix_and_proxies_long_polls_and_uploads(start_server, endpoint, tmp_path):
    nginx, port, authority = require_program("nginx"), find_free_port(), trustme.CA()
    public_url = f"https://127.0.0.1:{port}/kernelsos"
    server, stopped_replica = start_server(public_url=public_url, api_key="key"), endpoint(str)
    stopped_replica.stop()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "certificate.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    configuration = (ROOT / "deploy/nginx.conf").read_text().replace("/etc/nginx/tls", str(tmp_path))
    for name, local_port in (
        ("replica-1:8000", stopped_replica.port),
        ("replica-2:8000", server.settings["port"]),
        ("443", port),
    ):
        configuration = configuration.replace(f" {name} ", f" 127.0.0.1:{local_port} ")
    temp_paths = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    overrides = "access_log off; proxy_read_timeout 1s;"  # the file must override it
    http_block = f"http {{ {temp_paths} {overrides}\n{configuration} }}"
    (tmp_path / "nginx.conf").write_text("daemon off; master_process off; pid pid; events {} " + http_block)
    authority.configure_trust(tls := ssl.create_default_context())
    api = httpx.Client(
        base_url=public_url, verify=tls, headers={"Authorization": "Bearer key"}, timeout=150, trust_env=False
    )
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "errors.log"]) as proxy:
        try:
            wait_until(lambda: is_healthy(api))
            job = Job(api, deferred_endpoint := endpoint(lambda x: Reply(202)), budget=1)
            table = "x,value,remark\n" + "".join(f"{i / 30},{i},{'-' * 100_000}\n" for i in range(30))
            assert (
                assert_success(api.post(f"{job.path}/evaluations.csv", files={"file": table}))["imported"]
                == 30
            )
            call = wait_until(lambda: deferred_endpoint.calls)[0].body
            headers = {"Authorization": f"Bearer {call['token']}"}
            threading.Timer(
                1.5, api.post, [call["tell_url"]], {"json": {"value": -1}, "headers": headers}
            ).start()
            assert -1 in assert_success(api.get(job.wait_for_end()["result"]["certificate_url"]))["values"]
            assert api.get("/").is_success
        finally:
            proxy.terminate()
