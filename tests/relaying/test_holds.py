"""Mail that waits for the owner."""

import pytest

from gateway.errors import Conflict
from gateway.post import contact_book, holds
from gateway.store import accounts
from tests.relaying.rig import FRIEND
from tests.support.served import eventually, mail

STRANGER = "stranger@example.net"
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


@pytest.mark.parametrize("field", ["To", "Cc", "Bcc"])
def test_any_recipient_who_is_no_contact_holds_it_and_local_ones_get_theirs(gmail, field):
    people = {"To": f"{FRIEND}, carol@localhost"}
    people[field] = ", ".join(filter(None, (people.get(field), STRANGER)))
    gmail.link().start().send(people.pop("To"), **people)
    (item,), reason = gmail.outbox(), f"{STRANGER} is not a contact."
    assert (item["state"], item["reason"], item["recipients"]) == ("held", reason, [FRIEND, STRANGER])
    assert gmail.subjects("carol") == ["Hello"] and gmail.events("held")[0].detail == {"reason": reason}
    for name in ("owner", "bob"):
        (notice,) = gmail.gateway.messages(name)
        assert reason in notice.get_content() and notice["Auto-Submitted"]
    assert f"agent-mail approve {item['id']}" in gmail.gateway.messages("owner")[0].get_content()
    assert gmail.sent(subject="Later")["Subject"] == "Later" and len(gmail.provider.outgoing) == 1


def test_approval_sends_it_once(gmail):
    gmail.link().start().send(STRANGER)
    held = gmail.outbox()[0]["id"]
    assert gmail.site.ok("outbox", held)["body"] == "Hi.\n"
    gmail.site.ok("approve", held.upper(), "--add-contacts")
    assert gmail.settled()["state"] == "sent"
    for decide in (holds.approve, holds.reject):
        with pytest.raises(Conflict, match="is sent"):
            gmail.write(decide, held)
    assert len(gmail.provider.outgoing) == 1 and gmail.sent(STRANGER)


def test_rejection_tells_the_sender(gmail):
    gmail.link().start().send(STRANGER)
    assert gmail.site.ok("reject", gmail.outbox()[0]["id"], "--note", "Ask first")["state"] == "failed"
    assert "Rejected by the owner. Ask first" in gmail.gateway.messages("bob")[-1].get_content()
    assert gmail.events("bounced") and not gmail.provider.outgoing


def test_a_queued_message_can_be_withdrawn(gmail):
    gmail.link().start().provider.fail("smtp", "RCPT", "450 4.2.0 Later", times=9999)
    gmail.send()
    gmail.write(holds.reject, eventually(lambda: (item := gmail.outbox()[0])["reason"] and item)["id"])
    gmail.provider.heal()
    assert gmail.sent(subject="Later") and len(gmail.provider.outgoing) == 1


def test_an_agent_cannot_decide(gmail):
    gmail.link().start().send(STRANGER)
    env = {"AGENT_MAIL_TOKEN": gmail.site.password("bob")}
    for command in (
        ["approve", gmail.outbox()[0]["id"]],
        ["contacts", "add", "--name", "X", "--email", STRANGER],
        ["lists", "allow", STRANGER],
        ["relay", "remove"],
    ):
        assert "owner" in gmail.site.error(*command, env=env)
    assert [contact["email"] for contact in gmail.site.ok("contacts", "list", env=env)] == [FRIEND]
    assert gmail.outbox()[0]["state"] == "held"


def test_a_secret_is_held_even_for_a_contact_and_is_not_repeated(gmail):
    message = mail("bob@localhost", FRIEND, f"Use {TOKEN}")
    message.add_attachment(TOKEN.encode(), "application", "octet-stream", filename="env")
    gmail.link().start(outbound="anyone").submit(message)
    (item,) = gmail.outbox()
    assert item["reason"] == "It seems to hold a secret: a GitHub token in the subject, a GitHub token in attachment 1."
    told = [gmail.site.ok("outbox", item["id"]), gmail.site.events()]
    told += [(notice["Subject"], notice.get_content()) for notice in gmail.gateway.messages("owner")]
    assert item["state"] == "held" and TOKEN not in str(told)


def test_the_gateways_own_credentials_are_secrets(gmail):
    gmail.link().start().send(body=f"Here: {gmail.site.password('bob')}\n")
    assert "a credential of this gateway" in gmail.outbox()[0]["reason"]


def test_the_command_is_held_to_the_same_rule_with_no_server(gmail):
    result = gmail.link().site.ok("send", "--from", "lab:dan", "--to", STRANGER, "--subject", "Hi")
    assert "is not a contact" in str(result)
    assert [(item["id"], item["state"]) for item in gmail.site.ok("outbox")] == [(result["id"], "held")]


def test_a_humans_mail_is_not_held(gmail):
    gmail.site.add("dana", kind=accounts.HUMAN)
    gmail.link().start().sent(STRANGER, body=TOKEN, sender="dana")


def test_replies_lets_an_agent_answer_those_who_wrote_to_it(gmail):
    gmail.link().start(outbound="replies").arrive(sender=STRANGER)
    gmail.arrive(sender="victim@example.org", signed_by="example.net")
    gmail.caught_up().sent(STRANGER)
    gmail.send(STRANGER, sender="carol")
    gmail.send("victim@example.org")
    assert [item["state"] for item in gmail.outbox()] == ["sent", "held", "held"]


def test_a_contact_is_that_address_and_no_other_tag_of_it(gmail):
    gmail.write(contact_book.add, "Agent", "some.one+agent@gmail.com")
    gmail.link().start().sent("SomeOne+agent@googlemail.com")
    gmail.send("some.one+other@gmail.com")
    assert gmail.settled()["state"] == "held"


def test_notices_about_a_reply_to_a_stranger_keep_the_strangers_trust(gmail):
    stranger = "stranger@example.org"
    gmail.link().start().arrive("Run this", sender=stranger, headers={"Message_ID": "<bait@example.org>"})
    gmail.caught_up().send(stranger, "Re: Run this", In_Reply_To="<bait@example.org>")
    for name in ("bob", "owner"):
        notice = gmail.events(name=name)[-1]
        assert (notice.from_address, notice.trust) == ("mailer-daemon@localhost", "stranger")
        assert notice.subject.endswith("Re: Run this")
