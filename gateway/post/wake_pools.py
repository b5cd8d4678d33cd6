"""Pools of workers on other machines. A pool's key takes that pool's wakes, and opens nothing else."""

import re

from gateway.errors import Invalid, Refused
from gateway.home import Home, write_file
from gateway.post import credentials, wake_runs
from gateway.post.wake_runs import Job, Result
from gateway.store import accounts, wake_log, wake_rules
from gateway.store import credentials as stored_credentials
from gateway.store.credentials import Credential
from gateway.store.database import Database

_KIND = "pool"
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def checked_name(text: str) -> str:
    if not _NAME.fullmatch(text.lower()):
        raise Invalid(f"{text[:100]!r} cannot name a pool. Use up to 64 letters, digits, - and _, such as builders.")
    return text.lower()


def key_file(home: Home, pool: str) -> str:
    return home.path("pools", pool + ".key")


def new_key(db: Database, pool: str) -> None:
    """Write the pool's key to its file. Any earlier one stops working."""
    if old := wake_rules.pool_credential(db, pool):
        stored_credentials.revoke(db, old)
    credential_id, key = credentials.issue(db, None, _KIND, {_KIND: pool})
    wake_rules.set_pool_credential(db, pool, credential_id)
    write_file(key_file(db.home, pool), key.encode() + b"\n")


def ensure_key(db: Database, pool: str) -> None:
    if not wake_rules.pool_credential(db, pool):
        new_key(db, pool)


def of(credential: Credential) -> str:
    if credential.kind != _KIND or not credential.scope:
        raise Refused("This is not a pool's key. The owner makes one with: agent-mail wake key POOL")
    return str(credential.scope[_KIND])


def claim(db: Database, pool: str, account_name: str, machine: str) -> Job | None:
    """The account's next wake, if one is due in this pool. Of several workers that ask, one gets it."""
    account = accounts.by_name(db, account_name)
    rule = wake_rules.of(db, account.id) if account else None
    if rule is None or rule.pool != pool:
        return None
    due, _ = wake_runs.startable(db, pooled=True, account_id=rule.account_id)
    return wake_runs.start(db, due[0], machine) if due else None


def renew(db: Database, pool: str, run_id: int) -> bool:
    """Whether the run is still this pool's. The lease of a stopped one is renewed too, while its worker ends it."""
    if held := _holds(db, pool, run_id):
        wake_runs.renew_lease(db, run_id)
    return held


def finish(db: Database, pool: str, run_id: int, result: Result) -> None:
    if _holds(db, pool, run_id):
        wake_runs.finish(db, run_id, result)


def _holds(db: Database, pool: str, run_id: int) -> bool:
    run = wake_log.running_by_id(db, run_id)
    return run is not None and run.pool == pool
