"""What DNS says: who hosts a domain's mail, and whether a domain takes mail at all."""

import asyncio
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from relay import providers
from relay.account import Endpoint
from relay.providers import Provider

if TYPE_CHECKING:
    from dns.asyncresolver import Resolver

_LIFETIME = 3
_REMEMBER = 300
_SERVICES = {
    "imap": (("_imaps", "imaps"), ("_imap", "imap")),
    "smtp": (("_submissions", "smtps"), ("_submission", "smtp")),
}


def resolver() -> "Resolver":
    from dns.asyncresolver import Resolver

    return Resolver()


async def _records(name: str, kind: str) -> list[Any] | None:
    """Empty if there are none, and None if DNS gave no answer."""
    import dns.exception  # A link that never sends needs none of its memory.
    import dns.resolver

    try:
        return list(await resolver().resolve(f"{name}.", kind, lifetime=_LIFETIME))
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return []
    except (dns.exception.DNSException, OSError):
        return None


def _host(name: object) -> str:
    return str(name).lower().rstrip(".")


async def provider_of(domain: str) -> Provider | None:
    """By the domain's name, or else by its most preferred mail exchanger."""
    if known := providers.by_domain(domain):
        return known
    best = min(await _records(domain, "MX") or (), key=lambda record: record.preference, default=None)
    return providers.by_exchanger(_host(best.exchange)) if best else None


async def server_of(domain: str, protocol: str) -> Endpoint | None:
    """By SRV records (RFC 6186, 8314). They are not signed, so a host outside the domain needs the user's word."""
    for service, scheme in _SERVICES[protocol]:
        records = await _records(f"{service}._tcp.{domain}", "SRV") or ()
        offered = [record for record in records if _host(record.target)]
        if best := min(offered, key=lambda record: (record.priority, -record.weight), default=None):
            return Endpoint(scheme, _host(best.target), best.port)
    return None


class _Answer(NamedTuple):
    refusal: str
    expires: float


class MailDomains:
    """Only a definite answer counts against a domain."""

    def __init__(self, own_domain: str) -> None:
        self._own = own_domain
        self._answers: dict[str, _Answer] = {}

    async def refusals(self, addresses: list[str]) -> dict[str, str]:
        """Why, for each address whose domain takes no mail."""
        now = time.monotonic()
        self._answers = {domain: answer for domain, answer in self._answers.items() if answer.expires > now}
        domains = {address: address.rpartition("@")[2] for address in addresses}
        new = list(set(domains.values()) - self._answers.keys())
        for domain, refusal in zip(new, await asyncio.gather(*map(self._refusal, new)), strict=True):
            self._answers[domain] = _Answer(refusal, now + _REMEMBER)
        return {address: why for address, domain in domains.items() if (why := self._answers[domain].refusal)}

    async def _refusal(self, domain: str) -> str:
        if domain == self._own or await _takes_mail(domain) is not False:
            return ""
        # A resolver that denies the linked account's own domain too is not one to believe.
        if not await _takes_mail(self._own):
            return ""
        return f"550 5.1.2 DNS says that {domain} takes no mail. Check the spelling"


async def _takes_mail(domain: str) -> bool | None:
    exchangers = await _records(domain, "MX")
    if exchangers is None:
        return None
    if exchangers:  # A lone "." says that there is none (RFC 7505).
        return any(_host(record.exchange) for record in exchangers)
    # With no MX, the domain's own address serves (RFC 5321 §5.1).
    addresses = await asyncio.gather(_records(domain, "A"), _records(domain, "AAAA"))
    return True if any(addresses) else None if None in addresses else False
