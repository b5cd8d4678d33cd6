"""Every release's store must open. When this fails after a change to the schema, add a step to migrations.STEPS."""

import email
import imaplib
import re
import zipfile

import pytest

from gateway import __version__
from gateway.relaying import stored
from gateway.store import checks, relays
from tests.operations.make_store import ATTACHMENT, PASSWORD, STORES

KEPT = sorted(STORES.glob("*.zip"))


def schema(db):
    """Less comments and spacing, which a migration does not repeat."""
    rows = db.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
    return {name: re.sub(r'--.*|[\s"]', "", sql) for name, sql in rows}


def test_this_release_has_its_store():
    assert STORES / f"{__version__}.zip" in KEPT, "Run: python -m tests.operations.make_store"


@pytest.mark.parametrize("way", ["in place", "restored"])
@pytest.mark.parametrize("file", KEPT, ids=lambda file: file.stem)
def test_an_earlier_store_opens_with_all_that_it_held(cli, db, tmp_path, file, way):
    cli = type(cli)(tmp_path / "earlier")
    if way == "restored":
        cli.ok("restore", file)
    else:
        zipfile.ZipFile(file).extractall(cli.home)
    with cli.db() as earlier:
        assert schema(earlier) == schema(db)
        assert checks.faults(earlier) == []
        assert stored.secret_of(earlier.home, relays.every(earlier)[0]).password == PASSWORD
    assert [(item["subject"], item["state"]) for item in cli.ok("outbox")] == [("Held", "held")]
    assert [one["subject"] for one in cli.inbox("team:alice")] == ["Re: Grüße"]
    assert [rule["command"] for rule in cli.ok("wake", "list")] == [["true"]]
    assert "friend@example.org" in str(cli.ok("contacts", "list")) and "Draft" in str(cli.ok("drafts", "team:alice"))
    assert cli.events()[0]["thread_id"] == "bd-1"

    # A server would call these two.
    cli.ok("relay", "remove")
    cli.ok("webhook", "remove", cli.ok("webhook", "list")[0]["id"])
    try:
        cli.start().post("team:alice", "team:bob", "New")
        with imaplib.IMAP4("127.0.0.1", cli.ports.imap) as client:
            client.login("team.bob", PASSWORD)
            assert client.select() == ("OK", [b"3"])
            assert client.search(None, "TEXT zebra KEYWORD $Acked KEYWORD to=20do")[1] == [b"1"]
            large = email.message_from_bytes(client.fetch("2", "BODY[]")[1][0][1])
        assert large.get_payload()[-1].get_payload(decode=True) == ATTACHMENT
    finally:
        cli.stop()
