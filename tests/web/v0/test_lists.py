from functools import partial

from tests.web.v0.sdk import refused, walk


def test_entries_are_made_listed_and_removed(api, alice):
    lists = api.owner.inboxes.lists
    made = lists.create(alice.id, "receive", "block", entry="Spam+1@Example.org", reason="junk")
    assert (made.entry, made.entry_type, made.reason, made.inbox_id) == (
        "spam+1@example.org",
        "email",
        "junk",
        alice.id,
    )
    assert (made.direction, made.list_type) == ("receive", "block")
    assert lists.create(alice.id, "receive", "block", entry="example.net").entry_type == "domain"
    pages = walk(partial(alice.sdk.inboxes.lists.list, alice.id, "receive", "block"), "entries", limit=1)
    assert [one.entry for (one,) in pages] == ["example.net", "spam+1@example.org"]
    assert lists.get(alice.id, "receive", "block", made.entry) == made
    lists.delete(alice.id, "receive", "block", made.entry)
    with refused(404):
        lists.get(alice.id, "receive", "block", made.entry)
    with refused(400):
        lists.create(alice.id, "receive", "block", entry="two words")
    with refused(400):
        lists.list(alice.id, "sideways", "block")


def test_blocked_mail_is_kept_hidden_and_cannot_be_let_in_by_its_recipient(api, alice, bob):
    api.owner.inboxes.lists.create(bob.id, "receive", "block", entry=alice.id)
    sent = alice.send(bob, "Blocked")
    assert (bob.subjects(), bob.sdk.threads.list().count) == ([], 0)
    assert bob.subjects(include_blocked=True) == bob.subjects(labels=["blocked"]) == ["Blocked"]
    for change in ({"remove_labels": "blocked"}, {"add_labels": "trash"}):
        assert api.request(
            "PATCH", f"/inboxes/{bob.id}/messages/{sent.message_id}", bob.key, json=change
        ).is_client_error
    assert "blocked" in bob.get(sent).labels


def test_an_allow_list_shuts_out_the_rest_but_not_answers(api, alice, bob, carol):
    api.owner.inboxes.lists.create(bob.id, "receive", "allow", entry=alice.id)
    alice.send(bob, "Allowed")
    carol.send(bob, "Shut out")
    carol.sdk.inboxes.messages.reply(carol.id, bob.send(carol, "Asked").message_id, text="Answer")
    assert bob.subjects(labels=["received"]) == ["Re: Asked", "Allowed"]


def test_an_inboxs_entry_overrides_the_organizations(api, alice, bob, carol):
    made = api.owner.lists.create("send", "block", entry=carol.id)
    assert api.owner.lists.get("send", "block", carol.id) == made
    assert api.owner.lists.list("send", "block").entries == [made]
    api.owner.inboxes.lists.create(bob.id, "send", "allow", entry=carol.id)
    with refused(403, "message_rejected", "block list"):
        alice.send(carol)
    bob.send(carol, "Excepted")
    api.owner.lists.delete("send", "block", carol.id)
    alice.send(carol, "Unblocked")
    assert carol.subjects() == ["Unblocked", "Excepted"]
