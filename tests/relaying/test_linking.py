"""The `relay` command, as a person uses it."""

import json
import re
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import httpx
import pytest

from gateway.errors import Invalid
from gateway.relaying import linking
from relay import discovery, imap, oauth, smtp
from relay.account import Endpoint, Secret
from relay.failures import Failure
from relay.timing import Timing
from tests.doubles.nameserver import NameServer
from tests.doubles.oauthd import CLIENT_ID, CLIENT_SECRET
from tests.relaying.rig import account_at, browse, granted
from tests.support.served import FREE_PORTS, TIMEOUT


def add(provider, reading="imaps", sending=None):
    servers = ["--imap", provider.url(reading), "--smtp", provider.url(sending or provider.submission)]
    return ["relay", "add", provider.address, *servers, "--ca-file", str(provider.ca_file)]


def microsoft(provider):
    return [*add(provider), "--client-id", CLIENT_ID, "--authority", provider.url("https")]


def refusal(site, *args, **options):
    done = site.run(*args, **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return json.loads(done.stderr.splitlines()[-1])["error"]


@contextmanager
def waiting_for_browser(site, arguments):
    """Gives the address that the command asks to be opened, and the process."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*site.command, *arguments], env=site.env, **pipes) as process:
        try:
            yield next(line.strip() for line in process.stderr if line.startswith("https://")), process
            process.wait(TIMEOUT)
        finally:
            process.kill()


@pytest.mark.parametrize("schemes", [("imaps", "smtps"), ("imap", "smtp")])
def test_gmail_with_an_app_password_in_a_running_server(gmail, schemes):
    gmail.start()
    shown = gmail.site.ok(*add(gmail.provider, *schemes), "--password-stdin", stdin="\ufeffabcd efgh ijkl mnop\r\n")
    assert (shown["provider"], shown["default"]) == ("gmail", True)
    gmail.arrive()
    assert gmail.trust() == {"Hello": "contact"} and gmail.sent()
    assert gmail.site.ok("relay", "remove")["removed"] and gmail.site.ok("relay", "status") == []


def test_secrets_are_encrypted_under_a_private_key_file(gmail):
    home = gmail.link().site.home
    assert not [file for file in home.glob("gateway.db*") if gmail.provider.password.encode() in file.read_bytes()]
    assert (home / "relay.key").stat().st_mode & 0o777 == 0o600
    (home / "relay.key").unlink()
    assert "relay add" in gmail.start().until("inbound", "stopped")["last_error"]["cure"]
    gmail.site.ok("relay", "add", gmail.provider.address, "--password-stdin", stdin=gmail.provider.password)
    gmail.caught_up()


def test_gmail_through_a_browser(gmail, tmp_path):
    provider, file = gmail.provider, tmp_path / "client.json"
    urls = {"auth_uri": provider.url("https") + "/auth", "token_uri": provider.url("https") + "/token"}
    file.write_text(json.dumps({"installed": {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, **urls}}))
    with waiting_for_browser(gmail.site, [*add(provider), "--client-file", str(file)]) as (url, process):
        back = httpx.URL(url).params["redirect_uri"]
        assert httpx.get(back, params={"code": "x", "state": "guessed"}, trust_env=False).status_code == 404
        assert browse(provider, url).status_code == 200
        output = url + process.stdout.read() + process.stderr.read()
    secrets = (CLIENT_SECRET, *provider.oauth.access_tokens, *provider.oauth.refresh_tokens)
    assert process.returncode == 0 and not [secret for secret in secrets if secret in output]
    gmail.start().caught_up().sent()


@pytest.mark.parametrize("declines", [False, True])
def test_outlook_through_a_browser(outlook, declines):
    outlook.provider.oauth.declines = declines
    with waiting_for_browser(outlook.site, [*microsoft(outlook.provider), "--browser"]) as (url, process):
        browse(outlook.provider, url)
        assert ("access_denied" in process.stderr.read()) == declines
    assert process.returncode == declines and len(outlook.site.ok("relay", "status")) == 1 - declines


def test_outlook_with_a_device_code(outlook):
    done = outlook.site.run(*microsoft(outlook.provider))
    assert re.search("microsoft.com/devicelogin.*ABCD1234", done.stderr)
    assert json.loads(done.stdout)["provider"] == "outlook.com"
    outlook.start().caught_up().sent()


async def test_the_device_flows_answers(outlook, monkeypatch):
    monkeypatch.setattr(oauth, "_SLOW_DOWN", 0.01)
    outlook.provider.oauth.device_errors = ["slow_down", "authorization_pending"]
    assert (await granted(outlook.provider)).refresh_token
    for error in ("authorization_declined", "expired_token", "bad_verification_code"):
        outlook.provider.oauth.device_errors = [error]
        with pytest.raises(Failure, match=error):
            await granted(outlook.provider)


def test_each_refusal_names_its_cure_and_links_nothing(gmail):
    site, provider = gmail.site, gmail.provider
    with_password = [*add(provider), "--password-stdin"]
    assert "apppasswords" in refusal(site, *with_password, stdin=provider.own_password)
    assert "--password-stdin" in refusal(site, *add(provider))
    assert "--ca-file" in refusal(site, *add(provider)[:-2], "--password-stdin", stdin=provider.password)
    assert "holds no certificate" in refusal(site, *with_password, "--ca-file", __file__)
    assert "Desktop app" in refusal(site, *add(provider), "--client-file", __file__)
    assert "no +tag" in refusal(site, "relay", "add", "me+bob@gmail.com")
    assert "hunter2" not in refusal(site, *with_password, "--imap", "imaps://me:hunter2@127.0.0.1")
    provider.fail("smtp", "AUTH", "535 5.7.8 Username and Password not accepted")
    assert "Signing in to SMTP failed" in refusal(site, *with_password, stdin=provider.password)
    assert site.ok("relay", "status") == []


def test_an_account_that_may_not_send_can_be_linked_to_receive(outlook):
    outlook.provider.fail("smtp", "AUTH", "535 5.7.139 SmtpClientAuthentication is disabled for the Mailbox", times=9)
    assert "--receive-only" in refusal(outlook.site, *microsoft(outlook.provider))
    outlook.site.ok(*microsoft(outlook.provider), "--receive-only")
    outlook.start().caught_up()


def test_outlook_takes_no_password(outlook):
    assert "--client-id" in refusal(outlook.site, *add(outlook.provider))
    assert "--client-id" in refusal(outlook.site, *add(outlook.provider), "--password-stdin", stdin="x")


@pytest.mark.parametrize("protocol", ["imap", "smtp"])
async def test_no_password_goes_in_the_clear_beyond_loopback(gmail, monkeypatch, protocol):
    module, connection = (imap, imap.Imap) if protocol == "imap" else (smtp, smtp.Smtp)
    monkeypatch.setattr(module, "is_loopback", lambda host: False)
    gmail.provider.offers_starttls = False
    account = replace(account_at(gmail.provider), **{protocol: Endpoint.parse(gmail.provider.url(protocol), protocol)})
    with pytest.raises(Failure, match="does not offer STARTTLS"):
        await connection.open(account, Secret(password="x"), Timing())
    assert not gmail.provider.count(protocol, "LOGIN|AUTH")


async def test_servers_are_found_in_dns_and_a_foreign_one_needs_a_yes(monkeypatch):
    async def find(address, family=None, agrees=False):
        provider, *servers = await linking.find_servers(
            address, family, dict.fromkeys(["imap", "smtp"]), lambda _: agrees
        )
        return [provider.name, *map(str, servers)]

    with NameServer() as dns:
        monkeypatch.setattr(discovery, "resolver", dns.resolver)
        dns.records["firm.org", "MX"] = ["0 firm-org.mail.protection.outlook.com."]
        dns.records["_imaps._tcp.own.org", "SRV"] = ["0 0 993 imap.own.org."]
        dns.records["_submissions._tcp.own.org", "SRV"] = ["0 0 465 smtp.notown.org."]
        microsoft = ["microsoft-365", "imaps://outlook.office365.com:993", "smtp://smtp.office365.com:587"]
        assert await find("a@firm.org") == await find("a@filtered.org", "outlook") == microsoft
        assert await find("a@own.org", agrees=True) == [
            "generic",
            "imaps://imap.own.org:993",
            "smtps://smtp.notown.org:465",
        ]
        with pytest.raises(Invalid, match=r"--smtp smtps://smtp\.notown\.org:465"):
            await find("a@own.org")
        with pytest.raises(Invalid, match="--imap"):
            await find("a@filtered.org")


def test_relay_check(rig):
    result = rig.link().site.ok("relay", "check")
    assert (result["arrived_in"], result["sent_copy"]) == ("inbox", True) and result["spam_folder"]
    assert result["message_id_kept"] == (rig.provider.family == "gmail")
    rig.provider.take = lambda *lost: "250 2.0.0 OK"
    done = rig.site.run("relay", "check", "--timeout", "0.1")
    assert done.returncode == 1 and "did not come back" in done.stderr and not json.loads(done.stdout)["ok"]


def test_a_trusting_server_and_a_relay_exclude_each_other(gmail):
    site = gmail.site.start("--trust-loopback")
    assert "--trust-loopback" in refusal(site, *add(gmail.provider), "--password-stdin", stdin=gmail.provider.password)
    site.stop()
    assert "relay" in refusal(gmail.link().site, "serve", "--trust-loopback", *FREE_PORTS)


@pytest.mark.parametrize("password", ['a "b" \\c {3}', "pässwörd"])
def test_any_password(gmail, password):
    gmail.provider.password = password
    gmail.link().start().caught_up().sent()
