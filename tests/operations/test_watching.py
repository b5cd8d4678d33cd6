"""What an operator watches: metrics, the log, help and progress bars."""

import asyncio
import logging
import os
import pty
import subprocess
from contextlib import suppress

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.cli import runner, table
from gateway.home import Home
from gateway.post import journal
from gateway.post.office import background
from gateway.store import live
from tests.support.served import eventually


def scrape(site, name):
    headers = {"Authorization": f"Bearer {site.password(name)}"} if name else {}
    return httpx.get(f"{site.url}/metrics", headers=headers, trust_env=False, timeout=60)


def samples(site):
    families = text_string_to_metric_families(scrape(site, "owner").raise_for_status().text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_metrics_are_the_owners_and_count_from_the_start(site):
    site.ok("send", "--from", "a:a", "--to", "b:b", "--subject", "Before the start")
    site.add("alice", "bob").start()
    assert [scrape(site, name).status_code for name in (None, "alice")] == [401, 403]
    for count in (1, 2):
        site.send("alice", "bob@localhost")
        found = samples(site)
        assert found["agent_mail_events_total", "message.received", "local"] == count
        assert found["agent_mail_unread_messages", "INBOX"] == count + 1
    assert found["agent_mail_accounts", "agent"] == 4
    assert found["agent_mail_store_bytes", "database"] > 0 == found["agent_mail_outbox_messages", "held"]


def test_the_debug_log_names_each_message_and_no_subject(site):
    site.add("alice", "bob").start(env={"AGENT_MAIL_SERVER_LOG_LEVEL": "debug"})
    site.send("alice", "bob@localhost", "Confidential")
    eventually(lambda: f"message.received: {site.events()[0]['message_id']} from 'alice@localhost'" in site.log)
    assert "Confidential" not in site.log and site.password("alice") not in site.log


async def test_the_log_sums_up_mail(cli, caplog, monkeypatch):
    monkeypatch.setattr(journal, "_SUM_SECONDS", 0)
    caplog.set_level(logging.INFO, "gateway")
    async with live.open_store(Home(cli.home)) as store, background("Log", lambda: journal.run(store)):
        await asyncio.sleep(0)
        cli.arrive("Subject: One\n\nHello")
        cli.arrive("Subject: Two\n\nHello")
        await asyncio.to_thread(eventually, lambda: caplog.messages)
    assert caplog.messages == ["Mail in the last minute: 2 received"]


@pytest.mark.parametrize("name", [*table.COMMANDS, *runner.command_names()])
def test_each_command_has_an_example_in_its_help(cli, capfd, name):
    from gateway.cli.main import main

    with suppress(SystemExit):
        main([name, "--help"])
    assert f"agent-mail {name}" in capfd.readouterr().out.partition("xample")[2]


@pytest.mark.parametrize(("command", "word"), [("export b:b", "Exporting"), ("backup", "Snapshot")])
def test_a_terminal_gets_a_progress_bar(cli, tmp_path, command, word):
    cli.post()
    screen, terminal = pty.openpty()
    run, drawn = [*cli.command, *command.split(), tmp_path / "out"], b""
    with subprocess.Popen(run, env=cli.env | {"TERM": "xterm"}, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError), open(screen, "rb", 0) as shown:
            while piece := shown.read(4096):
                drawn += piece
        assert process.stdout.read().startswith(b"{\n")
    assert word in drawn.decode() and "100%" in drawn.decode()
