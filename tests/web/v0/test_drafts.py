import signal
from datetime import UTC, datetime, timedelta
from functools import partial

from tests.support.served import eventually, mail
from tests.web.v0.sdk import file, refused, walk


def from_now(**delay):
    return datetime.now(UTC) + timedelta(**delay)


def test_a_draft_is_edited_under_one_id_and_sent_once(api, alice, bob, carol):
    drafts = alice.sdk.inboxes.drafts
    files = [file("a.txt", b"a"), file("b.txt", b"b")]
    made = drafts.create(alice.id, to=[bob.id], cc=["x@localhost"], text="One", labels=["old"], attachments=files)
    assert (made.to, made.text, made.labels, made.send_status) == ([bob.id], "One", ["draft", "old"], None)
    drafts.update(alice.id, made.draft_id, subject="Final", cc=None, bcc=[carol.id], add_labels=["new"])
    a, b = (one.attachment_id for one in made.attachments)
    edited = drafts.update(alice.id, made.draft_id, remove_attachments=[a], add_attachments=[file("c.txt", b"c")])
    assert (edited.draft_id, edited.created_at, edited.text, edited.cc) == (made.draft_id, made.created_at, "One", None)
    assert edited == drafts.get(alice.id, made.draft_id) == api.owner.drafts.get(made.draft_id)
    assert api.http.get(drafts.get_attachment(alice.id, made.draft_id, b).download_url).content == b"b"
    assert api.owner.drafts.get_attachment(made.draft_id, b).filename == "b.txt"
    assert alice.subjects() == bob.subjects() == []

    send = partial(drafts.send, alice.id, made.draft_id, add_labels="out", remove_labels="old", idempotency_key="d")
    sent = send()
    assert send() == sent
    assert ([one.filename for one in bob.get(sent).attachments], bob.get(sent).bcc) == (["b.txt", "c.txt"], None)
    assert (carol.subjects(), alice.get(sent).labels) == (["Final"], ["sent", "new", "out"])
    with refused(404):
        drafts.send(alice.id, made.draft_id)


def test_changing_the_html_leaves_none_of_the_old_words(alice, bob):
    drafts = alice.sdk.inboxes.drafts
    made = drafts.create(alice.id, to=[bob.id], html="<p>old</p>")
    drafts.update(alice.id, made.draft_id, subject="S")
    drafts.update(alice.id, made.draft_id, html="<p>new</p>")
    got = bob.get(drafts.send(alice.id, made.draft_id))
    assert (got.html, got.text.strip()) == ("<p>new</p>", "new")


def test_reply_and_forward_drafts(alice, bob, carol):
    sent = alice.send(bob, "Plan", "Original", cc=carol.id)
    drafts = bob.sdk.inboxes.drafts
    answer = drafts.create(bob.id, in_reply_to=sent.message_id, reply_all=True, text="Yes")
    assert (answer.subject, answer.to, answer.cc) == ("Re: Plan", [alice.id], [carol.id])
    assert drafts.update(bob.id, answer.draft_id, text="No").in_reply_to == sent.message_id
    assert drafts.send(bob.id, answer.draft_id).thread_id == sent.thread_id
    forward = drafts.create(bob.id, forward_of=sent.message_id)
    with refused(422):
        drafts.send(bob.id, forward.draft_id)
    assert drafts.update(bob.id, forward.draft_id, to=[carol.id]).forward_of == sent.message_id
    assert "Original" in carol.get(drafts.send(bob.id, forward.draft_id)).text
    with refused(400):
        drafts.create(bob.id, in_reply_to=sent.message_id, forward_of=sent.message_id)


def test_a_client_id_gives_one_draft_until_that_is_gone(alice, bob):
    drafts = alice.sdk.inboxes.drafts
    first = drafts.create(alice.id, text="1", client_id="c")
    drafts.update(alice.id, first.draft_id, text="2")
    again = drafts.create(alice.id, text="3", client_id="c")
    assert (again.draft_id, again.text, again.client_id) == (first.draft_id, "2", "c")
    assert bob.sdk.inboxes.drafts.create(bob.id, text="his", client_id="c").text == "his"
    drafts.delete(alice.id, first.draft_id)
    assert drafts.create(alice.id, text="4", client_id="c").text == "4"


def test_scheduling_listing_and_cancelling(alice, bob):
    drafts, when = alice.sdk.inboxes.drafts, from_now(days=1)
    later = drafts.create(alice.id, to=[bob.id], subject="Later", send_at=when)
    drafts.create(alice.id, subject="Idle")
    assert (later.send_at, later.send_status, later.labels) == (when, "scheduled", ["draft", "scheduled"])
    assert [[one.subject for one in page] for page in walk(alice.sdk.drafts.list, "drafts", limit=1)] == [
        ["Idle"],
        ["Later"],
    ]
    assert drafts.update(alice.id, later.draft_id, text="Edited").send_at == when
    assert [one.subject for one in drafts.list(alice.id, labels=["scheduled"]).drafts] == ["Later"]
    assert drafts.update(alice.id, later.draft_id, send_at=None).labels == ["draft"]
    assert drafts.list(alice.id, labels=["scheduled"]).drafts == bob.sdk.drafts.list().drafts == []
    with refused(400, saying="recipient"):
        drafts.create(alice.id, send_at=when)
    drafts.update(alice.id, later.draft_id, send_at=from_now(milliseconds=200))
    assert eventually(bob.subjects) == ["Later"]
    assert drafts.list(alice.id).count == 1


def test_a_scheduled_send_that_fails_keeps_the_draft_and_says_why(api, alice, bob):
    api.owner.inboxes.update(alice.id, status="paused")
    draft = alice.sdk.inboxes.drafts.create(alice.id, to=[bob.id], send_at=from_now(seconds=0))
    eventually(lambda: alice.sdk.drafts.get(draft.draft_id).send_status == "failed")
    assert "paused" in alice.sdk.drafts.get(draft.draft_id).send_error


def test_a_scheduled_send_survives_a_crash(own_api):
    alice, bob = own_api.person("alice"), own_api.person("bob")
    alice.sdk.inboxes.drafts.create(alice.id, to=[bob.id], subject="Due", send_at=from_now(days=1))
    own_api.site.stop(signal.SIGKILL)
    with own_api.site.db() as db, db.transaction():
        db.execute("UPDATE drafts SET send_at = send_at - 86400 * 1000000")  # A day passes.
    own_api.site.start()
    assert eventually(bob.subjects) == ["Due"]
    assert alice.sdk.drafts.list().count == 0


def test_a_mail_clients_draft_is_ours_too(api, alice, bob):
    with api.site.imap(alice.name) as imap:
        imap.append("Drafts", r"(\Draft)", None, mail(alice.id, bob.id, "From IMAP").as_bytes())
    (draft,) = alice.sdk.inboxes.drafts.list(alice.id).drafts
    with refused(404):
        alice.sdk.inboxes.messages.get(alice.id, draft.draft_id)
    with refused(404):
        bob.sdk.drafts.get(draft.draft_id)
    assert bob.get(alice.sdk.inboxes.drafts.send(alice.id, draft.draft_id)).subject == "From IMAP"
