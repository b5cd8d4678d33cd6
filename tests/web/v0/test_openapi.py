"""The OpenAPI document, held against the server by schemathesis with a fixed seed."""

import re
import socket
from datetime import UTC, datetime, timedelta

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.support.served import Site
from tests.web.v0.sdk import Api, file

EXAMPLES = 12
FAMILIES = ["Inboxes", "Messages", "Sending", "Search", "Threads", "Drafts", "Lists", "Keys", "Webhooks"]
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("fuzzed") / "home").start()
    api = Api(site)
    # Webhooks lead here, whatever URL is generated: a port of ours at which nothing listens.
    with api.http, socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        api.hook_url = f"http://127.0.0.1:{dead_end.getsockname()[1]}/"
        yield api
        site.stop()
    assert "Traceback" not in site.log, site.log


def real_ids(api):
    """One of each thing, so that generated input gets past the 404s."""
    inboxes = api.owner.inboxes
    inbox = inboxes.create().inbox_id
    mail = {"to": [inbox], "subject": "0", "text": "0", "attachments": [file("a.txt", b"a")]}
    sent = inboxes.messages.send(inbox, **mail)
    draft = inboxes.drafts.create(inbox, **mail, send_at=datetime.now(UTC) + timedelta(days=1))
    for lists, whose in ((inboxes.lists, [inbox]), (api.owner.lists, [])):
        lists.create(*whose, "reply", "block", entry="example.org")
    return {
        "inbox_id": inbox,
        "message_id": sent.message_id,
        "thread_id": sent.thread_id,
        "attachment_id": inboxes.messages.get(inbox, sent.message_id).attachments[0].attachment_id,
        "draft_id": draft.draft_id,
        "draft_attachment_id": draft.attachments[0].attachment_id,
        "direction": "reply",
        "type": "block",
        "entry": "example.org",
        "api_key_id": inboxes.api_keys.create(inbox, request={}).api_key_id,
        "webhook_id": inboxes.webhooks.create(inbox, url=api.hook_url, event_types=["message.bounced"]).webhook_id,
    }


def succeeds_once_fuzzed(api, operation, ids):
    statuses = []
    ids = ids | ({"attachment_id": ids["draft_attachment_id"]} if "/drafts/" in operation.path else {})
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])
    headers = {"Authorization": f"Bearer {api.site.password('owner')}"}

    @seed(8)
    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(cases)
    def run(case):
        if len(statuses) % 4 != 3:
            case.path_parameters = {name: ids[name] for name in re.findall(r"\{(\w+)\}", operation.path)}
        if isinstance(case.body, dict):
            if isinstance(case.body.get("url"), str):
                case.body["url"] = api.hook_url
            if (
                "/messages/" in operation.path
                and len(statuses) % 2 == 0
                and operation.path.endswith(("send", "forward"))
            ):
                case.body["to"] = ids["inbox_id"]
        statuses.append(case.call_and_validate(headers=headers, checks=CHECKS).status_code)

    run()
    return min(statuses) < 300


@pytest.mark.parametrize("family", FAMILIES)
def test_no_input_gives_a_500_or_a_reply_that_the_document_does_not_describe(fuzzed, family):
    schema = schemathesis.openapi.from_url(fuzzed.url + "/openapi.json")
    assert {tag for path in schema.raw_schema["paths"].values() for one in path.values() for tag in one["tags"]} == {
        *FAMILIES
    }
    operations = [result.ok() for result in schema.include(tag=family).get_all_operations()]
    reached = [succeeds_once_fuzzed(fuzzed, operation, real_ids(fuzzed)) for operation in operations]
    assert sum(reached) > len(reached) / 2
