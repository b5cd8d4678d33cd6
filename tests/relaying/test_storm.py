"""Both directions at once, with faults drawn at random."""

import random
import time

from tests.support.served import eventually

FAULTS = [
    ("imap", "UID FETCH", "drop"),
    ("imap", r"UID FETCH.*PEEK\[\]", "NO [UNAVAILABLE] Try later"),
    ("imap", "UID SEARCH", "drop"),
    ("imap", "EXAMINE", "NO [UNAVAILABLE] Try later"),
    ("imap", "IDLE", "* BYE Going down"),
    ("smtp", "END", "drop"),
    ("smtp", "END", "keep and drop"),
    ("smtp", "END", "451 4.7.0 Temporary server error"),
    ("smtp", "DATA", "drop"),
    ("smtp", "MAIL", "421 4.3.0 Temporary System Problem"),
]


def test_nothing_is_lost_and_nothing_comes_or_goes_twice(rig):
    chance, provider, count = random.Random(1), rig.provider, 40
    rig.timing["silence"] = 2
    rig.link(token=True).start(send_per_minute=1000)

    def restart():
        rig.stop()
        rig.start(send_per_minute=1000)

    upsets = [provider.drop_connections, provider.renumber, restart, lambda: provider.advance(3600)]
    for number in range(count):
        provider.fail(*chance.choice(FAULTS))
        rig.arrive(f"in {number}")
        rig.send(subject=f"out {number}")
        if chance.random() < 0.3:
            chance.choice(upsets)()
        time.sleep(chance.random() / 30)

    def arrived():
        return sorted(subject for subject in rig.subjects() if subject.startswith("in "))

    rig.settled()
    eventually(lambda: len(arrived()) >= count)
    assert rig.caught_up() and arrived() == sorted(f"in {number}" for number in range(count))
    sent = [message["Subject"] for message in provider.outgoing]
    assert len(sent) == len(set(sent))
    assert all(item["state"] == "unknown" or item["subject"] in sent for item in rig.outbox())
