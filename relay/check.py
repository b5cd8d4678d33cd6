"""A live round trip: one message from the account to a plus address of its own, which must come back with its tag."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.utils import formatdate

from relay.failures import Action, Failure
from relay.keys import Keys
from relay.office import IDENTITY_FIELDS, Role
from relay.session import MAX_UIDS, Session
from relay.smtp import Smtp, Unanswered

# No account can have a name that starts so, and so no agent gets the message.
TAG = "_check"
_SENT_LOOKS = 6


@dataclass
class Findings:
    # Each step that passed, with its seconds.
    steps: dict[str, float] = field(default_factory=dict)
    failed_step: str = ""
    failure: Failure | None = None
    facts: dict[str, object] = field(default_factory=dict)
    # The message as it came back.
    header: bytes = b""

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        self.failed_step, start = name, time.monotonic()
        yield
        self.failed_step, self.steps[name] = "", round(time.monotonic() - start, 3)


async def round_trip(keys: Keys, seconds: float) -> Findings:
    findings = Findings()
    try:
        await _round_trip(keys, seconds, findings)
    except Failure as failure:
        findings.failure = failure
    return findings


async def _round_trip(keys: Keys, seconds: float, findings: Findings) -> None:
    account, token, facts = keys.account, secrets.token_hex(8), findings.facts
    to, message_id = account.address.replace("@", f"+{TAG}@"), f"<check-{token}@{account.domain}>"
    data = (
        f"From: {account.address}\r\nTo: {to}\r\nSubject: agent-mail relay check {token}\r\nDate: {formatdate()}\r\n"
        f"Message-ID: {message_id}\r\nAuto-Submitted: auto-generated\r\n\r\nThis was a test. You can delete it.\r\n"
    ).encode()
    findings.failed_step = "imap sign-in"
    async with Session(keys) as session:
        with findings.step("imap sign-in"):
            facts["spam_folder"], facts["sent_folder"] = await session.find("junk"), await session.find("sent")
            marks = await _marks(session)
        with findings.step("smtp sign-in"):
            smtp = await keys.sign_in(Smtp.open)
        with findings.step("send"):
            await _send(smtp, to, data)
        with findings.step("receive"):
            role, findings.header = await _arrival(session, marks, token.encode(), time.monotonic() + seconds)
            facts["arrived_in"] = role
        with findings.step("sent folder"):
            facts["sent_copy"] = await _has_sent_copy(session, token.encode(), keys)
        facts["message_id_kept"] = f"\nmessage-id: {message_id}".encode() in b"\n" + findings.header.lower()


async def _marks(session: Session) -> dict[Role, int]:
    marks: dict[Role, int] = {"junk": 0}
    if await session.open_special("junk") is not None:
        marks["junk"] = await session.imap.last_uid()
    await session.open("INBOX")
    return marks | {"inbox": await session.imap.last_uid()}


async def _send(smtp: Smtp, to: str, data: bytes) -> None:
    try:
        if declined := await smtp.envelope([to], data):
            raise Failure(Action.SETUP, str(declined[to]), "The server must deliver user+tag to user.")
        await smtp.data(data)
    except Unanswered:
        raise Failure(Action.RETRY, "The connection was lost after the message", "Try again.") from None
    finally:
        await smtp.quit()


async def _arrival(session: Session, marks: dict[Role, int], token: bytes, deadline: float) -> tuple[Role, bytes]:
    while True:
        for role, mark in marks.items():
            if await (session.open("INBOX") if role == "inbox" else session.open_special("junk")) is None:
                continue
            uids = (await session.imap.uids_after(mark))[-MAX_UIDS:]
            found, _ = await session.fetch(uids, f"HEADER.FIELDS ({IDENTITY_FIELDS} Delivered-To)")
            for response in found.values():
                # A bounce repeats the subject, but is not addressed to the tag.
                if token in (header := response.literal or b"") and f"+{TAG}@".encode() in header:
                    return role, header
        if (left := deadline - time.monotonic()) <= 0:
            cure = "Look for a bounce in the mailbox. Plus addresses may be turned off, or a filter may move the mail."
            raise Failure(Action.SETUP, "The message did not come back", cure)
        await session.imap.idle(min(left, 2))


async def _has_sent_copy(session: Session, token: bytes, keys: Keys) -> bool:
    sent: dict[int, bytes] = {}
    for look in range(_SENT_LOOKS if keys.account.provider.sent_copy_within else 1):
        await asyncio.sleep(keys.timing.again * look)
        await session.sent_since(time.time(), sent)
        if any(token in header for header in sent.values()):
            return True
    return False
