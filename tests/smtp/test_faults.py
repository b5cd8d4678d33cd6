"""Accepted means durable, and a fault of ours is temporary."""

import itertools
import resource
import signal
import smtplib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.served import eventually


def send(client, subject, size=100):
    client.sendmail("alice@localhost", "bob@localhost", f"Subject: {subject}\r\n\r\n{'x' * size}\r\n")


def flood(site, accepted, numbers):
    """Send until the server goes away. Every tenth message is large enough to live in a file."""
    with suppress(OSError), site.smtp("alice") as client:
        for number in itertools.islice(numbers, 20_000):
            send(client, number, 300_000 if number % 10 == 0 else 4000)
            accepted.append(str(number))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_what_got_its_250_is_there_exactly_once(site, stored, how):
    site.add("alice", "bob")
    accepted, numbers = [], itertools.count()
    for _ in range(2):
        site.start()
        with ThreadPoolExecutor(8) as pool:
            wanted = len(accepted) + 200
            for _ in range(8):
                pool.submit(flood, site, accepted, numbers)
            eventually(lambda wanted=wanted: len(accepted) > wanted)
            assert site.stop(how) == (0 if how == signal.SIGTERM else -how)
    inbox = stored(site, "bob")
    subjects = Counter(message.subject for _, message, _ in inbox)
    assert set(subjects.values()) == {1}
    # Only a kill can leave a message stored that never got its reply.
    assert set(accepted) == set(subjects) if how == signal.SIGTERM else set(accepted) <= set(subjects)
    assert all(len(raw) == message.size for _, message, raw in inbox)
    assert Counter(event["subject"] for event in site.events("message.received")) == subjects
    with site.db() as db:
        assert db.value("PRAGMA integrity_check") == "ok"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to cap a running server's files")
@pytest.mark.parametrize("size", [100_000, 1_000_000])
def test_a_full_disk_gets_451_and_the_server_lives_on(served, stored, size):
    with served.smtp("alice") as client:
        send(client, "before")
        unlimited = resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (50_000, unlimited[1]))
        with pytest.raises(smtplib.SMTPDataError, match=r"451.*Free some disk space"):
            send(client, "during", size)
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, unlimited)
        send(client, "after", size)
    assert [message.subject for _, message, _ in stored(served, "bob")] == ["before", "after"]
    assert not list(served.home.rglob("*.tmp"))


def test_a_busy_store_gets_451_and_the_server_lives_on(site, stored):
    site.add("alice", "bob").start(env={"AGENT_MAIL_LIMITS_STORE_WAIT_SECONDS": "0.5"})
    with site.smtp("alice") as client:
        with site.db() as db, db.transaction(), pytest.raises(smtplib.SMTPDataError, match=r"451.*busy"):
            send(client, "during")
        send(client, "after")
    assert [message.subject for _, message, _ in stored(site, "bob")] == ["after"]


def test_commands_get_their_turn_under_load(served):
    accepted, numbers = [], itertools.count()
    with ThreadPoolExecutor(8) as pool:
        try:
            for _ in range(8):
                pool.submit(flood, served, accepted, numbers)
            eventually(lambda: len(accepted) > 20)
            served.add("carol").add("dave").add("erin")
            served.send("erin", "carol@localhost", "Through")
        finally:
            served.stop()
    assert "Through" in [event["subject"] for event in served.events("message.received")]
