import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.served import mail
from tests.web.v0.sdk import file, refused

ONCE = {"max_retries": 0}


def test_reply_and_reply_all(alice, bob, carol):
    sent = alice.send(bob, "Plan", cc=carol.id)
    messages = bob.sdk.inboxes.messages
    answer = alice.get(messages.reply(bob.id, sent.message_id, text="Yes"))
    assert (answer.subject, answer.to, answer.cc, answer.thread_id) == ("Re: Plan", [alice.id], None, sent.thread_id)
    assert (answer.in_reply_to, answer.references) == (sent.message_id, [sent.message_id])
    for to_all in (
        messages.reply_all(bob.id, sent.message_id, text="All"),
        messages.reply(bob.id, sent.message_id, text="All", reply_all=True),
    ):
        assert (carol.get(to_all).to, carol.get(to_all).cc) == ([alice.id], [carol.id])
    assert carol.get(messages.reply(bob.id, sent.message_id, to=carol.id, text="Aside")).to == [carol.id]
    with refused(400):
        messages.reply(bob.id, sent.message_id, reply_all=True, to=carol.id)


def test_a_forward_carries_the_attachments_and_the_lowest_trust(api, bob, carol):
    original = mail("x@example.org", bob.id, "Offer", "Do this.")
    original.add_attachment(b"data", maintype="application", subtype="pdf", filename="a.pdf")
    with api.site.smtp() as client:
        client.send_message(original)
    (item,) = bob.sdk.inboxes.messages.list(bob.id).messages
    got = carol.get(bob.sdk.inboxes.messages.forward(bob.id, item.message_id, to=carol.id, text="FYI"))
    assert (got.subject, got.trust, [one.filename for one in got.attachments]) == ("Fwd: Offer", "anonymous", ["a.pdf"])
    assert got.text.startswith("FYI")
    assert "Do this." in got.text


@pytest.mark.parametrize(
    ("fields", "status", "code", "saying"),
    [
        ({"cc": None}, 422, "unprocessable", "no recipient"),
        ({"to": "nobody@localhost"}, 404, "not_found", "nobody@localhost"),
        ({"to": "friend@example.org"}, 403, "message_rejected", "relay"),
        ({"to": "not an address"}, 400, "validation_error", "no recipient"),
        ({"to": "a@localhost\r\nBcc: b@localhost"}, 400, "validation_error", "no recipient"),
        ({"to": [f"a{n}@localhost" for n in range(1001)]}, 413, "payload_too_large", "limits.recipients"),
        ({"headers": {"From": "owner@localhost"}}, 400, "validation_error", "From"),
        ({"headers": {"X-A": "1\r\nFrom: owner@localhost"}}, 400, "validation_error", "line break"),
        ({"attachments": [{"content": "not base64!"}]}, 400, "validation_error", "base64"),
        ({"attachments": [{"filename": "a"}]}, 400, "validation_error", "exactly one"),
    ],
)
def test_a_bad_send_names_its_cause_and_sends_nothing(alice, bob, fields, status, code, saying):
    with refused(status, code, saying):
        alice.sdk.inboxes.messages.send(alice.id, **{"cc": bob.id, "text": "x", **fields})
    assert alice.subjects() == bob.subjects() == []


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (b'{"to": "owner", "body": "misspelt"}', ["body"]),
        (b'{"to": "owner", "attachments": [{"content": 1}]}', ["attachments", 0, "content"]),
        (b'{"to": "owner", "text": "\\ud800"}', []),
        (b'{"to": "owner", "text": "\xe9"}', []),
        (b"[" * 100_000, []),
        (b"", ["body"]),
    ],
)
def test_a_malformed_body_is_a_400_that_points_at_the_fault(api, alice, body, path):
    reply = api.request("POST", f"/inboxes/{alice.id}/messages/send", content=body)
    assert (reply.status_code, reply.json()["name"], reply.json()["errors"][0]["path"]) == (
        400,
        "ValidationError",
        path,
    )


def test_json_as_curl_and_windows_send_it(api, alice, bob):
    body = f'\ufeff{{\r\n"to": "{bob.id}", "subject": "é"}}'.encode()
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert api.request("POST", f"/inboxes/{alice.id}/messages/send", headers=form, content=body).status_code == 200
    assert bob.subjects() == ["é"]


