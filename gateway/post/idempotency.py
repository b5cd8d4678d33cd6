"""Makes a retried request safe: its key and its result commit together with what it did."""

from __future__ import annotations

import hashlib
import json
import re

from gateway.errors import Conflict, Invalid
from gateway.lean import TYPE_CHECKING
from gateway.store import idempotency
from gateway.store.database import Database

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def check_key(key: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._~-]{1,256}", key):
        raise Invalid("An idempotency key is 1 to 256 letters, digits and - . _ ~. A UUID will do.")


def recall(db: Database, scope: str, key: str, request: object) -> Any:
    """The result that this key gave before, or None. `request` is bytes, or anything that JSON can hold."""
    check_key(key)
    found = idempotency.look_up(db, scope, key)
    if found and found[0] != _digest(request):
        raise Conflict(f"The idempotency key {key} was used for a different request. Use a new key for new mail.")
    return json.loads(found[1]) if found else None


def once(db: Database, scope: str, key: str, request: object, work: Callable[[], Any]) -> Any:
    """Do the work, unless this key has a result already. The result must not be None."""
    result = recall(db, scope, key, request)
    if result is None:
        result = work()
        idempotency.keep(db, scope, key, _digest(request), json.dumps(result))
    return result


def _digest(request: object) -> bytes:
    data = request if isinstance(request, bytes) else json.dumps(request, sort_keys=True, default=_of_bytes).encode()
    return hashlib.sha256(data).digest()


def _of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
