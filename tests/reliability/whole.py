"""A gateway with everything on: a relay, a wake command, a webhook, the Git archive, the index and, if given, NATS."""

import asyncio
import json
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from gateway.post import contact_book, webhooks
from gateway.relaying import linking
from relay.account import Secret
from tests.doubles.gmail import Gmail
from tests.relaying.rig import FRIEND, QUICK, account_at
from tests.support.served import COMMAND, TIMEOUT, Site
from tests.support.waking import Nats, Receiver, add_wake

SENDER, READER = "app.greencastle", "app.bluelake"

# Budgets and paces would rightly hold this much mail back.
_PLENTY = ("RELAY_PER_CONTACT", "RELAY_SEND_PER_MINUTE", "RELAY_SEND_PER_DAY", "WAKE_PER_THREAD", "WAKE_PER_AGENT")
_SETTINGS = dict.fromkeys(_PLENTY, "1000000") | {"WAKE_QUIET_SECONDS": "1", "WAKE_BATCH_SECONDS": "2"}
_SHORT_WAITS = {
    "RELAY_POLL_SECONDS": "1",
    "WAKE_RETRY_SECONDS": "0.1",
    "WEBHOOK_RETRY_SECONDS": "0.01",
    "ARCHIVE_BATCH_SECONDS": "0.5",
}
# The relay's waits are no settings, so they are cut short before the command starts.
_RELAY_WAITS = QUICK | {"again": 0.1, "retry": 0.1, "retry_at_most": 0.5, "reconnect_at_most": 0.5, "sent_copy": 1}
_IMPATIENT = f"""
import functools, runpy
from gateway.relaying import service
service.Timing = functools.partial(service.Timing, **{_RELAY_WAITS})
runpy.run_module("gateway", run_name="__main__")
"""
# A file for each run, named only once it is whole, since a run may be killed at any moment.
_RECORDER = ["sh", "-c", 'file=$(mktemp XXXXXXXX) && cat > "$file" && test -s "$file" && mv "$file" "$file.json"']


class Whole:
    def __init__(self, folder, site, provider, receiver, bus):
        self.folder, self.site, self.provider, self.receiver, self.bus = folder, site, provider, receiver, bus
        self.http = httpx.Client(timeout=TIMEOUT, trust_env=False)

    def request(self, name, method, path, headers=(), **options):
        headers = {"Authorization": f"Bearer {self.site.password(name)}", **dict(headers)}
        return self.http.request(method, self.site.url + path, headers=headers, **options)

    def tool(self, account, tool, /, **arguments):
        """One MCP call, as a plain request: the SDK's client does not outlive a server."""
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        return self.request(account, "POST", "/mcp", {"Accept": "application/json, text/event-stream"}, json=call)

    def wakes(self):
        """What each run of the wake command was given."""
        return [json.loads(path.read_bytes()) for path in self.folder.glob("wakes/*.json")]

    def set_up(self):
        project = self.folder / "app"
        project.mkdir()
        self.site.start()
        self.tool("owner", "ensure_project", human_key=str(project))
        for name in (SENDER, READER):
            agent = {"project_key": str(project), "program": "test", "model": "none", "name": name.partition(".")[2]}
            assert not self.tool("owner", "register_agent", **agent).json()["result"]["isError"]
            self.site.ok("account", "password", name)
        (self.folder / "wakes").mkdir()
        add_wake(self.site, READER, _RECORDER, directory=str(self.folder / "wakes"))
        with self.site.db() as db:
            with db.transaction():
                contact_book.add(db, "Friend", FRIEND)
                webhooks.add(db, self.receiver.url, event_types=["message.received"])
            secret = Secret(password=self.provider.password)
            asyncio.run(linking.link(db, account_at(self.provider), secret, "", False, True))


@contextmanager
def everything_on(folder, home=None, short_waits=False, nats=False):
    """Yields it running. Only the home is in `home`, so that its disk can be filled."""
    folder = Path(folder).resolve()
    site = Site(home or folder / "home", [sys.executable, "-c", _IMPATIENT] if short_waits else COMMAND)
    site.log_file = folder / "server.log"
    settings = _SETTINGS | (_SHORT_WAITS if short_waits else {})
    site.env |= {f"AGENT_MAIL_{key}": value for key, value in settings.items()}
    with ExitStack() as stack:
        provider, bus = stack.enter_context(Gmail(folder / "provider")), None
        provider.daily_limit = float("inf")
        if nats:
            bus = Nats(folder / "nats").start()
            stack.callback(bus.stop)
            site.env |= bus.env
        whole = Whole(folder, site, provider, stack.enter_context(Receiver()), bus)
        stack.enter_context(whole.http)
        stack.callback(site.stop)
        whole.set_up()
        yield whole
