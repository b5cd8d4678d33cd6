"""Tools that send mail."""

import asyncio
import hashlib
import os
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from gateway.coordination import agents, callers, images
from gateway.coordination.callers import Caller
from gateway.coordination.files import Reach
from gateway.errors import GatewayError, Refused, Unavailable
from gateway.home import Home
from gateway.mail import names
from gateway.mail.writing import File
from gateway.mcp import inbox
from gateway.mcp.session import Session
from gateway.mcp.shapes import Shapes
from gateway.mcp.toolbox import SENDS, AgentName, Json, ProjectKey, Texts, Toolbox, acting
from gateway.post import compose, deliver, letters, send
from gateway.post.compose import Outgoing
from gateway.post.send import Submission
from gateway.store import listing, messages, profiles, serving
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.projects import Project

box = Toolbox()

Importance = Literal["low", "normal", "high", "urgent"]
Recipients = Annotated[Texts, Field(description="Agents' names, PROJECT:NAME, owner, or outside email addresses.")]
Attachments = Annotated[Texts | None, Field(description="Files in the project's folder. Images also get a WebP copy.")]

# Up to these, a message is composed and filed in less time than a hop to a thread takes.
_QUICK_CHARACTERS, _QUICK_RECIPIENTS = 20_000, 20


@box.tool(SENDS)
async def send_message(
    here: Session,
    *,
    project_key: ProjectKey = "",
    sender_name: AgentName = "",
    to: Recipients,
    subject: str,
    body_md: str,
    thread_id: Annotated[str | None, Field(description="Any text. Use the task's id, such as bd-123.")] = None,
    importance: Importance = "normal",
    ack_required: bool = False,
    cc: Texts | None = None,
    bcc: Texts | None = None,
    attachment_paths: Attachments = None,
    wake: Annotated[Texts | None, Field(description='Whom it wakes: names, ["all"] or []. By default, To.')] = None,
) -> Json:
    """Send Markdown mail. Announce a task in the thread named for it, with a subject like "[bd-123] Start: login".
    To answer, use reply_message. Mail to an outside address may be held for the owner."""

    def draft(db: Database) -> tuple[Project | None, Account, Outgoing]:
        project, sender = acting(db, here.caller, project_key, sender_name)
        send.check_recipient_count(db.home, len(to) + len(cc or ()) + len(bcc or ()))
        addresses = partial(_addresses, db, here.caller, project)
        meta = _meta(importance, ack_required)
        if wake is not None:
            named = (callers.named(db, here.caller, project, one).name for one in wake)
            meta["wake"] = "all" if wake == ["all"] else list(named)
        out = Outgoing(addresses(to), addresses(cc), addresses(bcc), subject, body_md, meta=meta)
        return project, sender, _in_thread(db, project, sender, out, agents.line("thread_id", thread_id or "", 200))

    return await _send(here, *here.peek(draft), attachment_paths or ())


@box.tool(SENDS)
async def reply_message(
    here: Session,
    *,
    project_key: ProjectKey = "",
    message_id: str,
    sender_name: AgentName = "",
    body_md: str,
    reply_all: bool = False,
    to: Annotated[Texts | None, Field(description="By default, the message's sender.")] = None,
    importance: Annotated[Importance | None, Field(description="By default, the message's.")] = None,
    ack_required: bool = False,
    attachment_paths: Attachments = None,
) -> Json:
    """Answer a message in its thread. Report progress and completion this way."""

    def draft(db: Database) -> tuple[Project | None, Account, Outgoing]:
        project, sender = acting(db, here.caller, project_key, sender_name)
        original = inbox.visible(db, here.caller, project, message_id, sender).message
        meta = _meta(importance or original.meta.get("importance", "normal"), ack_required)
        out = Outgoing(_addresses(db, here.caller, project, to), text=body_md, meta=meta)
        return project, sender, compose.reply(db, sender, original, out, reply_all)

    return await _send(here, *here.peek(draft), attachment_paths or ())


def submit(db: Database, project: Project | None, submission: Submission) -> Json:
    assert submission.sender is not None
    profiles.touch(db, submission.sender.id)
    sent = send.send(db, submission)
    shown = Shapes(db, project).message(sent.message)
    if sent.outside:
        shown["outside"] = {"recipients": sent.outside, "state": "held" if sent.held else "queued"}
    if sent.held:
        shown["outside"]["note"] = f"It waits for the owner's approval, so do not send it again. {sent.held}"
    return shown


async def _send(here: Session, project: Project | None, sender: Account, out: Outgoing, paths: Sequence[str]) -> Json:
    home = here.store.db.home
    recipients = [*out.to, *out.cc, *out.bcc]
    quick = (
        not paths
        and len(out.text) + len(out.subject) <= _QUICK_CHARACTERS
        and len(recipients) <= _QUICK_RECIPIENTS
        and all(names.local_name(address) for address in recipients)
    )

    def composed() -> Submission:
        files = _files(home, Reach(home, here.caller, project), paths) if paths else ()
        return compose.submission(home, sender, out._replace(files=files), deliver.MCP)

    submission = composed() if quick else await asyncio.to_thread(composed)
    try:
        shown = await here.write(partial(submit, project=project, submission=submission), quick)
    except GatewayError as error:
        if not isinstance(error, Unavailable):  # That commit may still have reached the disk.
            letters.discard(home, submission.letter)
        raise
    if shown.get("outside", {}).get("state") == "queued" and not here.caller.remote and not serving.running(home):
        shown["outside"]["note"] = "No server is running. It goes out when `agent-mail serve` next runs."
    return shown


def _meta(importance: str, ack_required: bool) -> dict[str, Any]:
    meta = {"importance": importance if importance != "normal" else None, "ack_required": ack_required}
    return {key: value for key, value in meta.items() if value}


def _addresses(db: Database, caller: Caller, project: Project | None, given: Sequence[str] | None) -> list[str]:
    if given and "*" in given:
        raise Refused("Only the command line and the owner broadcast. Name the recipients: see list_agents.")
    return [
        one if names.local_name(one) is None else callers.named(db, caller, project, one).address for one in given or ()
    ]


def _in_thread(db: Database, project: Project | None, sender: Account, out: Outgoing, thread_id: str) -> Outgoing:
    """Mail clients know no thread ids. They group messages that refer to the same one, even one that never existed."""
    if not thread_id:
        return out
    if (named := messages.find(db, thread_id)) and listing.copies(db, named.id, sender.id):
        references = compose.references_to(named, compose.header_of(db, named))
        return out._replace(thread_id=named.thread_id, references=references)
    digest = hashlib.sha256(f"{project.slug if project else ''}/{thread_id}".encode()).hexdigest()
    return out._replace(thread_id=thread_id, references=[letters.header_id_for(f"thread.{digest[:24]}")])


def _files(home: Home, reach: Reach, paths: Sequence[str]) -> list[File]:
    files, room = [], home.settings.limits.message_bytes
    for path in dict.fromkeys(paths):
        data, name = reach.read(path, room), os.path.basename(path)
        room -= len(data)
        files.append(File(name, data))
        if copy := images.webp_copy(data):
            files.append(File(os.path.splitext(name)[0] + ".webp", copy, "image/webp"))
    return files
