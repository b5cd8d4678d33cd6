"""What the owner's commands do with a provider: find its servers, sign in, and link the account."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gateway.errors import GatewayError, Invalid
from gateway.mail import plus
from gateway.post import addresses
from gateway.post import relays as linked
from gateway.relaying import stored
from gateway.store import relays
from gateway.store.database import Database
from gateway.store.relays import Relay
from relay import discovery, providers
from relay.account import Account, Endpoint, Secret
from relay.check import round_trip
from relay.failures import Failure
from relay.inbound import starting_cursors
from relay.keys import Keys
from relay.providers import Provider
from relay.session import Session
from relay.smtp import Smtp
from relay.timing import Timing

# Someone is waiting at the terminal.
TIMING = Timing(silence=20)


@contextmanager
def explained(doing: str, otherwise: str = "") -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise GatewayError(f"{doing} failed. {failure.explained()} {otherwise}".strip()) from None


def checked_address(address: str) -> str:
    address = addresses.checked(address).lower()
    if not address.isascii():
        raise Invalid(f"{address} has letters outside ASCII before its @. Link another address of that account.")
    if "+" in address:
        raise Invalid(f"Link the account's own address, with no +tag: {plus.mailbox(address)}")
    return address


async def find_servers(
    address: str, family: str | None, urls: dict[str, str | None], confirm: Callable[[str], bool]
) -> tuple[Provider, Endpoint, Endpoint]:
    """`urls` has what the user gave for "imap" and "smtp". DNS is asked only for what they left out."""
    domain = address.rpartition("@")[2]
    try:
        given = {protocol: Endpoint.parse(url, protocol) for protocol, url in urls.items() if url}
    except ValueError as error:
        raise Invalid(str(error)) from None
    provider = providers.by_domain(domain) or (providers.by_server(given["imap"].host) if "imap" in given else None)
    if not provider and len(given) < len(urls) and family != providers.GENERIC:
        provider = await discovery.provider_of(domain)
    if not provider or family not in (None, provider.family):
        provider = providers.for_custom_domain(family or providers.GENERIC)
    for protocol in [protocol for protocol in urls if protocol not in given]:
        if usual := getattr(provider, protocol):
            given[protocol] = Endpoint.parse(usual, protocol)
        else:
            given[protocol] = await _by_srv(domain, protocol, confirm)
    return provider, given["imap"], given["smtp"]


async def _by_srv(domain: str, protocol: str, confirm: Callable[[str], bool]) -> Endpoint:
    found = await discovery.server_of(domain, protocol)
    if not found:
        raise Invalid(
            f"DNS does not say where the mail of {domain} is kept. Give --imap imaps://HOST and --smtp smtps://HOST, "
            "or --provider gmail or outlook if one of them hosts it."
        )
    claim = f"DNS says that the {protocol.upper()} server of {domain} is {found}, which is outside that domain."
    if not providers.is_within(found.host, domain) and not confirm(claim):
        raise Invalid(f"{claim} If you trust it with your password, add: --{protocol} {found}")
    return found


async def link(
    db: Database, account: Account, secret: Secret, authserv_id: str, is_default: bool, check_sending: bool
) -> Relay:
    """Nothing is stored unless the sign-ins work."""

    async def kept_below(_: Secret) -> None:
        pass

    keys = Keys(account, secret, TIMING, kept_below)
    with explained("Signing in to IMAP"):
        async with Session(keys) as session:
            cursors = {str(role): stored.position_of(at) for role, at in (await starting_cursors(session)).items()}
    if check_sending:
        with explained("Signing in to SMTP", "To link it all the same, add --receive-only."):
            await (await keys.sign_in(Smtp.open)).quit()
    with db.transaction():
        row = stored.row_of(account, authserv_id, stored.sealed(db, keys.secret))
        return linked.link(db, row._replace(is_default=is_default), cursors)


def keys_of(db: Database, relay: Relay) -> Keys:
    """For signing in from a command. A token that is refreshed meanwhile is saved."""

    async def save(secret: Secret) -> None:
        with db.transaction():
            relays.set_secret(db, relay, stored.sealed(db, secret))

    return Keys(stored.account_of(db.home, relay), stored.secret_of(db.home, relay), TIMING, save)


async def check(db: Database, relay: Relay, seconds: float) -> dict[str, Any]:
    """It needs no server. What was stopped goes on again if the round trip works."""
    found = await round_trip(keys_of(db, relay), seconds)
    result = {"address": relay.address, "ok": not found.failure, "seconds": found.steps, **found.facts}
    if found.failure:
        return result | {"error": f"The step '{found.failed_step}' failed. {found.failure.explained()}"}
    with db.transaction():
        if any(side.state != relays.OK for side in relays.health(db, relay.id).values()):
            linked.resume(db, linked.get(db, relay.address))
    return result
