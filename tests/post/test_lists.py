import pytest

from gateway.errors import Invalid, Refused
from gateway.post import accounts, letters, lists, quarantine, send
from gateway.store import quarantine as stored


@pytest.fixture
def people(db):
    return [accounts.add(db, name, "added") for name in ("alice", "bob", "carol")]


def allowed(db, sender, address):
    try:
        lists.check_send(db, sender, [address])
    except Refused:
        return False
    return True


def write(db, sender, to, fields=""):
    letter = letters.for_sending(db.home, f"From: {sender.address}\r\n{fields}\r\nHi\r\n".encode())
    return send.send(db, send.Submission(letter, sender, [to.address], "smtp")).message


def test_the_narrowest_entry_decides(db, people):
    alice, bob, _ = people
    lists.add(db, None, "send", "block", "@Example.org")
    lists.add(db, None, "send", "allow", "ok@example.org")
    lists.add(db, bob.id, "send", "allow", "example.org")
    lists.add(db, None, "send", "block", "s.pam@gmail.com")
    for address in ("a@example.org", "a@mail.example.org", "spam+1@googlemail.com"):
        assert not allowed(db, alice, address)
    for address in ("OK@example.org", "a@notexample.org", "a@example.org.example.net"):
        assert allowed(db, alice, address)
    assert allowed(db, bob, "a@example.org")


def test_only_shuts_out_the_rest_but_never_the_owner(db, people):
    alice, bob, _ = people
    lists.add(db, alice.id, "send", "allow", "example.org", only=True)
    addresses = ("a@example.org", "a@example.net", "bob@localhost", "owner@localhost")
    assert [allowed(db, alice, address) for address in addresses] == [True, False, False, True]
    with pytest.raises(Refused, match="not on the send allow list"):
        write(db, alice, bob)
    assert allowed(db, bob, "a@example.net")
    lists.add(db, None, "receive", "allow", "example.org", only=True)
    owner = accounts.get(db, "owner")
    for sender, recipient in ((bob, owner), (owner, bob), (bob, alice)):
        write(db, sender, recipient)
    assert [item.account for item in stored.listed(db)] == ["alice"]


def test_a_reply_meets_only_the_reply_lists_and_blocked_mail_can_be_released(db, people):
    alice, bob, _ = people
    lists.add(db, alice.id, "receive", "block", "bob@localhost")
    blocked = write(db, bob, alice)
    answering = f"In-Reply-To: {write(db, alice, bob).header_id}\r\n"
    write(db, bob, alice, answering)
    assert [(item.message.uuid, item.entry.keywords) for item in stored.listed(db)] == [(blocked.uuid, "blocked")]
    quarantine.release(db, blocked.uuid)
    lists.block_sender(db, "bob@localhost")
    reply = write(db, bob, alice, answering)
    assert [item.message.uuid for item in stored.listed(db)] == [reply.uuid]


@pytest.mark.parametrize("entry", ["", "a b@example.org", "a@", "*", "a@example.org, b@example.org", "a\n@example.org"])
def test_bad_entries(db, entry):
    with pytest.raises(Invalid):
        lists.add(db, None, "receive", "block", entry)


def test_the_command(site):
    assert [row["direction"] for row in site.ok("lists", "block", "*.Bücher.de")] == ["receive", "reply"]
    assert {row["entry"] for row in site.ok("lists", "show")} == {"xn--bcher-kva.de"}
    assert len(site.ok("lists", "remove", "bücher.de")) == 2
    assert "none of those lists" in site.error("lists", "remove", "bücher.de")
