"""The policy for outgoing requests, as a pure function with a stub resolver. No connection is opened."""

import asyncio

import pytest

from kernelsos.app.errors import StartupError
from kernelsos.app.security.targets import Rule, TargetPolicy, TargetRefusedError


def apply_policy(*addresses, host="sim.example", port=80, allow_private=False, allowed=()):
    async def resolve(_):
        return addresses

    policy = TargetPolicy(allow_private, tuple(map(Rule.parse, allowed)))
    return [str(address) for address in asyncio.run(policy.resolve_addresses(host, port, resolve))]


@pytest.mark.parametrize(
    "address",
    [
        *("169.254.169.254", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::1"),
        *("fe80::1", "fe80::1%eth0", "fd00:ec2::254", "100.100.100.200", "168.63.129.16"),
        *("0.0.0.0", "::", "224.0.0.1", "ff0e::1", "255.255.255.255", "2001::1"),
    ],
)
def test_some_addresses_are_refused_before_any_allowlist(address):
    with pytest.raises(TargetRefusedError, match="never called"):
        apply_policy("8.8.8.8", address, allow_private=True, allowed=["*", "0.0.0.0/0", "::/0"])


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "::1", "10.1.2.3", "100.64.0.1", "fec0::1", "fc00::1", "64:ff9b::808:808"]
)
def test_private_addresses_need_loopback_or_the_allowlist(address):
    with pytest.raises(TargetRefusedError, match=r"KERNELSOS_ALLOWED_TARGETS=sim\.example"):
        apply_policy("8.8.8.8", address)
    assert (
        apply_policy(address, allow_private=True)
        == apply_policy(address, allowed=["sim.example"])
        == [address]
    )


def test_public_addresses_pass_and_metadata_names_do_not():
    assert apply_policy("8.8.8.8", "2606:4700::1111") == ["8.8.8.8", "2606:4700::1111"]
    with pytest.raises(TargetRefusedError):
        apply_policy("8.8.8.8", host="Metadata.Google.Internal.", allowed=["*"])


@pytest.mark.parametrize(
    ("entry", "should_match"),
    [
        *((entry, True) for entry in ("*.example", "10.0.0.0/8", "10.1.2.3:80", "SIM.example:80")),
        *((entry, False) for entry in ("example", "*.sim.example", "10.2.0.0/16", "10.1.2.3:81", "[::1]:80")),
    ],
)
def test_an_allowlist_entry_matches_only_its_own_targets(entry, should_match):
    if should_match:
        assert apply_policy("10.1.2.3", allowed=[entry])
    else:
        with pytest.raises(TargetRefusedError):
            apply_policy("10.1.2.3", allowed=[entry])


def test_a_url_is_not_an_entry():
    with pytest.raises(StartupError, match="not a host"):
        Rule.parse("http://sim.example/f")
