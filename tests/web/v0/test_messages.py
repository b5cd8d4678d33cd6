from datetime import UTC, datetime, timedelta, timezone
from functools import partial

import httpx
import pytest

from tests.support.served import mail
from tests.web.v0.sdk import file, refused, walk


def arrive(api, to, raw):
    """Anonymous SMTP. Returns the message as the API has it."""
    with api.site.smtp() as client:
        client.sendmail("someone@example.org", [to.id], raw if b"\r" in raw else raw.replace(b"\n", b"\r\n"))
    return to.get(to.sdk.inboxes.messages.list(to.id, limit=1).messages[0])


def test_a_message_reads_back_as_it_was_sent(api, alice, bob, carol):
    hidden = api.person()
    sent = alice.send(
        f"Bob B <{bob.id}>",
        "Größe ✓",
        "Line one\nzwölf",
        html="<p>zwölf</p>",
        cc=[carol.id],
        bcc=hidden.id,
        reply_to="desk@example.org",
        labels=["campaign 1"],
        headers={"X-Ticket": "42"},
        track_opens=False,
    )
    got = bob.get(sent)
    assert (got.inbox_id, got.message_id, got.thread_id) == (bob.id, sent.message_id, sent.thread_id)
    assert (got.from_, got.to, got.cc, got.bcc) == (alice.id, [f"Bob B <{bob.id}>"], [carol.id], None)
    assert (got.subject, got.text, got.html) == ("Größe ✓", "Line one\nzwölf", "<p>zwölf</p>")
    assert (got.preview, got.reply_to, got.headers["X-Ticket"]) == ("Line one zwölf", ["desk@example.org"], "42")
    assert (got.labels, got.trust) == (["received", "unread"], "local")
    assert abs(got.timestamp - datetime.now(UTC)) < timedelta(minutes=10)
    assert hidden.id not in got.model_dump_json()
    assert hidden.get(sent).bcc is None
    assert (alice.get(sent).labels, alice.get(sent).bcc) == (["sent", "campaign 1"], [hidden.id])


def test_trust_follows_the_sending_account_and_no_header(api, alice, bob):
    as_agent = api.owner.inboxes.messages.send(alice.id, to=bob.id, text="x")
    as_owner = api.owner.inboxes.messages.send("owner@localhost", to=bob.id, text="x")
    claimed = arrive(api, bob, mail('"owner@localhost" <x@example.org>', bob.id, X_Agent_Mail_Trust="owner").as_bytes())
    assert [bob.get(as_agent).trust, bob.get(as_owner).trust, claimed.trust] == ["local", "owner", "anonymous"]
    assert claimed.from_ == '"owner@localhost" <x@example.org>'


def test_labels_are_the_state_that_imap_sees(api, alice, bob):
    sent = alice.send(bob)
    assert bob.label(sent, add_labels=["read", "todo"], remove_labels="unread") == ["received", "read", "todo"]
    assert bob.get(sent).updated_at > bob.get(sent).created_at
    with api.site.imap(bob.name) as imap:
        imap.select()
        flags = imap.fetch("1", "FLAGS")[1][0]
        assert b"\\Seen" in flags
        assert b"todo" in flags
        imap.store("1", "FLAGS", "(later)")
    assert bob.get(sent).labels == ["received", "unread", "later"]
    with refused(400):
        bob.label(sent, add_labels="sent")
    with refused(400):
        bob.label(sent)


@pytest.mark.parametrize("label", ["trash", "spam"])
def test_trash_and_spam_are_hidden_until_asked_for(alice, bob, label):
    sent = alice.send(bob, "Unwanted")
    assert label in bob.label(sent, add_labels=label)
    assert bob.subjects() == []
    assert bob.sdk.inboxes.messages.search(bob.id, q="unwanted").messages == []
    assert bob.subjects(**{f"include_{label}": True}) == bob.subjects(labels=[label]) == ["Unwanted"]
    bob.label(sent, remove_labels=label)
    assert bob.subjects() == ["Unwanted"]


def test_filters(api, alice, bob, carol):
    first = alice.send(bob, "[urgent] Déjà vu", cc=carol.id)
    second = carol.send(bob, "Plain 100%")
    bob.send(alice, "Outgoing")
    bob.label(first, add_labels=["a", "b"])
    bob.label(second, add_labels=["a"])
    middle = bob.get(second).timestamp.astimezone(timezone(timedelta(hours=5, minutes=30)))
    assert bob.subjects(labels=["a"]) == bob.subjects(labels=["received"]) == ["Plain 100%", "[urgent] Déjà vu"]
    assert bob.subjects(labels=["a", "b"]) == bob.subjects(before=middle) == ["[urgent] Déjà vu"]
    assert bob.subjects(after=middle) == bob.subjects(labels=["sent"]) == ["Outgoing"]
    assert bob.subjects(from_=[carol.id.upper()]) == bob.subjects(subject=["%"]) == ["Plain 100%"]
    assert bob.subjects(to=[bob.id, carol.id]) == bob.subjects(subject=["DÉJÀ", "vu"]) == ["[urgent] Déjà vu"]
    for query in ("labels=a&labels=b", "subject=[urgent]", f"before={middle.isoformat()}"):
        assert api.request("GET", f"/inboxes/{bob.id}/messages?{query}").json()["count"] == 1


