"""Who is calling: the peer, and the credential in its Authorization header."""

from starlette.types import Scope

from gateway.errors import Refused
from gateway.post.access import Peer
from gateway.post.office import Office
from gateway.store.credentials import Credential
from gateway.web.errors import NoCredential


def header(scope: Scope, name: bytes) -> str | None:
    """The first header of that name, which is given in lower case."""
    for key, value in scope["headers"]:
        if key == name:
            return str(value, errors="replace")
    return None


def peer(office: Office, scope: Scope) -> Peer:
    return office.access.peer(scope["client"][0] if scope.get("client") else "")


def require_private(office: Office, scope: Scope) -> Peer:
    """The peer, if a secret may come from it. The HTTP port has no TLS."""
    found = peer(office, scope)
    if not office.access.takes_password(found, tls=False):
        raise Refused(
            f"A credential from {found.host} would cross the network unencrypted. Come through an SSH tunnel or a "
            "TLS proxy on this machine, or add that network to server.trusted_networks."
        )
    return found


async def bearer(office: Office, scope: Scope, fallback: str = "") -> Credential:
    """The caller must still refuse a credential whose scope it did not issue."""
    scheme, _, key = (header(scope, b"authorization") or "").partition(" ")
    key = key.strip() if scheme.lower() == "bearer" else fallback
    if not key:
        raise NoCredential("Send a credential as 'Authorization: Bearer KEY'. Keys are in the home's credentials/.")
    return await office.access.sign_in(require_private(office, scope), False, None, key)
