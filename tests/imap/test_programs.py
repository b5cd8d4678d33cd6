"""Real mail programs do their jobs, over TLS and checking the certificate."""

import imaplib
import mailbox
import subprocess
import urllib.request
from xml.etree import ElementTree

import pytest

from tests.imap.client import note
from tests.support import programs
from tests.support.served import TIMEOUT


@pytest.fixture
def run(tmp_path):
    def run(program, *arguments, stdin=""):
        command = [programs.require(program), *map(str, arguments)]
        # A bare environment, so that no proxy or setting of the developer's comes between.
        done = subprocess.run(
            command,
            input=stdin,
            env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"},
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def ca(shared):
    return shared.home / "certs" / "ca.pem"


def private(path, text):
    path.write_text(text)
    path.chmod(0o600)
    return path


def test_mbsync_syncs_both_ways_and_a_second_run_changes_nothing(shared, name, three, run, ca, tmp_path):
    root = tmp_path / "mail"
    root.mkdir()
    settings = private(
        tmp_path / "mbsyncrc",
        f"IMAPStore far\nHost localhost\nPort {shared.ports.imaps}\nUser {name}\nPass {shared.password(name)}\n"
        f"SSLType IMAPS\nCertificateFile {ca}\nSystemCertificates no\n\n"
        f"MaildirStore near\nPath {root}/\nInbox {root}/INBOX\nSubFolders Verbatim\n\n"
        "Channel all\nFar :far:\nNear :near:\nPatterns *\nCreate Both\nRemove Both\nExpunge Both\nSyncState *\n",
    )

    def local(folder="INBOX"):
        return {message["Subject"]: message.get_flags() for message in mailbox.Maildir(root / folder, create=False)}

    def state():
        files = {path: path.read_bytes() for path in root.glob("**/[cn][ue][rw]/*")}
        return files, client.ok('LIST "" * RETURN (STATUS (HIGHESTMODSEQ UIDNEXT))')

    client = three("CREATE Work/Old", "CREATE Doomed", "SELECT INBOX", "COPY 1 Work/Old")
    run("mbsync", "-c", settings, "all")
    assert (local(), local("Work/Old")) == ({"one": "", "two": "", "three": ""}, {"one": ""})

    for path in list(root.glob("INBOX/new/*")):
        if "Subject: one" in path.read_text():
            path.rename(root / "INBOX/cur" / f"{path.name.partition(':')[0]}:2,FS")
        elif "Subject: two" in path.read_text():
            path.unlink()
    mailbox.Maildir(root / "INBOX").add(note("written here").replace("\r\n", "\n"))
    mailbox.Maildir(root / "Ideas").add(note("idea").replace("\r\n", "\n"))
    client.ok(r"STORE 3 +FLAGS (\Answered)")
    client.ok("DELETE Doomed")
    for command in ("SELECT Work/Old", r"STORE 1 +FLAGS (\Deleted)", "CLOSE"):
        client.ok(command)
    shared.send(name, f"{name}@localhost", "sent there")
    run("mbsync", "-c", settings, "all")

    assert local() == {"one": "FS", "three": "R", "written here": "", "sent there": ""}
    assert (local("Work/Old"), (root / "Doomed/cur").exists()) == ({}, False)
    client.ok("EXAMINE INBOX")
    assert {found["ENVELOPE"][1]: set(found["FLAGS"]) - {"\\Recent"} for found in client.fetch("1:* ALL")} == {
        b"one": {"\\Flagged", "\\Seen"},
        b"three": {"\\Answered"},
        b"sent there": set(),
        b"written here": set(),
    }
    assert "* 1 EXISTS" in client.ok("EXAMINE Ideas")
    client.ok("UNSELECT")
    before = state()
    run("mbsync", "-c", settings, "all")
    assert state() == before


def test_fetchmail_takes_the_mail_away(shared, name, three, run, ca, tmp_path):
    settings = private(
        tmp_path / "fetchmailrc",
        f'poll localhost protocol imap port {shared.ports.imap} auth password user "{name}"'
        f' password "{shared.password(name)}"'
        f' sslproto tls1.2+ sslcertck sslcertfile "{ca}" no rewrite mda "cat >> {tmp_path}/fetched"\n',
    )
    run("fetchmail", "-f", settings, "--pidfile", tmp_path / "pid", "--invisible")
    assert (tmp_path / "fetched").read_text().count("\nHi.\n") == 3
    assert "* 0 EXISTS" in three().ok("SELECT INBOX")


def test_curl_sends_appends_searches_and_reads(shared, name, run, ca, tmp_path):
    def curl(*arguments):
        return run("curl", "-sS", "--ssl-reqd", "--cacert", ca, "-u", f"{name}:{shared.password(name)}", *arguments)

    address, imap = f"{name}@localhost", f"imaps://localhost:{shared.ports.imaps}"
    letter = private(tmp_path / "letter", f"From: {address}\r\nSubject: By curl\r\n\r\nHi.\r\n")
    curl(f"smtps://localhost:{shared.ports.smtps}", "--mail-from", address, "--mail-rcpt", address, "-T", letter)
    curl(f"{imap}/INBOX", "-T", letter)
    assert '"/" "Sent"' in curl(f"imap://localhost:{shared.ports.imap}/")
    assert curl(f"{imap}/INBOX?SUBJECT%20curl") == "* SEARCH 1 2\n"
    assert curl(f"{imap}/INBOX;UID=2") == letter.read_text()
    assert curl(f"{imap}/INBOX;UID=1/;SECTION=TEXT") == "Hi.\n"


def test_msmtp_and_swaks_send(shared, name, client, run, ca, tmp_path):
    address, password = f"{name}@localhost", shared.password(name)
    settings = private(
        tmp_path / "msmtprc",
        f"account default\nhost localhost\nport {shared.ports.smtp}\ntls on\ntls_trust_file {ca}\nauth on\n"
        f"user {name}\npassword {password}\nfrom {address}\n",
    )
    run("msmtp", "-C", settings, address, stdin="Subject: By msmtp\n\nHi.\n")
    run(
        *(
            "swaks",
            "--server",
            f"127.0.0.1:{shared.ports.smtps}",
            "--tls-on-connect",
            "--tls-verify",
            "--tls-ca-path",
            ca,
        ),
        *("--ehlo", "client.test", "--auth", "LOGIN", "--auth-user", name, "--auth-password", password),
        *("--from", address, "--to", address, "--h-Subject", "By swaks"),
    )
    assert [found["ENVELOPE"][1] for found in client.fetch("UID FETCH 1:* ENVELOPE")] == [b"By msmtp", b"By swaks"]


@pytest.mark.parametrize("path", ["/mail/config-v1.1.xml", "/.well-known/autoconfig/mail/config-v1.1.xml"])
def test_the_autoconfig_file_leads_to_the_mailbox(shared, name, path):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"{shared.url}{path}?emailaddress=a@b"
    ) as file:
        provider = ElementTree.parse(file).find("emailProvider")
    incoming, outgoing = provider.find("incomingServer"), provider.find("outgoingServer")
    assert (outgoing.findtext("socketType"), outgoing.findtext("port")) == ("SSL", str(shared.ports.smtps))
    with imaplib.IMAP4_SSL(incoming.findtext("hostname"), incoming.findtext("port"), ssl_context=shared.tls()) as imap:
        imap.login(incoming.findtext("username").replace("%EMAILLOCALPART%", name), shared.password(name))
        assert imap.select() == ("OK", [b"0"])