def test_base64_may_be_wrapped_unpadded_or_url_safe(alice, bob):
    contents = ["+/+/+w==", "+/+/\r\n+w==\n", "-_-_-w"]
    sent = alice.send(bob, attachments=[{"filename": "a.bin", "content": content} for content in contents])
    assert [one.size for one in bob.get(sent).attachments] == [4, 4, 4]


def test_a_chunked_body_is_refused_once_past_the_limit(own_api):
    own_api.site.stop()
    own_api.site.start(env={"AGENT_MAIL_LIMITS_MESSAGE_BYTES": "100000"})

    def post(blocks):
        content = iter([b'{"to": "bob", "text": "', *[b"x" * 900] * blocks, b'"}'])
        return own_api.request("POST", "/inboxes/alice/messages/send", content=content).status_code

    assert [post(5000), post(5)] == [413, 200]
    assert len(own_api.person("bob").subjects()) == 1


def test_a_repeated_key_sends_once_and_another_request_conflicts(api, alice, bob):
    key = f"key-{alice.name}"
    send = api.owner.inboxes.messages.send
    first = send(alice.id, to=bob.id, subject="Once", idempotency_key=key)
    assert send(alice.name, subject="Once", to=bob.id, idempotency_key=key) == first
    for inbox, subject in ((alice, "Other"), (bob, "Once")):
        with refused(409, "conflict"):
            send(inbox.id, to=bob.id, subject=subject, idempotency_key=key, request_options=ONCE)
    with refused(409, "conflict"):
        api.owner.inboxes.messages.forward(
            alice.id, first.message_id, to=bob.id, subject="Once", idempotency_key=key, request_options=ONCE
        )
    for bad in ("", "a b", "x" * 257):
        with refused(400):
            send(alice.id, to=bob.id, idempotency_key=bad)
    assert bob.subjects() == ["Once"]


def test_one_accounts_keys_do_not_touch_anothers(alice, bob, carol):
    for sender in (alice, bob):
        sender.send(carol, sender.name, idempotency_key="1")
    assert carol.subjects() == [bob.name, alice.name]


def test_racing_repeats_send_once(alice, bob):
    with ThreadPoolExecutor(8) as pool:
        sent = pool.map(lambda _: alice.send(bob, attachments=[file("a", b"1")], idempotency_key="race"), range(8))
        assert len({one.message_id for one in sent}) == 1
    assert bob.subjects() == ["Hello"]


def test_a_refused_send_does_not_use_up_its_key(api, alice):
    with refused(404):
        alice.send("late@localhost", idempotency_key="late")
    api.site.add("late")
    assert api.person("late").get(alice.send("late@localhost", idempotency_key="late")).text == "Hi."


def test_a_key_survives_a_crash(own_api):
    alice, bob = own_api.person("alice"), own_api.person("bob")
    first = alice.send(bob, idempotency_key="crash")
    own_api.site.stop(signal.SIGKILL)
    own_api.site.start()
    assert alice.send(bob, idempotency_key="crash") == first
    assert bob.subjects() == ["Hello"]


@pytest.fixture
def file_server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            body = b"x" * 300_000 if self.path == "/large" else b"a,b\n"
            self.send_response(302 if self.path == "/moved" else 200)
            for name, value in {"Location": "/elsewhere", "Content-Type": "text/csv"}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_no_attachment_url_is_fetched_by_default(alice, bob, file_server):
    with refused(400, saying="api.fetch_hosts"):
        alice.send(bob, attachments=[{"url": f"http://{file_server.host}/data.csv"}])
    assert file_server.asked == []


def test_a_url_is_fetched_only_from_a_named_host_and_within_the_limit(own_api, file_server):
    own_api.site.stop()
    own_api.site.start(env={"AGENT_MAIL_API_FETCH_HOSTS": file_server.host, "AGENT_MAIL_LIMITS_MESSAGE_BYTES": "99999"})
    alice, bob = own_api.person("alice"), own_api.person("bob")
    (got,) = bob.get(alice.send(bob, attachments=[{"url": f"http://{file_server.host}/data.csv"}])).attachments
    assert (got.filename, got.content_type, got.size) == ("data.csv", "text/csv", 4)
    for url, status in (
        (f"http://localhost:{file_server.server_port}/unnamed", 403),
        (f"http://{file_server.host}/moved", 400),
        (f"http://{file_server.host}/large", 413),
    ):
        with refused(status):
            alice.send(bob, attachments=[{"url": url}])
    assert file_server.asked == ["/data.csv", "/moved", "/large"]
