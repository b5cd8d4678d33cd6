"""Checks of the ports and their certificate."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from gateway import server
from gateway.certificates import Certificates
from gateway.doctor.findings import FAILED, OK, WARNING, Finding, of_error
from gateway.errors import GatewayError
from gateway.home import Home
from gateway.store import serving

_GREETINGS = {"smtp": b"220", "smtps": b"220", "imap": b"* OK", "imaps": b"* OK", "http": b"HTTP/1.1 200"}
_WAIT_SECONDS = 10
_WARN_BEFORE = timedelta(days=14)


def ports(home: Home) -> Iterator[Finding]:
    if (running := serving.running(home)) is None:
        detail = "None is running. The command works, but no mail is relayed and no agent is woken."
        yield Finding("server", WARNING, detail, "agent-mail serve")
        yield from list(_taken_ports(home)) or [Finding("ports", OK, "All are free.")]
        return
    yield Finding("server", OK, f"Process {running.pid} is running.")
    listening = running.ports._asdict()
    cure = f"Read the server's log, and restart process {running.pid}."
    silent = [
        Finding("ports", FAILED, f"{door} does not answer on port {port}: {fault}.", cure)
        for door, port in listening.items()
        if (fault := _fault(door, running.host, port))
    ]
    yield from silent or [Finding("ports", OK, f"All answer: {', '.join(f'{d} {p}' for d, p in listening.items())}.")]


def certificates(home: Home) -> Iterator[Finding]:
    tls = home.settings.tls
    folder = Path(tls.directory or home.path("certs")).expanduser()
    if tls.cert_file or tls.key_file:
        Certificates(home)  # With the user's own pair it only loads them.
        path, cure = Path(tls.cert_file).expanduser(), "Renew it. A running server loads the new one within an hour."
        yield _life(path, cure, FAILED)
    elif (folder / "ca.pem").exists():
        cure = "Start the server, which makes a new one."
        yield _life(folder / "ca.pem", f"{cure} Then give ca.pem to your mail clients again.", WARNING)
        yield _life(folder / "server.pem", cure, FAILED if serving.running(home) else WARNING)
    else:
        yield Finding("certificates", OK, "The server makes them when it first starts.")


def _taken_ports(home: Home) -> Iterator[Finding]:
    with ExitStack() as stack:  # All are held, so that two doors on one port show too.
        for door in serving.Ports._fields:
            try:
                stack.enter_context(server.listen(home, door))
            except GatewayError as error:
                yield of_error("ports", error)


def _fault(door: str, host: str, port: int) -> str:
    """It sends no secret, and asks only whether the door is alive, so any certificate will do."""
    try:
        with ExitStack() as stack:
            link = stack.enter_context(socket.create_connection((host, port), _WAIT_SECONDS))
            if door in ("smtps", "imaps"):
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
                link = stack.enter_context(context.wrap_socket(link))
            if door == "http":
                link.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost:%d\r\nConnection: close\r\n\r\n" % port)
            greeting = link.recv(200)
    except OSError as error:
        return error.strerror or str(error)
    return "" if greeting.startswith(_GREETINGS[door]) else f"it said {greeting.decode(errors='replace').strip()!r}"


def _life(path: Path, cure: str, when_unusable: str) -> Finding:
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
    except (OSError, ValueError):
        return Finding("certificates", when_unusable, f"{path} is missing or damaged.", cure)
    now, start, end = datetime.now(UTC), certificate.not_valid_before_utc, certificate.not_valid_after_utc
    detail = f"{path.name} is valid from {start:%Y-%m-%d} until {end:%Y-%m-%d}."
    if start <= now < end - _WARN_BEFORE:
        return Finding("certificates", OK, detail)
    return Finding("certificates", WARNING if start <= now < end else when_unusable, detail, cure)