def test_pages_skip_and_repeat_nothing_while_mail_comes_and_goes(alice, bob):
    sent = [alice.send(bob, str(number)) for number in range(5)]
    pages = partial(walk, partial(bob.sdk.inboxes.messages.list, bob.id), "messages", limit=2)
    assert [[item.subject for item in page] for page in pages(ascending=True)] == [["0", "1"], ["2", "3"], ["4"]]
    first = bob.sdk.inboxes.messages.list(bob.id, limit=2)
    alice.send(bob, "new")
    bob.sdk.inboxes.messages.delete(bob.id, sent[3].message_id)
    assert bob.subjects(page_token=first.next_page_token) == ["2", "1", "0"]
    with refused(400):
        bob.subjects(page_token="nonsense")
    with refused(400):
        bob.subjects(limit=0)


def test_delete_is_for_good_and_for_one_inbox(alice, bob):
    sent = alice.send(bob)
    bob.sdk.inboxes.messages.delete(bob.id, sent.message_id)
    with refused(404, "not_found"):
        bob.get(sent)
    assert (bob.subjects(include_trash=True), alice.subjects()) == ([], ["Hello"])


def test_batches_leave_out_what_is_missing_and_change_all_or_none(alice, bob, carol):
    ids = [alice.send(bob, text=text).message_id for text in "ab"]
    others = [alice.send(carol).message_id, "<none@example.org>"]
    messages = bob.sdk.inboxes.messages
    got = messages.batch_get(bob.id, message_ids=ids + others)
    assert (got.limit, got.count, [message.text for message in got.messages]) == (4, 2, ["a", "b"])
    changed = messages.batch_update(bob.id, message_ids=ids + others, add_labels="done")
    assert [(one.message_id, one.labels[-1]) for one in changed.updates] == [(one, "done") for one in ids]
    with refused(400):
        messages.batch_update(bob.id, message_ids=[*ids, bob.send(alice).message_id], add_labels=["half", "received"])
    assert bob.subjects(labels=["half"]) == []
    with refused(400):
        messages.batch_get(bob.id, message_ids=["x"] * 501)


@pytest.mark.parametrize("header_id", ["<a+b=c@x>", "<a/b@x>", "<a?b@x>", "<a#b@x>", "<a%41b@x>"])
def test_any_message_id_works_in_the_sdks_unescaped_paths_and_still_threads(api, alice, bob, header_id):
    got = arrive(api, bob, mail("x@example.org", bob.id, Reply_To=alice.id, Message_ID=header_id).as_bytes())
    assert (got.message_id == header_id) == (header_id == "<a+b=c@x>")
    answer = alice.get(bob.sdk.inboxes.messages.reply(bob.id, got.message_id, text="Yes"))
    assert (answer.in_reply_to, answer.thread_id) == (header_id, got.thread_id)


def test_a_message_is_also_found_by_its_uuid_or_a_header_with_a_slash(api, bob):
    got = arrive(api, bob, mail("x@example.org", bob.id, Message_ID="<with/slash@x>").as_bytes())
    for given in ("<with/slash@x>", api.site.events()[-1]["message_id"]):
        assert bob.sdk.inboxes.messages.get(bob.id, given) == got
        assert bob.sdk.inboxes.messages.get_raw(bob.id, given).size == got.size


def test_two_messages_with_one_message_id_stay_apart(api, bob):
    raws = [mail("x@example.org", bob.id, subject, Message_ID="<twice@x>").as_bytes() for subject in "ab"]
    assert [arrive(api, bob, raw).subject for raw in raws] == ["a", "b"]


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"From: x@example.org\r\nContent-Type: text/plain; charset=ISO-8859-1\r\n\r\ncaf\xe9\r\n", "café"),
        (b'From: "\r\nTo: a@\r\nMessage-ID: <>\r\nSubject: \xff\r\nContent-Type: text/plain; a*\r\n\r\nodd\r\n', "odd"),
        (b"Content-Type: text/html\r\n\r\n<p>only <b>html</b></p>\r\n", "only html"),
        (b"no header at all\r\n", "no header at all"),
    ],
)
def test_odd_mail_has_every_required_field(api, bob, raw, text):
    assert arrive(api, bob, raw).text.strip() == text
    assert bob.sdk.inboxes.threads.list(bob.id).count == 1


def test_extracted_text_leaves_out_the_quoted_history(api, bob):
    body = "Agreed.\n\nOn Tue, 5 Jan 2027 at 10:00, Bob <bob@localhost> wrote:\n> Shall we?\n"
    got = arrive(api, bob, mail("x@example.org", bob.id, "Re: Plan", body).as_bytes())
    assert (got.text, got.extracted_text.strip()) == (body, "Agreed.")


