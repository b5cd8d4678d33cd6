"""The relay against real Postfix and Dovecot, through the real command and server."""

import email
import imaplib
import signal
import smtplib
import uuid
from email import policy

import pytest

from tests.support.peers import PASSWORD
from tests.support.served import eventually, mail


class World:
    def __init__(self, peer, site):
        self.peer, self.site = peer, site
        self.user, self.friend = f"me{uuid.uuid4().hex[:8]}", f"friend{uuid.uuid4().hex[:8]}@example.org"
        self.address = f"{self.user}@example.com"
        self.servers = ["--imap", f"imap://127.0.0.1:{peer.imap}", "--smtp", f"smtp://127.0.0.1:{peer.smtp}"]

    def link(self):
        return self.site.ok("relay", "add", self.address, *self.servers, "--password-stdin", stdin=PASSWORD + "\n")

    def tagged(self, name):
        return f"{self.user}+{name}@example.com"

    def write(self, *messages):
        with smtplib.SMTP("127.0.0.1", self.peer.smtp) as client:
            for message in messages:
                client.send_message(message)

    def mailbox(self, address):
        """Each message with its flags."""
        with imaplib.IMAP4("127.0.0.1", self.peer.imap) as client:
            client.login(address, PASSWORD)
            if client.select(readonly=True)[1] == [b"0"]:
                return []
            parts = [part for part in client.fetch("1:*", "(FLAGS BODY.PEEK[])")[1] if isinstance(part, tuple)]
        return [(email.message_from_bytes(raw, policy=policy.default), imaplib.ParseFlags(head)) for head, raw in parts]

    def received(self, name, count):
        def found():
            events = [e for e in self.site.events("message.received") if e["account"] == f"{name}@localhost"]
            return len(events) >= count and events

        return eventually(found)


@pytest.fixture
def world(peer, site):
    return World(peer, site.add("alice", "bob"))


def test_a_round_trip_in_one_thread(world):
    site = world.site.start()
    world.write(mail(world.friend, world.tagged("bob"), "Before the link"))
    eventually(lambda: world.mailbox(world.address))
    assert world.link()["address"] == world.address
    site.ok("contacts", "add", "--name", "Friend", "--email", world.friend)

    world.write(
        mail(world.friend, world.address, "Personal"),
        mail(world.friend, world.tagged("bob"), "Question", Message_ID="<q@example.org>"),
    )
    (question,) = world.received("bob", 1)
    assert (question["subject"], question["from"], question["trust"]) == ("Question", world.friend, "stranger")

    site.send("bob", world.friend, "Re: Question", In_Reply_To="<q@example.org>")
    ((reply, _),) = eventually(lambda: world.mailbox(world.friend))
    assert (reply["From"], reply["Reply-To"]) == (f"bob <{world.address}>", f"bob <{world.tagged('bob')}>")
    assert reply["In-Reply-To"] == "<q@example.org>" and "@localhost" not in str(reply.items())

    # One answer heeds Reply-To, and one does not.
    answers = (mail(world.friend, reply[to], to, In_Reply_To=reply["Message-ID"]) for to in ("Reply-To", "From"))
    world.write(*answers)
    assert [event["thread_id"] for event in world.received("bob", 3)] == [question["thread_id"]] * 3
    assert [item["state"] for item in site.ok("outbox")] == ["sent"]
    assert [event["account"] for event in site.events("message.sent")] == ["bob@localhost"]
    assert {flag for _, flags in world.mailbox(world.address) for flag in flags} <= {b"\\Recent"}
    (status,) = site.ok("relay", "status")
    assert (status["state"], status["last_error"]) == ("ok", None) and status["last_received"] and status["last_sent"]


def test_a_copy_for_each_tag_is_one_message_for_each_agent(world):
    world.link()
    world.write(mail(world.friend, f"{world.tagged('alice')}, {world.tagged('bob')}"))
    world.write(mail(world.friend, "undisclosed-recipients:;", Bcc=world.tagged("owner")))
    eventually(lambda: len(world.mailbox(world.address)) == 3)
    world.write(mail(world.friend, world.tagged("bob"), "Last"))
    world.site.start()
    assert [event["subject"] for event in world.received("bob", 2)] == ["Hello", "Last"]
    assert len(world.received("alice", 1)) == len(world.received("owner", 1)) == 1


def test_mail_to_a_stranger_waits_for_the_owner_and_a_real_bounce_finds_its_thread(world):
    world.link()
    site = world.site.start()
    site.send("bob", "nobody@example.net")
    (held,) = site.ok("outbox")
    assert (held["state"], held["reason"]) == ("held", "nobody@example.net is not a contact.")
    assert site.ok("approve", held["id"])["state"] == "queued"
    (bounce,) = eventually(lambda: site.events("message.bounced"))
    assert (bounce["account"], bounce["thread_id"]) == ("bob@localhost", held["id"])
    assert [item["state"] for item in site.ok("outbox")] == ["failed"]


def test_exactly_once_across_kill_9(world):
    world.link()
    world.write(*(mail(f"s{n}@d{n}.example.org", world.tagged("bob"), f"n{n}") for n in range(150)))
    for count in (1, 60):
        world.site.start()
        world.received("bob", count)
        world.site.stop(signal.SIGKILL)
    world.site.start()
    eventually(lambda: len(world.mailbox(world.address)) == 150)
    world.write(mail(world.friend, world.tagged("alice")))
    world.received("alice", 1)
    assert sorted(event["subject"] for event in world.received("bob", 150)) == sorted(f"n{n}" for n in range(150))


def test_relay_check_needs_no_server_and_reaches_no_agent(world):
    world.link()
    result = world.site.ok("relay", "check")
    assert (result["ok"], result["arrived_in"], result["message_id_kept"]) == (True, "inbox", True)
    world.site.start()
    world.write(mail(world.friend, world.tagged("bob")))
    assert world.received("bob", 1) == world.site.events()


def test_a_wrong_password_links_nothing(world):
    done = world.site.run("relay", "add", world.address, *world.servers, "--password-stdin", stdin="wrong-one")
    assert done.returncode == 1 and "Signing in to IMAP failed" in done.stderr and "wrong-one" not in done.stderr
    assert world.site.ok("relay", "status") == []
