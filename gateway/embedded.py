"""The Gateway class: a whole mail server inside another program, such as a test suite."""

import asyncio
import os
import ssl
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path
from typing import Any, Self, TypeVar

from gateway import server
from gateway.errors import Conflict
from gateway.home import Home
from gateway.post import accounts, credentials
from gateway.post.office import Office
from gateway.store import accounts as stored_accounts
from gateway.store import doorbell, entries, events, mailboxes, messages
from gateway.store.database import Database
from gateway.store.serving import Ports

T = TypeVar("T")


class Event(dict[str, Any]):
    """The keys of a line from `agent-mail events`, also as attributes."""

    def __getattr__(self, key: str) -> Any:
        if key in self:
            return self[key]
        raise AttributeError(key)


class Gateway:
    """Use it with `with` or `async with`.

    Either way it runs on a thread of its own, so a blocking client such as smtplib cannot stall it. With no `home` it
    uses a temporary one. Ports are free ones unless given. `settings` takes keys such as "limits.message_bytes".
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        host: str | None = None,
        smtp_port: int = 0,
        smtps_port: int = 0,
        imap_port: int = 0,
        imaps_port: int = 0,
        http_port: int = 0,
        trust_loopback: bool = False,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        ports = Ports(smtp_port, smtps_port, imap_port, imaps_port, http_port)._asdict()
        self._flags = {
            "server.host": host,
            **{f"server.{door}_port": ports[door] for door in ports},
            **(settings or {}),
        }
        self._root = home
        self._trust_loopback = trust_loopback
        self._running: server.Running | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            home = Home(self._root or stack.enter_context(tempfile.TemporaryDirectory()), self._flags)
            started: Future[None] = Future()
            thread = threading.Thread(target=self._run, args=(home, started), name="agent-mail", daemon=True)
            thread.start()
            stack.callback(thread.join)
            started.result()
            stack.callback(self._loop.call_soon_threadsafe, self._stop.set)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running = None
        self._cleanup.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)

    @property
    def home(self) -> Path:
        return Path(self._office.home.root)

    @property
    def host(self) -> str:
        return self._office.server.host

    @property
    def ports(self) -> Ports:
        return self._office.server.ports

    def tls_context(self) -> ssl.SSLContext:
        """A client's context that trusts this gateway's certificate."""
        return ssl.create_default_context(cafile=self._started().ca_file)

    def add_account(self, name: str, *, human: bool = False) -> str:
        """Returns the new account's credential."""

        def add(db: Database) -> str:
            kind = stored_accounts.HUMAN if human else stored_accounts.AGENT
            return credentials.generate_password(db, accounts.add(db, name, stored_accounts.ADDED, kind))

        async def write(office: Office) -> str:
            return await office.store.write(add)

        return self._call(write).result()

    def password(self, name: str) -> str:
        """An account's generated credential."""

        async def path(office: Office) -> Path:
            return Path(office.home.credential_file(accounts.get(office.store.db, name).name))

        return self._call(path).result().read_text().strip()

    def messages(self, name: str, folder: str = mailboxes.INBOX) -> list[EmailMessage]:
        """What is in an account's folder now, oldest first. Nothing is marked read."""
        found = self._call(lambda office: office.store.read(_folder_bytes, name, folder)).result()
        return [message_from_bytes(raw, policy=policy.default) for raw in found]

    def events(self, after: int | None = None, timeout: float | None = None) -> "Events":
        """Every event since this gateway started, or after the given id, and then each new one.

        Loop over it with `for` or `async for`. It ends when the gateway stops, and raises TimeoutError if an event
        takes longer than `timeout` seconds.
        """
        self._started()
        return Events(self, self._first_event if after is None else after, timeout)

    @property
    def _office(self) -> Office:
        return self._started().office

    def _started(self) -> server.Running:
        if self._running is None:
            raise Conflict("The gateway is not running. Use it inside `with Gateway(...) as gw:`.")
        return self._running

    def _call(self, work: Callable[[Office], Coroutine[Any, Any, T]]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work(self._office), self._loop)

    def _run(self, home: Home, started: Future[None]) -> None:
        async def serve() -> None:
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            async with server.run(home, self._trust_loopback) as running:
                self._running, self._first_event = running, events.last_id(running.office.store.db)
                started.set_result(None)
                await self._stop.wait()

        try:
            with asyncio.Runner(loop_factory=server.loop_factory()) as runner:
                runner.run(serve())
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)


class Events:
    def __init__(self, gateway: Gateway, after: int, timeout: float | None) -> None:
        self._gateway, self._after, self._timeout = gateway, after, timeout
        self._ready: deque[events.Event] = deque()

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        try:
            if not self._ready:
                self._ready.extend(self._gateway._call(self._more).result())
        except (Conflict, CancelledError):
            raise StopIteration from None
        return self._take()

    async def __anext__(self) -> Event:
        try:
            if not self._ready:
                self._ready.extend(await asyncio.wrap_future(self._gateway._call(self._more)))
        except (Conflict, asyncio.CancelledError):
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise StopAsyncIteration from None
        return self._take()

    def _take(self) -> Event:
        event = self._ready.popleft()
        self._after = event.id
        return Event(event.public())

    async def _more(self, office: Office) -> list[events.Event]:
        with office.store.bell.listen(doorbell.EVENTS) as listener:
            async with asyncio.timeout(self._timeout):
                while not (found := events.after(office.store.db, self._after)):
                    await listener.wait()
        return found


def _folder_bytes(db: Database, name: str, folder: str) -> list[bytes]:
    account = accounts.find(db, name)
    mailbox = mailboxes.by_name(db, account.id, folder) if account else None
    if mailbox is None:  # A trusting gateway makes an account only with its first mail.
        return []
    found = (messages.by_id(db, entry.message) for entry in entries.by_uids(db, mailbox.id, range(mailbox.uidnext)))
    return [messages.raw(db, message) for message in found if message]
