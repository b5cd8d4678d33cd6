"""Does one run of a wake and says how it went, on the gateway's machine or on a worker's."""

import asyncio
import json
import logging
import os
import signal
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from typing import NamedTuple

from gateway.dispatch import presets, process
from gateway.dispatch.process import Child
from gateway.post import credentials
from gateway.post.wake_runs import Job, Result
from gateway.store import wake_log

log = logging.getLogger(__name__)

# Between SIGTERM and SIGKILL.
GRACE_SECONDS = 3.0
MAX_OUTPUT = 8000

_TRY_LATER = 75  # EX_TEMPFAIL in sysexits.h


class Place(NamedTuple):
    """Where jobs run."""

    url: str  # of the gateway, as seen from here
    variables: Mapping[str, str]
    has_command: bool  # whether `agent-mail` reaches the mail from here


class Halt(NamedTuple):
    reason: str
    grace_seconds: float = GRACE_SECONDS


def halt(future: asyncio.Future[Halt], why: Halt) -> None:
    if not future.done():
        future.set_result(why)


async def run(job: Job, place: Place, halt: asyncio.Future[Halt]) -> Result:
    """Setting `halt` ends it early. Whatever the command does, this returns a result."""
    # Other settings stay, as the command must follow the same rules as the server.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AGENT_MAIL_NATS_")}
    ours = {"AGENT_MAIL_URL": place.url, "AGENT_MAIL_ACCOUNT": job.account, credentials.TOKEN_VARIABLE: job.token}
    environment = {**inherited, **place.variables, **ours, **({"PWD": job.directory} if job.directory else {})}
    try:
        with ExitStack() as stack:
            if job.preset:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="agent-mail-wake-"))
                command = presets.PRESETS[job.preset].command(job, f"{place.url}/mcp", folder)
                stdin = presets.prompt(job, place.has_command)
            else:
                command, stdin = job.command, json.dumps({"account": job.account, "events": job.events}) + "\n"
            async with process.started(command, stdin.encode(), job.directory, environment, job.output_bytes) as child:
                log.info("Woke %s", job.account)
                cut_short = await _wait(job, child, halt)
        return _result(job, child, cut_short)
    except OSError as error:
        return Result(wake_log.FAILED, f"cannot start {job.command[0]}: {error}")
    except Exception:
        log.exception("The wake of %s could not be run", job.account)
        return Result(wake_log.FAILED, "it could not be run; the log of the server or worker says why")


def log_ending(job: Job, result: Result) -> None:
    level = logging.INFO if result.outcome in (wake_log.OK, wake_log.INTERRUPTED) else logging.WARNING
    log.log(level, "The wake of %s ended as %s", job.account, f"{result.outcome}: {result.reason}".removesuffix(": "))


async def _wait(job: Job, child: Child, halt: asyncio.Future[Halt]) -> Result | None:
    """Until the group is dead. Returns why we ended it, if we did."""
    endings: list[asyncio.Future[None] | asyncio.Future[Halt]] = [child.exited, child.flooded, halt]
    await asyncio.wait(endings, timeout=job.timeout, return_when=asyncio.FIRST_COMPLETED)
    grace, why = GRACE_SECONDS, None
    if child.flooded.done():
        why = Result(wake_log.FAILED, f"it printed more than {job.output_bytes} bytes (wake.output_bytes)")
    elif halt.done() and not child.exited.done():
        grace, why = halt.result().grace_seconds, Result(wake_log.INTERRUPTED, halt.result().reason)
    elif not child.exited.done():
        why = Result(wake_log.TIMEOUT, f"it ran past its time limit of {job.timeout:g} s")
    await child.end(grace)
    return why


def _result(job: Job, child: Child, cut_short: Result | None) -> Result:
    code = child.process.returncode
    stdout, stderr = child.stdout.text(), child.stderr.text()
    answer = presets.PRESETS[job.preset].read(stdout) if job.preset else presets.Answer()
    if cut_short:
        result = cut_short
    elif code == 0 and not answer.error:
        result = Result(wake_log.OK)
    elif code < 0:
        result = Result(wake_log.FAILED, f"ended by signal {-code} ({signal.strsignal(-code)})")
    elif job.preset:
        # Only its error is searched: what the model said may quote mail.
        reason = f"exit code {code}" if code else "it reported an error"
        result = Result(presets.trouble(answer.error or stderr[-2000:]), reason)
    else:
        result = Result(wake_log.RATE_LIMITED if code == _TRY_LATER else wake_log.FAILED, f"exit code {code}")
    said = answer.error or answer.text or stdout
    output = "\n".join(_shortened(text.replace(job.token, "[credential]")) for text in (said, stderr) if text.strip())
    # JSON may carry lone surrogates, which the store does not take.
    output = output.encode(errors="replace").decode()
    return result._replace(exit_code=code, output=output, conversation=presets.conversation_of(answer))


def _shortened(text: str) -> str:
    each = MAX_OUTPUT // 4
    return text.rstrip() if len(text) <= 2 * each else f"{text[:each]}\n[…]\n{text[-each:].rstrip()}"
