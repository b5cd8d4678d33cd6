"""`agent-mail serve`, `account` and `events`, as a person runs them."""

import asyncio
import json
import signal
import smtplib
import socket
import stat
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from gateway.post import office
from tests.support.served import FREE_PORTS, mail


def test_a_first_start_makes_a_private_home_and_says_how_to_connect(site):
    site.start()
    with urllib.request.urlopen(f"{site.url}/healthz") as reply:
        assert reply.status == 200
    site.send("owner", "postmaster@localhost", body="x" * 300_000)
    for words in (
        f":{site.ports.imap}",
        f":{site.ports.smtps}",
        "owner@localhost",
        "credentials/owner",
        "certs/ca.pem",
    ):
        assert words in site.log
    assert site.password("owner") not in site.log
    for path in (site.home, *site.home.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    assert site.stop(signal.SIGINT) == 0


def test_smtp_in_imap_out_and_an_event(site):
    site.start()
    for name in ("alice", "bob"):
        added = site.ok("account", "add", name)
        assert added["credential_file"] == str(site.home / "credentials" / name)
        assert site.password(name) not in str(added)
    with (
        site.imap("bob") as imap,
        subprocess.Popen([*site.command, "events", "--follow"], env=site.env, stdout=subprocess.PIPE) as follow,
    ):
        try:
            imap.select()
            imap.send(b"i IDLE\r\n")
            assert imap.readline().startswith(b"+")
            site.send("alice", "bob@localhost", "Grüße")
            assert imap.readline() == b"* 1 EXISTS\r\n"
            imap.send(b"DONE\r\n")
            while not imap.readline().startswith(b"i OK"):
                pass
            assert imap.fetch("1", "(BODY[TEXT])")[1][0][1] == b"Hi.\r\n"
            event = json.loads(follow.stdout.readline())
        finally:
            follow.terminate()
    assert list(event) == ["id", "type", "time", "account", "message_id", "thread_id", "from", "subject", "trust"]
    wanted = {"type": "message.received", "account": "bob@localhost", "from": "alice@localhost", "subject": "Grüße"}
    assert event == event | wanted | {"trust": "local"}
    assert site.ok("events", "--after", event["id"])["type"] == "message.sent"


def test_a_second_server_on_one_home_is_refused_until_the_first_dies(served):
    assert f"(process {served.process.pid}) is already running" in served.error("serve", *FREE_PORTS)
    served.send("alice", "bob@localhost")
    served.stop(signal.SIGKILL)
    served.start().send("alice", "bob@localhost")
    assert len(served.events("message.received")) == 2


def test_a_port_in_use_is_one_line_with_the_cure(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        error = site.error("serve", *FREE_PORTS, f"--imaps-port={port}")
    assert f"Port {port} is in use" in error
    assert "--imaps-port" in error


@pytest.mark.parametrize(
    ("variable", "value", "cure"),
    [
        ("SERVER_TRUSTED_NETWORKS", "everyone", "Use a form like"),
        ("SERVER_SMPT_PORT", "25", "AGENT_MAIL_SERVER_SMTP_PORT"),
        ("TLS_NAMES", "a..b", "tls.names"),
    ],
)
def test_a_wrong_setting_is_one_line_with_the_cure(site, variable, value, cure):
    assert cure in site.error("serve", *FREE_PORTS, env={f"AGENT_MAIL_{variable}": value})


def test_accounts_change_under_a_running_server(served):
    served.ok("account", "add", "Research:Lead", "--human", "--password-stdin", stdin="\ufeffopen sesame\r\n")
    listed = served.ok("account", "list")[-1]
    assert (listed["name"], listed["address"], listed["kind"]) == ("research:lead", "research.lead@localhost", "human")
    assert b"open sesame" not in b"".join(path.read_bytes() for path in served.home.glob("gateway.db*"))
    with served.smtp() as client:
        client.login("research:lead", "open sesame")
    served.send("alice", "research.lead@localhost")
    served.ok("account", "remove", "research.lead")
    with pytest.raises(smtplib.SMTPRecipientsRefused):
        served.send("alice", "research.lead@localhost")


@pytest.mark.parametrize(
    ("args", "cure"),
    [
        (["add", "ALICE"], "exists already"),
        (["add", "../alice"], "cannot name an account"),
        (["add", "me@example.com"], "cannot name an account"),
        (["add", "postmaster"], "Choose another"),
        (["add", "carol", "--password-stdin"], "A password is one line"),
        (["password", "alcie"], "Did you mean alice?"),
        (["remove", "owner"], "cannot be removed"),
    ],
)
def test_a_wrong_account_command_names_the_cure(site, args, cure):
    assert cure in site.add("alice").error("account", *args)
    assert [account["name"] for account in site.ok("account", "list")] == ["alice", "owner"]


def test_an_agents_token_refuses_the_owners_commands(site):
    token = {"AGENT_MAIL_TOKEN": site.add("alice").password("alice")}
    for command in (["account", "password", "owner"], ["events"], ["serve", *FREE_PORTS]):
        assert "Only the owner" in site.error(*command, env=token)
    assert "revoked" in site.error("account", "list", env={"AGENT_MAIL_TOKEN": "stale"})


def test_trust_loopback_believes_any_sender_but_the_owner(site):
    site.start("--trust-loopback")
    with site.smtp() as client:
        client.send_message(mail("app@localhost", "new.user+1@localhost"))
        client.send_message(mail("noreply@example.com", "new.user@localhost"))
        assert client.mail("owner@localhost")[0] == 530
        with pytest.raises(smtplib.SMTPDataError, match="530"):
            client.send_message(mail("Owner+x@localhost", "app@localhost"), from_addr="app@localhost")
        with pytest.raises(smtplib.SMTPRecipientsRefused):
            client.send_message(mail("app@localhost", "someone@example.com"))
    assert [(event["from"], event["trust"]) for event in site.events("message.received")] == [
        ("app@localhost", "local"),
        ("noreply@example.com", "local"),
    ]
    with site.imap("new.user") as imap:
        assert imap.select() == ("OK", [b"2"])


async def test_a_service_that_swallows_its_cancellation_still_stops(monkeypatch):
    monkeypatch.setattr(office, "_RESTART_SECONDS", 0.01)
    started, ended = asyncio.Event(), []

    async def stubborn():
        started.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    async with office.background("Stubborn", stubborn):
        await started.wait()
    assert ended == [True]
