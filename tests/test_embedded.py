import asyncio
import imaplib
import smtplib
import threading

import pytest

from gateway import Gateway
from gateway.errors import Conflict
from tests.support.peers import accepts
from tests.support.served import TIMEOUT, mail


def send(gw, subject="Hello"):
    with smtplib.SMTP(gw.host, gw.ports.smtp) as client:
        client.send_message(mail("app@localhost", "bob@localhost", subject))


def test_with_needs_no_home_and_leaves_nothing_behind():
    threads = set(threading.enumerate())
    with Gateway(trust_loopback=True) as gw:
        assert gw.messages("bob") == []
        send(gw, "Grüße")
        assert [(m["Subject"], m.get_content()) for m in gw.messages("bob@localhost")] == [("Grüße", "Hi.\r\n")]
        event = next(gw.events(timeout=TIMEOUT))
        assert (event.type, event["from"]) == ("message.received", "app@localhost")
        with imaplib.IMAP4_SSL("localhost", gw.ports.imaps, ssl_context=gw.tls_context()) as imap:
            imap.login("bob", gw.password("bob"))
            assert imap.select() == ("OK", [b"1"])
        home, ports = gw.home, gw.ports
    assert not home.exists()
    assert not any(map(accepts, ports))
    for thread in set(threading.enumerate()) - threads:
        thread.join(TIMEOUT)
        assert not thread.is_alive()


async def test_async_with_gives_events_until_it_stops(tmp_path):
    async def subjects(events):
        return [event.subject async for event in events]

    async with Gateway(tmp_path, smtp_port=0, imap_port=0, http_port=0) as gw:
        gw.add_account("bob")
        send(gw, "Before the restart")
    async with Gateway(tmp_path) as gw:
        events = gw.events()
        waiting = asyncio.ensure_future(anext(events))
        send(gw, "After")
        assert (await waiting).subject == "After"
        assert (await anext(gw.events(after=0))).subject == "Before the restart"
        with pytest.raises(TimeoutError):
            await anext(gw.events(after=99, timeout=0.01))
        rest = asyncio.ensure_future(subjects(events))
        await asyncio.sleep(0)
    assert await rest == []


def test_two_run_side_by_side_but_not_on_one_home(tmp_path):
    with Gateway(tmp_path) as one, Gateway(settings={"limits.message_bytes": 10}) as two:
        with pytest.raises(Conflict, match="already running"), Gateway(tmp_path):
            pass
        for gw in (one, two):
            gw.add_account("bob")
        send(one)
        with pytest.raises(smtplib.SMTPSenderRefused, match="552"):
            send(two)
