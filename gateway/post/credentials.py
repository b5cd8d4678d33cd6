"""Issuing credentials and recognising them.

A generated key is too long to guess, so SHA-256 serves. A chosen password goes through scrypt. Its salt is the home's
rather than its own, because a Bearer key comes with no account name and must be found by its digest.
"""

from __future__ import annotations

import hashlib
import os

from gateway.errors import Invalid, Refused, SignInNeeded
from gateway.home import remove_file, write_file
from gateway.lean import TYPE_CHECKING
from gateway.store import accounts, credentials
from gateway.store.accounts import Account
from gateway.store.credentials import Credential
from gateway.store.database import Database

if TYPE_CHECKING:
    from typing import Any

TOKEN_VARIABLE = "AGENT_MAIL_TOKEN"

_PREFIX = "am_"
_KEY_BYTES = 24
_MAX_PASSWORD = 1024


def is_key(secret: str) -> bool:
    return secret.startswith(_PREFIX) and len(secret) == len(_PREFIX) + 2 * _KEY_BYTES


def digest(secret: str, salt: bytes) -> bytes:
    """About 50 ms for a chosen password, so keep that off the event loop and out of a transaction."""
    data = secret.encode(errors="replace")
    return hashlib.sha256(data).digest() if is_key(secret) else hashlib.scrypt(data, salt=salt, n=2**14, r=8, p=1)


def issue(
    db: Database, account: Account | None, kind: str, scope: dict[str, Any] | None = None, expires: int | None = None
) -> tuple[int, str]:
    """A new key, with its id. It cannot be read back later."""
    key = _PREFIX + os.urandom(_KEY_BYTES).hex()
    return credentials.add(db, account.id if account else None, kind, digest(key, b""), scope, expires), key


def generate_password(db: Database, account: Account) -> str:
    """Replace the account's own credential with a key, kept in its file in the home."""
    credentials.revoke_password(db, account.id)
    _, key = issue(db, account, credentials.PASSWORD)
    write_file(db.home.credential_file(account.name), key.encode() + b"\n")
    return key


def chosen_digest(db: Database, password: str) -> bytes:
    if not password or len(password) > _MAX_PASSWORD or not password.isprintable():
        raise Invalid(f"A password is one line of 1 to {_MAX_PASSWORD} characters. Give just that on standard input.")
    return digest(password, credentials.salt(db))


def set_password(db: Database, account: Account, chosen: bytes) -> None:
    """Replace the account's own credential with a password, given as its `chosen_digest`."""
    credentials.revoke_password(db, account.id)
    credentials.add(db, account.id, credentials.PASSWORD, chosen, None, None)
    remove_file(db.home.credential_file(account.name))


def ensure_password(db: Database, account: Account) -> None:
    if not credentials.has_password(db, account.id):
        generate_password(db, account)


def recognise(db: Database, secret_digest: bytes, name: str | None = None) -> Credential | None:
    """With a name, a credential that opens that whole account. Without, the only one that has this digest."""
    found = credentials.matching(db, secret_digest)
    if name is not None:
        found = [one for one in found if one.account and one.account.name == name and one.scope is None]
    return found[0] if len(found) == 1 else None


def from_environment(db: Database) -> Credential | None:
    """The credential that a command runs under. With none, it has the rights of whoever can read the home."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token:
        return None
    if found := recognise(db, digest(token, credentials.salt(db))):
        return found
    raise SignInNeeded(f"{TOKEN_VARIABLE} is wrong, revoked or has expired. Ask the owner for a new credential.")


def is_owner(credential: Credential) -> bool:
    return credential.scope is None and credential.account is not None and credential.account.kind == accounts.OWNER


def require_owner(db: Database, command: str) -> None:
    credential = from_environment(db)
    if credential and not is_owner(credential):
        raise Refused(f"Only the owner may run `{command}`, and {TOKEN_VARIABLE} is not theirs. Ask them to run it.")
