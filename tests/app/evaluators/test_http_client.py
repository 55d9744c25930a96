"""Outbound calls through TLS, proxies and the target policy. Every address is a server of the test."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import trustme

from kernelsos.app.evaluators.http_client import HttpClient, UnreachableError, parse_retry_after
from kernelsos.app.settings import Settings


async def resolve_to_loopback(host):
    return ["127.0.0.1"]


def send_request(url, **settings):
    return asyncio.run(HttpClient(Settings(**settings), resolve_to_loopback).post(url, {"x": 1}))


def test_the_checked_address_is_connected_to_and_the_certificate_is_checked_by_name(endpoint, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("sim.test").configure_cert(tls)
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    simulation = endpoint(lambda x: 7, tls=tls)
    url = f"https://sim.test:{simulation.port}/f"
    assert send_request(url, ca_file=ca_file).body == b"7"
    assert simulation.calls[0].headers["host"] == f"sim.test:{simulation.port}"
    for invalid_url, settings in ((url, {}), (url.replace("sim", "other"), {"ca_file": ca_file})):
        with pytest.raises(UnreachableError, match="certificate"):
            send_request(invalid_url, **settings)


def test_only_a_proxy_that_is_set_explicitly_is_used(endpoint, monkeypatch):
    simulation, proxy = endpoint(lambda x: "direct"), endpoint(lambda x: "by proxy")
    address = f"http://me:word@127.0.0.1:{proxy.port}"
    for name in ("HTTP_PROXY", "ALL_PROXY", "http_proxy"):
        monkeypatch.setenv(name, address)
    assert (
        send_request(simulation.url).body
        == send_request(simulation.url, proxy=address, no_proxy="127.0.0.0/8").body
    )
    assert send_request(simulation.url, proxy=address).body == b'"by proxy"'
    assert [(call.path, "proxy-authorization" in call.headers) for call in proxy.calls] == [
        (simulation.url, True)
    ]


def test_the_policy_is_applied_at_each_call(endpoint):
    simulation = endpoint(lambda x: 1)
    url, exposed = f"http://sim.test:{simulation.port}/f", {"public_url": "https://tools.example"}
    with pytest.raises(UnreachableError, match="KERNELSOS_ALLOWED_TARGETS"):
        send_request(url, **exposed)
    assert not simulation.calls
    assert send_request(url, **exposed, allowed_targets="sim.test").status == 200


def test_retry_after_is_seconds_or_a_date():
    assert [parse_retry_after(text) for text in ("3", "", "-1", "nan", "soon", "1e99")] == [
        3,
        0,
        0,
        0,
        0,
        3600,
    ]
    assert (
        500
        < parse_retry_after(format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True))
        <= 600
    )
