import smtplib

import pytest
from agentmail.inboxes import CreateInboxRequest

from tests.web.v0.sdk import refused, walk


def create(api, **fields):
    return api.owner.inboxes.create(request=CreateInboxRequest(**fields))


def test_an_inbox_made_with_no_arguments_takes_mail_at_once(api, alice):
    inbox = api.owner.inboxes.create()
    assert inbox.inbox_id == inbox.email
    assert inbox.email.endswith("@localhost")
    api.site.send(alice.name, inbox.email, "Over SMTP")
    assert [item.subject for item in api.owner.inboxes.messages.list(inbox.inbox_id).messages] == ["Over SMTP"]


def test_an_inbox_is_found_by_each_form_of_its_name(api):
    made = create(api, username="Research.Lead", domain="agentmail.to", display_name="Lead", metadata={"tier": 2})
    assert (made.email, made.display_name, made.metadata) == ("research.lead@localhost", "Lead", {"tier": 2})
    for form in ("research.lead@localhost", "RESEARCH:LEAD", "research.lead+tag@localhost"):
        assert api.owner.inboxes.get(form) == made


def test_a_repeated_client_id_returns_the_first_inbox(api):
    assert create(api, client_id="once") == create(api, username="ignored", client_id="once")


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"username": "owner"}, 403, "resource_taken"),
        ({"username": "postmaster"}, 400, "validation_error"),
        ({"username": "a b"}, 400, "validation_error"),
        ({"username": "../x"}, 400, "validation_error"),
        ({"domain": "example.org"}, 400, "validation_error"),
        ({"client_id": "a b"}, 400, "validation_error"),
        ({"username": "unmade", "display_name": "a\nBcc: x"}, 400, "validation_error"),
        ({"username": "unmade", "display_name": "Human Overseer"}, 403, "forbidden"),
    ],
)
def test_a_bad_inbox_is_refused_and_not_made(api, fields, status, code):
    with refused(status, code):
        create(api, **fields)
    with refused(404, "not_found"):
        api.owner.inboxes.get("unmade")


def test_metadata_is_merged_and_null_clears(alice, bob):
    update = alice.sdk.inboxes.update
    update(alice.id, display_name="Zoë, QA", metadata={"a": "1", "b": True, "c": 1.5})
    changed = update(alice.id, metadata={"a": None, "d": "4"})
    assert (changed.display_name, changed.metadata) == ("Zoë, QA", {"b": True, "c": 1.5, "d": "4"})
    assert changed.updated_at > changed.created_at
    assert bob.get(alice.send(bob)).from_ == f'"Zoë, QA" <{alice.id}>'
    cleared = update(alice.id, display_name=None, metadata=None)
    assert (cleared.display_name, cleared.metadata) == (None, None)
    with refused(400, saying="256 keys"):
        update(alice.id, metadata={str(number): "" for number in range(257)})


def test_pages_hold_each_inbox_once_in_either_order(own_api):
    for ascending, order in ((None, ["bob", "alice", "owner"]), (True, ["owner", "alice", "bob"])):
        pages = walk(own_api.owner.inboxes.list, "inboxes", limit=2, ascending=ascending)
        assert [[inbox.email.partition("@")[0] for inbox in page] for page in pages] == [order[:2], order[2:]]


def test_search_matches_the_starts_of_words_with_an_exact_address_first(api):
    create(api, username="helpdesk")
    create(api, username="helpdesk-eu", display_name="Bureau d'été")

    def found(query):
        return [inbox.email for page in walk(api.owner.inboxes.search, "inboxes", q=query, limit=1) for inbox in page]

    assert found("helpdesk@localhost") == ["helpdesk@localhost", "helpdesk-eu@localhost"]
    assert found("HELP ét") == ["helpdesk-eu@localhost"]
    assert found("desk") == found("%") == []


def test_a_paused_inbox_sends_by_no_door_and_its_mail_is_kept(api, alice, bob):
    assert api.owner.inboxes.update(alice.id, status="paused").status == "paused"
    with refused(403, "inbox_paused"):
        alice.send(bob)
    with pytest.raises(smtplib.SMTPException, match="paused"):
        api.site.send(alice.name, bob.id)
    with refused(403, "forbidden"):
        alice.sdk.inboxes.update(alice.id, status="active")
    bob.send(alice, "While paused")
    assert (alice.subjects(), alice.subjects(include_blocked=True)) == ([], ["While paused"])
    api.owner.inboxes.update(alice.id, status="active")
    alice.send(bob, "Back")
    assert bob.subjects(labels=["received"]) == ["Back"]


def test_deleting_an_inbox_leaves_others_their_copies(api, alice, bob):
    sent = alice.send(bob)
    assert api.owner.inboxes.delete(alice.id) is None
    with refused(404):
        api.owner.inboxes.get(alice.id)
    with refused(401):
        alice.subjects()
    assert bob.get(sent).text == "Hi."


def test_the_owner_is_neither_paused_nor_deleted(api):
    with refused(403):
        api.owner.inboxes.update("owner", status="paused")
    with refused(403):
        api.owner.inboxes.delete("owner")
