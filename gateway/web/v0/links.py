"""Signed links to a message's bytes or an attachment. They need no key, and end with the credential that asked."""

import base64
import hmac

from starlette.responses import Response

from gateway import clock
from gateway.errors import NotFound, Refused
from gateway.post import reading
from gateway.post.shapes import Json
from gateway.store import api_keys as stored
from gateway.store import credentials, listing, messages
from gateway.store.database import Database
from gateway.store.listing import Item
from gateway.web.downloads import download
from gateway.web.v0.calls import Call

PREFIX = "/v0/downloads/"

_WHOLE = 0


def to(db: Database, call: Call, item: Item, number: int = _WHOLE) -> Json:
    expires = clock.after(db.home.settings.api.link_seconds)
    claim = f"{call.caller.credential.id}.{item.account_id}.{item.message.id}.{number}.{expires}"
    scheme = "https" if call.headers.get("x-forwarded-proto") == "https" else "http"
    url = f"{scheme}://{call.headers['host']}{PREFIX}{claim}.{_signature(db, claim)}"
    return {"download_url": url, "expires_at": clock.iso(expires)}


def follow(db: Database, token: str) -> Response:
    claim, _, signature = token.rpartition(".")
    if not hmac.compare_digest(signature.encode(), _signature(db, claim).encode()):
        raise Refused("This is no download link of ours. Use download_url exactly as it was given.")
    credential_id, account_id, message_id, number, expires = map(int, claim.split("."))
    if expires <= clock.now() or not credentials.is_live(db, credential_id):
        raise Refused("This link has expired, or its key has been revoked. Ask the API for a new one.")
    if not (copies := listing.copies(db, message_id, account_id)):
        raise NotFound("The message has been deleted.")
    message = copies[0].message
    if number == _WHOLE:
        return download(messages.raw(db, message), f"{message.uuid}.eml", "message/rfc822")
    attachment = reading.attachment(db, message, number)
    return download(attachment.data(), attachment.filename, attachment.content_type)


def _signature(db: Database, claim: str) -> str:
    return base64.urlsafe_b64encode(hmac.digest(stored.link_key(db), claim.encode(), "sha256")[:24]).decode()
