import asyncio
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from gateway import clock
from gateway.errors import Refused, SignInNeeded, Unavailable
from gateway.post import access, accounts, credentials
from gateway.post.access import Access, Brake, Peer
from gateway.smtp.transaction import Transaction

HERE = Peer("127.0.0.1", True, True)
AFAR = Peer("192.0.2.1", False, False)


@pytest.fixture
def door(db):
    db.home.settings.server.trusted_networks = ("198.51.100.0/24",)
    with closing(Access(db)) as door:
        yield door


def with_password(db, name, password):
    with db.transaction():
        account = accounts.ensure(db, name, "added")
        credentials.set_password(db, account, credentials.chosen_digest(db, password))
    return account


@pytest.mark.parametrize(
    ("host", "loopback", "trusted"),
    [
        ("127.0.0.9", 1, 1),
        ("::1", 1, 1),
        ("::ffff:127.0.0.1", 1, 1),
        ("198.51.100.7", 0, 1),
        ("192.0.2.1", 0, 0),
        ("", 0, 0),
    ],
)
def test_which_peers_are_trusted(door, host, loopback, trusted):
    assert door.peer(host)[1:] == (loopback, trusted)


async def test_from_afar_a_password_needs_tls_and_mail_needs_a_password(db, door):
    alice = with_password(db, "alice", "pässword")
    with pytest.raises(Refused, match="needs TLS"):
        await door.sign_in(AFAR, False, "alice", "pässword")
    assert (await door.sign_in(AFAR, True, "alice", "pässword")).account == alice
    office = SimpleNamespace(server=SimpleNamespace(trust_loopback=True))
    with pytest.raises(SignInNeeded):
        Transaction(office, AFAR, None, "app@example.org")


async def test_a_replaced_password_stops_working_though_it_was_remembered(db, door):
    with_password(db, "alice", "old")
    await door.sign_in(HERE, False, "alice", "old")
    with_password(db, "alice", "new")
    with pytest.raises(SignInNeeded):
        await door.sign_in(HERE, False, "alice", "old")


async def test_a_password_that_two_accounts_chose_is_no_bearer_key(db, door):
    alice = with_password(db, "alice", "same")
    assert (await door.sign_in(HERE, False, None, "same")).account == alice
    bob = with_password(db, "bob", "same")
    assert (await door.sign_in(HERE, False, "bob", "same")).account == bob
    with pytest.raises(SignInNeeded):
        await door.sign_in(HERE, False, None, "same")


async def test_a_scoped_or_expired_key_is_no_password(db, door):
    with db.transaction():
        alice = accounts.add(db, "alice", "added")
        _, scoped = credentials.issue(db, alice, "key", {"permissions": []})
        _, expired = credentials.issue(db, alice, "wake", expires=clock.after(-1))
    for key in (scoped, expired):
        with pytest.raises(SignInNeeded):
            await door.sign_in(HERE, False, "alice", key)


async def test_hashing_is_off_the_event_loop(db, door, monkeypatch):
    threads = []
    monkeypatch.setattr(credentials, "digest", lambda *_: threads.append(threading.current_thread()) or b"")
    with pytest.raises(SignInNeeded):
        await door.sign_in(HERE, False, "alice", "guess")
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


async def test_guesses_wait_longer_and_longer_but_a_right_key_never_does(db, door, monkeypatch):
    with db.transaction():
        key = credentials.generate_password(db, accounts.add(db, "alice", "added"))
    waits, time = [], SimpleNamespace(monotonic=lambda: sum(waits))

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(access, "time", time)
    monkeypatch.setattr(asyncio, "sleep", sleep)
    for _ in range(9):
        with pytest.raises(SignInNeeded):
            await door.sign_in(HERE, False, "alice", "guess")
    await door.sign_in(HERE, False, "alice", key)
    assert waits == [0.5, 1, 2, 4, 8, 8]


def test_guesses_on_many_connections_queue_and_are_then_put_off(monkeypatch):
    monkeypatch.setattr(access, "time", SimpleNamespace(monotonic=lambda: 0))
    brake = Brake()
    for _ in range(9):
        brake.failed("guesser")
    assert [brake.turn("guesser") for _ in range(3)] == [8, 16, 24]
    with pytest.raises(Unavailable):
        brake.turn("guesser")
    assert brake.turn("someone else") == 0
