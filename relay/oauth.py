"""OAuth 2 for IMAP and SMTP: the device flow (RFC 8628), the loopback flow with PKCE (RFC 8252, 7636), and refresh."""

import asyncio
import hashlib
import secrets
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx

from relay import failures
from relay.account import Account, Secret, is_loopback
from relay.failures import Action, Failure, one_line
from relay.providers import GMAIL

_GOOGLE_SCOPE = "https://mail.google.com/"
_MICROSOFT_SCOPE = (
    "https://outlook.office.com/IMAP.AccessAsUser.All https://outlook.office.com/SMTP.Send offline_access"
)
_SIGN_IN_TIME = 900
_SLOW_DOWN = 5  # RFC 8628 §3.5
_AGAIN = "Run `agent-mail relay add` again."
_CLIENT = "Check the client id, its secret and the tenant, then run `agent-mail relay add` again."
_REFUSALS = {
    "invalid_grant": (Action.AUTH, "The grant has ended or was revoked: sign in again with `agent-mail relay add`."),
    "interaction_required": (Action.AUTH, "Sign in again with `agent-mail relay add`."),
    "temporarily_unavailable": (Action.RETRY, "It should pass by itself."),
    "server_error": (Action.RETRY, "It should pass by itself."),
    "access_denied": (Action.SETUP, f"{_AGAIN} Allow the access when asked."),
    "authorization_declined": (
        Action.SETUP,
        f"{_AGAIN} Allow the access; if your tenant forbids codes, add --browser.",
    ),
    "expired_token": (Action.SETUP, f"{_AGAIN} Enter the code in time; if your tenant forbids codes, add --browser."),
    "bad_verification_code": (Action.SETUP, _AGAIN),
}


@dataclass(frozen=True)
class Client:
    """An application registered with the provider. Raises ValueError for an endpoint that is not safe."""

    id: str
    secret: str = field(repr=False)
    scope: str
    authorize_url: str
    token_url: str
    device_url: str = ""

    def __post_init__(self) -> None:
        for url in map(urlsplit, (self.authorize_url, self.token_url)):
            if not url.hostname or not (url.scheme == "https" or (url.scheme == "http" and is_loopback(url.hostname))):
                raise ValueError(f"{url.geturl()!r} cannot be an OAuth endpoint: it must be an https:// URL.")

    @classmethod
    def google(cls, id: str, secret: str, authorize_url: str = "", token_url: str = "") -> "Client":
        authorize_url = authorize_url or "https://accounts.google.com/o/oauth2/v2/auth"
        return cls(id, secret, _GOOGLE_SCOPE, authorize_url, token_url or "https://oauth2.googleapis.com/token")

    @classmethod
    def microsoft(cls, id: str, tenant: str = "", authority: str = "") -> "Client":
        base = f"{(authority or 'https://login.microsoftonline.com').rstrip('/')}/{tenant or 'common'}/oauth2/v2.0"
        return cls(id, "", _MICROSOFT_SCOPE, f"{base}/authorize", f"{base}/token", f"{base}/devicecode")

    def blank(self) -> Secret:
        return Secret(token_url=self.token_url, client_id=self.id, client_secret=self.secret)


async def refresh(account: Account, secret: Secret) -> Secret:
    return _granted(secret, await _token(account, secret, "refresh_token", refresh_token=secret.refresh_token))


async def by_device_code(account: Account, client: Client, show: Callable[[str, str], None]) -> Secret:
    """`show` gets the address to visit and the code to enter there."""
    start = await _post(account, client.device_url, {"client_id": client.id, "scope": client.scope})
    if not {"device_code", "user_code", "verification_uri"} <= start.keys():
        raise _refusal(start)
    show(one_line(str(start["verification_uri"])), one_line(str(start["user_code"])))
    interval = float(start.get("interval", 5))
    deadline = time.monotonic() + float(start.get("expires_in", _SIGN_IN_TIME))
    grant = "urn:ietf:params:oauth:grant-type:device_code"
    while time.monotonic() < deadline:
        await asyncio.sleep(interval)
        try:
            reply = await _token(account, client.blank(), grant, device_code=start["device_code"])
        except Failure:  # The network faltered, and the person may be half way through signing in.
            reply = {"error": "slow_down"}
        if reply.get("error") == "slow_down":
            interval += _SLOW_DOWN
        elif reply.get("error") != "authorization_pending":
            return _granted(client.blank(), reply)
    raise _refusal({"error": "expired_token"})


