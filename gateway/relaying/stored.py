"""The relay's own types to and from the rows that keep them."""

import json
from dataclasses import asdict

from gateway.home import Home
from gateway.post import vault
from gateway.store.database import Database
from gateway.store.relays import Relay
from relay.account import Account, Endpoint, Secret
from relay.office import Cursor
from relay.providers import PROVIDERS


def account_of(home: Home, relay: Relay) -> Account:
    provider, settings = PROVIDERS[relay.provider], home.settings.relay
    provider = provider._replace(
        per_minute=settings.send_per_minute or provider.per_minute, per_day=settings.send_per_day or provider.per_day
    )
    imap, smtp = Endpoint.parse(relay.imap, "imap"), Endpoint.parse(relay.smtp, "smtp")
    return Account(relay.address, relay.user, provider, imap, smtp, relay.authorities)


def row_of(account: Account, authserv_id: str, secret: bytes) -> Relay:
    servers = str(account.imap), str(account.smtp)
    return Relay(
        0, account.address, account.user, account.provider.name, *servers, account.authorities, authserv_id, secret
    )


def secret_of(home: Home, relay: Relay) -> Secret:
    return Secret(**json.loads(vault.unseal(home, relay.secret)))


def sealed(db: Database, secret: Secret) -> bytes:
    return vault.seal(db, json.dumps(asdict(secret)).encode())


def cursor_of(position: str) -> Cursor:
    fields = json.loads(position)
    return Cursor(**fields | {"at_floor": tuple(fields["at_floor"]), "missed": tuple(map(tuple, fields["missed"]))})


def position_of(cursor: Cursor) -> str:
    return json.dumps(vars(cursor))
