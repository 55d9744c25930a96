"""The policy for outgoing requests, which prevents server-side request forgery. It opens no connection.

Every address that a URL's host resolves to is checked, and the caller then connects only to those.
"""

import ipaddress
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Literal, Self

from kernelsos.app.errors import StartupError
from kernelsos.app.settings import Settings

type Address = IPv4Address | IPv6Address
type Network = ipaddress.IPv4Network | ipaddress.IPv6Network
type Resolver = Callable[[str], Awaitable[Sequence[str]]]  # raises OSError for an unknown name

FORBIDDEN_NETWORKS = [
    ip_network(network)
    for network in (
        *("169.254.0.0/16", "fe80::/10"),  # link-local, where most clouds serve credentials
        *("100.100.100.200/32", "168.63.129.16/32", "192.0.0.0/24"),  # Alibaba's, Azure's and Oracle's
        *("fd00:ec2::/32", "fd20:ce::254/128", "fd00:c1::a9fe:a9fe/128"),  # Amazon's, Google's, Oracle's
        *("fd00:42::42/128", "fd00:a9fe:a9fe::1/128"),  # Scaleway's and Akamai's
        *("0.0.0.0/8", "224.0.0.0/4", "240.0.0.0/4", "ff00::/8"),  # not unicast
        *("::/96", "::ffff:0:0:0/96", "64:ff9b:1::/48", "2001::/32"),  # tunnels to an unknown IPv4 host
    )
]
NAT64 = ip_network("64:ff9b::/96")
GLOBAL_UNICAST = ip_network("2000::/3")
METADATA_NAMES = ("metadata", "metadata.google.internal", "metadata.goog", "instance-data")


class TargetRefusedError(Exception):
    """The policy forbids a call. The message says why, and what would allow it."""


def parse_ip_address(host: str) -> Address | None:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address


def is_loopback(host: str) -> bool:
    address = parse_ip_address(host)
    return host == "localhost" if address is None else address.is_loopback


def is_exposed(settings: Settings) -> bool:
    """Return whether other machines can reach the service, directly or through a proxy in front of it."""
    public = settings.public_url and settings.public_url.host
    return not is_loopback(settings.host) or bool(public and not is_loopback(public))


def matches_name(host: str, pattern: str) -> bool:
    """Match `host` against `pattern`: a name, *.domain for all subdomains, or * for every name."""
    host, pattern = host.lower().rstrip("."), pattern.lower().rstrip(".")
    return pattern in ("*", host) or (pattern.startswith("*.") and host.endswith(pattern[1:]))


def classify_address(address: Address) -> Literal["public", "private", "forbidden"]:
    if address.is_loopback:
        return "private"
    if any(address in network for network in FORBIDDEN_NETWORKS):
        return "forbidden"
    if isinstance(address, IPv6Address):
        embedded_ipv4 = IPv4Address(int(address) & 0xFFFFFFFF) if address in NAT64 else address.sixtofour
        if embedded_ipv4 is not None:
            return "forbidden" if classify_address(embedded_ipv4) == "forbidden" else "private"
        if address not in GLOBAL_UNICAST:  # is_global passes site-local and unassigned addresses
            return "private"
    return "public" if address.is_global else "private"


@dataclass(frozen=True)
class Rule:
    """An entry of an allowlist: a name, an address or a network, with or without a port."""

    pattern: str | Network
    port: int | None = None

    @classmethod
    def parse(cls, entry: str) -> Self:
        host, colon, port = entry.rpartition(":")
        if not (colon and port.isdecimal() and (":" not in host or host.startswith("["))):
            host, port = entry, ""
        port_number = int(port) if port else None
        try:
            return cls(ip_network(host.strip("[]"), strict=False), port_number)
        except ValueError:
            if not host or set(host) & set("/:@[]"):
                raise StartupError(
                    f"{entry!r} is not a host or a network. Write entries such as sim.example.org, "
                    "*.example.org, 10.1.2.3:9000 or 10.0.0.0/8."
                ) from None
            return cls(host, port_number)

    def matches_target(self, host: str, address: Address | None, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if isinstance(self.pattern, str):
            return matches_name(host, self.pattern)
        return address is not None and address in self.pattern


@dataclass(frozen=True)
class TargetPolicy:
    allow_private: bool
    allowed: tuple[Rule, ...] = ()

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(not is_exposed(settings), tuple(map(Rule.parse, settings.allowed_targets)))

    def is_allowlisted(self, host: str, address: Address | None, port: int) -> bool:
        return any(rule.matches_target(host, address, port) for rule in self.allowed)

    async def resolve_addresses(self, host: str, port: int, resolve: Resolver) -> list[Address]:
        """Return the addresses of `host`. Raise `TargetRefusedError` if any of them is not allowed."""
        if any(matches_name(host, name) for name in METADATA_NAMES):
            raise TargetRefusedError(f"{host} is a cloud's metadata service, which is never called.")
        resolved = [host] if parse_ip_address(host) is not None else await resolve(host)
        addresses = [a for a in dict.fromkeys(map(parse_ip_address, resolved)) if a is not None]
        if not addresses:
            raise OSError(f"{host} has no address")
        categories = {address: classify_address(address) for address in addresses}
        for address, category in categories.items():
            if category == "forbidden":
                hint = " Use 127.0.0.1 for this machine." if address.is_unspecified else ""
                raise TargetRefusedError(
                    f"{host} is a link-local, cloud metadata or reserved address, and is never called.{hint}"
                )
        for address, category in categories.items():
            if category == "private" and not (self.allow_private or self.is_allowlisted(host, address, port)):
                raise TargetRefusedError(
                    f"{host} is a loopback or private address, and other machines can reach this service. "
                    f"To allow it, start the service with KERNELSOS_ALLOWED_TARGETS={host}"
                )
        return addresses