async def by_browser(account: Account, client: Client, show: Callable[[str], None], port: int = 0) -> Secret:
    """`show` gets the address to open, in a browser that can reach this machine's loopback."""
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(64)
    answer: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    async def redirected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError, IndexError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            query = dict(parse_qsl(urlsplit((await reader.readuntil(b"\r\n\r\n")).split()[1].decode()).query))
            # Any page in the browser can call this port. Only the provider knows the state.
            ours = secrets.compare_digest(query.get("state", "").encode(), state.encode()) and not answer.done()
            status, text = ("200 OK", "You can go back to the terminal.") if ours else ("404 Not Found", "Not found.")
            writer.write(f"HTTP/1.0 {status}\r\nContent-Type: text/plain\r\n\r\n{text}\n".encode())
            if ours:
                answer.set_result(query)
        writer.close()

    try:
        server = await asyncio.start_server(redirected, "127.0.0.1", port)
    except OSError as error:
        raise Failure(Action.SETUP, f"Port {port} cannot be used: {error.strerror}", "Give another.") from error
    google = account.provider.family == GMAIL
    # Microsoft ignores the port of a registered http://localhost. Google asks for the address.
    redirect = f"http://{'127.0.0.1' if google else 'localhost'}:{server.sockets[0].getsockname()[1]}"
    request = {
        "response_type": "code",
        "client_id": client.id,
        "redirect_uri": redirect,
        "scope": client.scope,
        "state": state,
        "login_hint": account.user,
        "code_challenge": urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode(),
        "code_challenge_method": "S256",
        **({"access_type": "offline", "prompt": "consent"} if google else {}),
    }
    try:
        show(f"{client.authorize_url}?{urlencode(request)}")
        query = await asyncio.wait_for(answer, _SIGN_IN_TIME)
    except TimeoutError:
        raise Failure(Action.SETUP, "Nobody signed in", _AGAIN) from None
    finally:
        server.close()
    if "code" not in query:
        raise _refusal(query)
    proof = {"code": query["code"], "redirect_uri": redirect, "code_verifier": verifier}
    return _granted(client.blank(), await _token(account, client.blank(), "authorization_code", **proof))


async def _token(account: Account, secret: Secret, grant: str, **proof: str) -> dict[str, Any]:
    form = {"grant_type": grant, "client_id": secret.client_id, **proof}
    if secret.client_secret:
        form["client_secret"] = secret.client_secret
    return await _post(account, secret.token_url, form)


async def _post(account: Account, url: str, form: dict[str, str]) -> dict[str, Any]:
    """The provider's answer, be it a grant or a refusal. Anything else is a Failure that is worth another try."""
    host = urlsplit(url).hostname or ""
    try:
        async with httpx.AsyncClient(verify=account.tls, timeout=30, trust_env=not is_loopback(host)) as http:
            response = await http.post(url, data=form)
    except httpx.HTTPError as error:
        raise failures.of_network(host, error) from error
    with suppress(ValueError):
        if response.status_code in (200, 400, 401) and isinstance(reply := response.json(), dict):
            return reply
    raise Failure(Action.RETRY, f"{host} answered with HTTP {response.status_code}", "It should pass by itself.")


def _granted(secret: Secret, reply: dict[str, Any]) -> Secret:
    if not reply.get("access_token"):
        raise _refusal(reply)
    # Google gives a refresh token only the first time. Microsoft replaces it every time.
    if not (refresh_token := reply.get("refresh_token") or secret.refresh_token):
        raise Failure(Action.SETUP, "The provider gave no refresh token", f"{_AGAIN} Allow offline access.")
    expires = time.time() + float(reply.get("expires_in", 3600))
    return replace(secret, access_token=reply["access_token"], refresh_token=refresh_token, expires=expires)


def _refusal(reply: dict[str, Any]) -> Failure:
    error = str(reply.get("error", "no token"))
    action, cure = _REFUSALS.get(error, (Action.SETUP, _CLIENT))
    return Failure(action, one_line(f"Sign-in was refused: {error} {reply.get('error_description', '')}"), cure)
