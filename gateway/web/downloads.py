"""Hands a browser the bytes of a message or an attachment, so that it saves them and never runs them."""

import re
from urllib.parse import quote

from starlette.responses import Response

# A browser may run these even as a download: in a script or style tag, or by a click on the saved page.
_ACTIVE = re.compile(r"html|xml|script|css|wasm")
_MEDIA_TYPE = re.compile(r"(?!multipart/)[a-z0-9]+/[a-z0-9.+-]{1,100}")


def download(data: bytes, filename: str, content_type: str = "") -> Response:
    inert = _MEDIA_TYPE.fullmatch(content_type) and not _ACTIVE.search(content_type)
    plain = re.sub(r"[^A-Za-z0-9 ._+-]", "_", filename)
    exact = quote(filename, safe="", errors="replace")
    return Response(
        data,
        headers={
            "Content-Type": content_type if inert else "application/octet-stream",
            "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}",  # RFC 6266 §4.3
            "Content-Security-Policy": "default-src 'none'; sandbox",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        },
    )
