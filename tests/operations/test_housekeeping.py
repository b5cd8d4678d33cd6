import os

import pytest

from gateway import clock
from gateway.post import accounts, housekeeping, wake_planning, wakes, webhooks
from gateway.store import changes, checks, entries, events, header_ids, live, mailboxes, outbox, pruning
from gateway.store import webhooks as stored_webhooks
from tests.relaying.rig import FRIEND
from tests.support.waking import add_wake


def size(site):
    return sum(path.stat().st_size for path in site.home.rglob("*") if path.is_file())


def empty(db, name, folder="INBOX", keep=0):
    with db.transaction():
        mailbox = mailboxes.standard(db, accounts.get(db, name).id, folder)
        entries.expunge(db, entries.by_uids(db, mailbox, changes.uids(db, mailbox)[keep:]))


def fill(cli):
    for number in range(20):
        cli.arrive(f"Subject: {number}\n\n{os.urandom(50_000 if number else 1_000_000).hex()}")


@pytest.fixture
def later(cli, monkeypatch):
    """Tidies as it would be done in 100 days, and returns the subjects of the events that are left."""

    def tidy():
        with monkeypatch.context() as patch:
            then = clock.after(100 * 86400)
            patch.setattr(clock, "now", lambda: then)
            cli.ok("compact")
        return [event["subject"] for event in cli.events()]

    return tidy


def test_deleted_mail_frees_its_space_with_no_server(cli):
    kept = cli.arrive("Subject: Kept\n\nHello", "c:c")
    before = size(cli)
    fill(cli)
    assert size(cli) > before + 3_500_000
    cli.ok("account", "remove", "b:b")
    assert size(cli) < before + 300_000
    assert [message["id"] for message in cli.inbox("c:c")] == [kept]
    with cli.db() as db:
        assert checks.faults(db) == []


async def test_the_server_frees_it_after_a_grace(cli):
    fill(cli)
    with cli.db() as db:
        empty(db, "b:b")
    async with live.open_store(db.home) as store:
        await housekeeping.tidy(store, clock.after(-600))
        assert os.path.getsize(db.home.database) > 2_000_000 and os.listdir(cli.home / "messages")
        await housekeeping.tidy(store, clock.now())
        assert os.path.getsize(db.home.database) < 700_000 and not os.listdir(cli.home / "messages")


def test_an_event_goes_once_it_is_old_and_its_mail_is_deleted(cli, later):
    for subject in ("Kept", "Deleted"):
        cli.arrive(f"Subject: {subject}\nMessage-ID: <{subject}@example.org>\n\nHello")
    with cli.db() as db:
        empty(db, "b:b", keep=1)
        cli.ok("compact")
        assert len(cli.events()) == 2 and header_ids.look_up(db, "<Deleted@example.org>")
        assert later() == ["Kept"]
        assert header_ids.look_up(db, "<Kept@example.org>") and not header_ids.look_up(db, "<Deleted@example.org>")
    cli.arrive("Subject: Next\n\nHello")
    assert cli.events()[-1]["id"] == 3


@pytest.mark.parametrize("consumer", ["webhook", "retry", "nats"])
def test_an_event_stays_until_each_consumer_has_read_it(cli, later, consumer):
    with cli.db() as db:
        with db.transaction():
            hook = webhooks.add(db, "https://hooks.example.org/mail")
        cli.arrive("Subject: Unread\n\nHello")
        empty(db, "b:b")
        with db.transaction():
            stored_webhooks.advance(db, hook.id, consumer != "webhook")
            events.set_cursor(db, "nats", consumer != "nats")
            if consumer == "retry":
                stored_webhooks.set_retry(db, hook.id, 1, 1, 0)
        assert later() == ["Unread"]
        with db.transaction():
            stored_webhooks.advance(db, hook.id, 1)
            stored_webhooks.drop_retry(db, hook.id, 1)
            events.set_cursor(db, "nats", 1)
        assert later() == []


def test_the_wake_log_keeps_the_events_that_it_shows(cli, later):
    add_wake(cli.add("b:b"), "b:b", ["true"])
    cli.arrive("Subject: Skipped\n\nHello")
    cli.arrive("Subject: Queued\n\nHello", trust="contact")
    with cli.db() as db:
        with db.transaction():
            wake_planning.plan(db, 0, 2, 10)
        cli.arrive("Subject: Not planned yet\n\nHello")
        empty(db, "b:b")
        assert later() == ["Skipped", "Queued", "Not planned yet"]
        assert [line["subject"] for line in wakes.log(db)] == ["Skipped"]


def test_the_outbox_forgets_only_what_is_done_and_deleted(cli, gmail, later):
    gmail.link()
    cli.ok("reject", cli.post("a:a", FRIEND, "Done")["id"])
    cli.post("a:a", FRIEND, "Queued")
    later()
    assert [item.subject for item in gmail.read(outbox.listed)] == ["Done", "Queued"]
    with cli.db() as db:
        empty(db, "a:a", "Sent")
        empty(db, "a:a")
    later()
    assert [item.subject for item in gmail.read(outbox.listed)] == ["Queued"]


def test_a_client_hears_of_every_expunge_after_tombstones_are_pruned(cli, monkeypatch):
    monkeypatch.setattr(pruning, "KEPT_TOMBSTONES", 2)
    cli.add("b:b")
    for number in range(6):
        cli.arrive(f"Subject: {number}\n\nHello")
    with cli.db() as db:
        inbox = mailboxes.by_name(db, accounts.get(db, "b:b").id, "INBOX")
        for keep in (5, 4, 3, 2, 1):
            empty(db, "b:b", keep=keep)
        cli.ok("compact")
        assert db.value("SELECT count(*) FROM tombstones") == 3
        assert changes.expunged_since(db, inbox.id, inbox.modseq + 4) == [2]
    with cli.start().imap("b.b") as client:
        client.enable("QRESYNC")
        client._simple_command("SELECT", f"INBOX (QRESYNC ({inbox.uidvalidity} {inbox.modseq}))")
        assert client.response("VANISHED")[1] == [b"(EARLIER) 2:6"]
