"""`preflight`: one probe, and an exit code for each way in which mail may not work."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from contextlib import closing

from gateway.cli.arguments import Args
from gateway.cli.output import Failure
from gateway.errors import GatewayError, SignInNeeded
from gateway.home import Home
from gateway.mail import names
from gateway.post import acting, credentials
from gateway.post.credentials import TOKEN_VARIABLE
from gateway.store import database

NO_COMMAND, NO_CREDENTIAL, BAD_CREDENTIAL, INCONCLUSIVE = 10, 11, 12, 30

_PROBE_SECONDS = 8


def run(args: Args) -> dict[str, object]:
    if not shutil.which("agent-mail") and not os.path.basename(sys.argv[0]).startswith("agent-mail"):
        raise Failure("agent-mail is not on PATH, where skills look for it. Add its folder to PATH.", NO_COMMAND)
    token, url = os.environ.get(TOKEN_VARIABLE), os.environ.get("AGENT_MAIL_URL", "")
    try:
        home = Home()
    except GatewayError as error:
        raise Failure(str(error), INCONCLUSIVE) from None
    remote = bool(url) and not os.access(home.database, os.R_OK | os.W_OK)
    # With the home at hand no credential is needed. An empty one is a secret that did not arrive.
    if (remote or token is not None) and not (token := (token or "").strip()):
        raise Failure(
            f"{TOKEN_VARIABLE} is empty. Ask the owner for a credential: agent-mail account add NAME", NO_CREDENTIAL
        )
    if token and not token.isprintable():
        raise Failure(f"{TOKEN_VARIABLE} is malformed: a credential is one line. Set it again.", BAD_CREDENTIAL)
    inbox = None if args["local"] else _over_http(url, token or "") if remote else _in_store(home, args["agent"])
    return {
        "ready": True,
        "inbox": inbox,
        "via": url if remote else home.root,
        # A chosen password can be guessed from any part of its digest.
        "credential": token
        and ("am_…" + hashlib.sha256(token.encode()).hexdigest()[:6] if credentials.is_key(token) else "…"),
    }


def _in_store(home: Home, name: str | None) -> str | None:
    try:
        db = database.connect(home)
    except GatewayError as error:
        raise Failure(str(error), INCONCLUSIVE) from None
    with closing(db):
        try:
            credential = credentials.from_environment(db)
        except SignInNeeded as error:
            raise Failure(str(error), BAD_CREDENTIAL) from None
        if name:
            acting.check(db, name)
            return names.address(names.local_name(name) or "")
        return credential.account.address if credential and credential.account else None


def _over_http(url: str, token: str) -> str | None:
    import httpx

    try:
        # No proxy from the environment: the credential goes to the gateway and nowhere else.
        headers = {"Authorization": b"Bearer " + token.encode()}
        answer = httpx.get(url.rstrip("/") + "/v0/auth/me", headers=headers, timeout=_PROBE_SECONDS, trust_env=False)  # type: ignore[arg-type]
        if answer.status_code == 401:
            raise Failure(f"{url} refuses {TOKEN_VARIABLE}. Ask the owner for a new credential.", BAD_CREDENTIAL)
        # A key that is known but may not ask this is still a valid key.
        if answer.status_code == 403 and answer.json().get("code") == "missing_permission":
            return None
        inbox: str | None = answer.raise_for_status().json().get("inbox_id")
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, AttributeError) as error:
        raise Failure(
            f"No clear answer from {url} ({error}). Check AGENT_MAIL_URL, or try later.", INCONCLUSIVE
        ) from None
    return inbox
