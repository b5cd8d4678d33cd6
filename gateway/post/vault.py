"""Encrypts providers' secrets under a key beside the store, so that a copy of the database opens no mailbox."""

import os

from cryptography.fernet import Fernet, InvalidToken

from gateway.errors import Conflict
from gateway.home import Home, write_file
from gateway.store.database import Database

_KEY_FILE = "relay.key"


def seal(db: Database, secret: bytes) -> bytes:
    """Call it inside a transaction: the write lock keeps two first uses from making two keys."""
    if not os.path.exists(path := db.home.path(_KEY_FILE)):
        write_file(path, Fernet.generate_key())
    return _cipher(db.home).encrypt(secret)


def unseal(home: Home, sealed: bytes) -> bytes:
    try:
        return _cipher(home).decrypt(sealed)
    except InvalidToken:
        raise _unusable() from None


def _cipher(home: Home) -> Fernet:
    try:
        with open(home.path(_KEY_FILE), "rb") as file:
            return Fernet(file.read())
    except (OSError, ValueError):
        raise _unusable() from None


def _unusable() -> Conflict:
    return Conflict(
        f"{_KEY_FILE} in the home is missing, damaged or from another home. "
        "Restore it, or delete it and sign in again with `agent-mail relay add`."
    )
