"""The file from which Thunderbird and others set up an account, given only its address. It holds no secret."""

from xml.sax.saxutils import escape

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import request_response
from starlette.types import ASGIApp

from gateway.mail import names
from gateway.post.office import Office

_SERVER = """\
    <{direction}Server type="{protocol}">
      <hostname>{host}</hostname>
      <port>{port}</port>
      <socketType>{security}</socketType>
      <authentication>password-cleartext</authentication>
      <username>%EMAILLOCALPART%</username>
    </{direction}Server>
"""
_FILE = """\
<?xml version="1.0" encoding="UTF-8"?>
<clientConfig version="1.1">
  <emailProvider id="{domain}">
    <domain>{domain}</domain>
    <displayName>Agent mail</displayName>
    <displayShortName>Agent mail</displayShortName>
{servers}  </emailProvider>
</clientConfig>
"""


def create(office: Office) -> ASGIApp:
    ports = office.server.ports
    offers = [  # A client takes the first of each direction.
        ("incoming", "imap", ports.imaps, "SSL"),
        ("incoming", "imap", ports.imap, "STARTTLS"),
        ("outgoing", "smtp", ports.smtps, "SSL"),
        ("outgoing", "smtp", ports.smtp, "STARTTLS"),
    ]

    async def answer(request: Request) -> Response:
        # The name by which the client reached us, which the front has checked to be ours.
        host = escape(request.url.hostname or names.DOMAIN)
        servers = "".join(
            _SERVER.format(direction=direction, protocol=protocol, host=host, port=port, security=security)
            for direction, protocol, port, security in offers
        )
        return Response(_FILE.format(domain=names.DOMAIN, servers=servers), media_type="text/xml")

    return request_response(answer)