@pytest.mark.parametrize("size", [1000, 3_000_000])
def test_attachments_go_both_ways(api, alice, bob, size):
    data = bytes(range(250)) * (size // 250)
    logo = file("logo.png", b"png", content_id="logo", content_disposition="inline")
    sent = alice.send(bob, html='<img src="cid:logo">', attachments=[file("報告 1.pdf", data), logo])
    inline, report = bob.get(sent).attachments
    assert (inline.content_id, inline.content_disposition, inline.content_type) == ("logo", "inline", "image/png")
    assert (report.filename, report.size, report.content_type) == ("報告 1.pdf", size, "application/pdf")
    assert bob.sdk.inboxes.messages.list(bob.id).messages[0].attachments == [inline, report]
    link = bob.sdk.inboxes.messages.get_attachment(bob.id, sent.message_id, report.attachment_id)
    reply = api.http.get(link.download_url)
    assert (reply.content, reply.headers["content-type"]) == (data, "application/pdf")
    assert reply.headers["content-disposition"].endswith("UTF-8''%E5%A0%B1%E5%91%8A%201.pdf")
    with refused(404):
        bob.sdk.inboxes.messages.get_attachment(bob.id, sent.message_id, "other")


@pytest.mark.parametrize("name", ["page.html", "picture.svg", "code.js"])
def test_an_attachment_never_runs_on_our_origin(api, alice, bob, name):
    sent = alice.send(bob, attachments=[file(name, b"<script>1</script>")])
    link = bob.sdk.inboxes.messages.get_attachment(bob.id, sent.message_id, bob.get(sent).attachments[0].attachment_id)
    headers = api.http.get(link.download_url).headers
    assert (headers["content-type"], headers["x-content-type-options"]) == ("application/octet-stream", "nosniff")
    assert headers["content-disposition"].startswith("attachment;")


def test_raw_mail_is_the_bytes_that_imap_gives(api, alice, bob):
    link = bob.sdk.inboxes.messages.get_raw(bob.id, alice.send(bob).message_id)
    with api.site.imap(bob.name) as imap:
        imap.select()
        raw = imap.fetch("1", "BODY.PEEK[]")[1][0][1]
    assert (api.http.get(link.download_url).content, link.size) == (raw, len(raw))


def test_a_link_ends_when_changed_or_with_its_key_or_its_message(api, alice, bob):
    sent = alice.send(bob)
    key = api.owner.inboxes.api_keys.create(bob.id, request={})
    url = api.client(key.api_key).inboxes.messages.get_raw(bob.id, sent.message_id).download_url
    assert key.api_key not in url
    *claim, signature = url.split(".")
    for changed in (".".join([*claim[:-1], claim[-1] + "0", signature]), url[:-1], url + "é"):
        assert api.http.get(changed).status_code == 403
    assert api.http.get(url).status_code == 200
    api.owner.api_keys.delete(key.api_key_id)
    assert api.http.get(url).status_code == 403
    url = bob.sdk.inboxes.messages.get_raw(bob.id, sent.message_id).download_url
    bob.sdk.inboxes.messages.delete(bob.id, sent.message_id)
    assert api.http.get(url).status_code == 404


def test_a_link_expires(own_api):
    own_api.site.stop()
    own_api.site.start(env={"AGENT_MAIL_API_LINK_SECONDS": "0"})
    bob = own_api.person("bob")
    reply = own_api.http.get(bob.sdk.inboxes.messages.get_raw(bob.id, bob.send(bob).message_id).download_url)
    assert (reply.status_code, "expired" in reply.text) == (403, True)


def test_search_ranks_highlights_and_keeps_to_its_inbox(alice, bob, carol):
    alice.send(bob, "Quarterly invoice", "See the total.")
    alice.send(bob, "Other", "An invoice is mentioned among many other words of this text.")
    alice.send(carol, "Invoice", "Not bob's.")
    search = partial(bob.sdk.inboxes.messages.search, bob.id)
    (best,), (other,) = walk(search, "messages", q="invoice", limit=1)
    assert (best.highlights.subject, best.highlights.text) == (["Quarterly **invoice**"], None)
    assert "An **invoice** is" in other.highlights.text[0]
    assert [item.subject for item in search(q="arterl").messages] == ["Quarterly invoice"]
    assert search(q=alice.id, limit=500).limit == 100
    assert [item.subject for item in search(q=alice.id, after=best.timestamp).messages] == ["Other"]
    assert search(q="ention").count == 0


async def test_the_async_client(api, alice, bob):
    async with httpx.AsyncClient(trust_env=False) as http:
        sdk = api.async_client(api.site.password("owner"), http)
        inbox = await sdk.inboxes.create()
        sent = await sdk.inboxes.messages.send(
            inbox.inbox_id, to=bob.id, subject="Async", attachments=[file("a", b"1")]
        )
        draft = await sdk.inboxes.drafts.create(bob.id, in_reply_to=sent.message_id, text="Answer")
        await sdk.inboxes.drafts.send(bob.id, draft.draft_id)
        page = await sdk.inboxes.messages.list(inbox.inbox_id, labels=["unread"])
        assert [item.subject for item in page.messages] == ["Re: Async"]
        assert [one.text for one in (await sdk.threads.get(sent.thread_id)).messages] == [None, "Answer"]
        with refused(404):
            await sdk.inboxes.messages.get(alice.id, sent.message_id)
