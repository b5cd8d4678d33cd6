"""A linked account: where its servers are, and what signs in to them."""

import ipaddress
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from relay.providers import Provider

_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Endpoint:
    """Without implicit TLS, STARTTLS is required, unless the host is loopback and does not offer it."""

    scheme: str
    host: str
    port: int

    @classmethod
    def parse(cls, url: str, protocol: str) -> "Endpoint":
        """Raises ValueError, which never repeats the URL: it may hold a password."""
        cure = f"Write the {protocol.upper()} server as {protocol}s://HOST[:PORT] or {protocol}://HOST[:PORT]"
        try:
            parts = urlsplit(url.strip())
            port = parts.port
            host = (parts.hostname or "").encode("idna").decode()
        except ValueError:
            raise ValueError(f"{cure}.") from None
        if parts.scheme not in (protocol, protocol + "s") or not host or parts.path.strip("/") or parts.query:
            raise ValueError(f"{cure}.")
        if parts.username is not None:
            raise ValueError(f"{cure}, with no user or password in it.")
        return cls(parts.scheme, host, port or _PORTS[parts.scheme])

    @property
    def implicit_tls(self) -> bool:
        return self.scheme.endswith("s")

    def __str__(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


@dataclass(frozen=True)
class Secret:
    """A password, or an OAuth grant with what it takes to refresh it."""

    password: str = field(default="", repr=False)
    refresh_token: str = field(default="", repr=False)
    access_token: str = field(default="", repr=False)
    expires: float = 0
    token_url: str = ""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)


@dataclass(frozen=True)
class Account:
    address: str
    user: str
    provider: Provider
    imap: Endpoint
    smtp: Endpoint
    # PEM. When given, it is trusted in place of the system's authorities.
    authorities: str = ""

    @cached_property
    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self.authorities or None)

    @property
    def domain(self) -> str:
        return self.address.rpartition("@")[2]
