"""Runs every check. One that cannot run is a finding too, and stops no other."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

from gateway.doctor import listeners, services, storage
from gateway.doctor.findings import OK, WARNING, Finding, of_error
from gateway.errors import GatewayError
from gateway.home import Home
from gateway.store import database


def everything(online: bool, report: Callable[[str, int, int], None]) -> Iterator[Finding]:
    try:
        home = Home()
    except GatewayError as error:
        yield of_error("settings", error)
        return
    yield Finding("settings", OK, f"The home is {home.root}.")
    with ExitStack() as stack:
        checks: dict[str, Callable[[], Iterator[Finding]]] = {
            "home": partial(storage.privacy, home),
            "disk": partial(storage.disk, home),
            "ports": partial(listeners.ports, home),
            "certificates": partial(listeners.certificates, home),
            "nats": partial(services.nats, home, online),
        }
        try:
            if os.path.exists(home.database):
                db = stack.enter_context(closing(database.connect(home)))
                checks |= {
                    "store": partial(storage.store, db),
                    "backup": partial(storage.backup, db),
                    "relay": partial(services.relay, db, online),
                    "outbox": partial(services.waiting_mail, db),
                    "wakes": partial(services.wake_commands, db),
                    "webhooks": partial(services.webhook_receivers, db),
                    "archive": partial(services.git_archive, db),
                }
            else:
                yield Finding("store", WARNING, "There is none yet.", "Set AGENT_MAIL_HOME, or run: agent-mail serve")
        except GatewayError as error:
            yield of_error("store", error)
        for done, (name, check) in enumerate(checks.items()):
            report("Checking", done, len(checks))
            try:
                yield from check()
            except Exception as error:  # A damaged store can raise anything.
                yield of_error(name, error)
        report("Checking", len(checks), len(checks))
