"""Walks a person through `relay add`. Words for them go to stderr."""

import json
import os
import ssl
import sys
import threading
import webbrowser
from argparse import Namespace
from pathlib import Path

from gateway.cli import runner
from gateway.errors import Invalid
from gateway.mail import plus
from gateway.post import relays, trusting
from gateway.relaying import linking
from gateway.store.database import Database
from gateway.store.relays import Relay
from relay import oauth
from relay.account import Account, Secret
from relay.providers import GMAIL, OUTLOOK, PROVIDERS

_APP_PASSWORD = (
    "Gmail needs an app password. Turn on 2-Step Verification, then make one at "
    "https://myaccount.google.com/apppasswords\nTo use OAuth instead, give --client-file: see docs/relay-setup.md."
)
_CLIENT_ID = (
    "Outlook takes no password. Register an application at https://entra.microsoft.com (App registrations), allow "
    "public client flows, and give its id with --client-id. The steps are in docs/relay-setup.md."
)


async def link(db: Database, args: Namespace) -> Relay:
    trusting.check_not_serving(db)
    address = linking.checked_address(args.address)
    old = relays.find(db, address)
    account = await _account(address, args, old)
    authserv_id = relays.checked_authserv_id(account.provider.name, args.authserv_id, old)
    with linking.explained("Signing in"):
        secret = await _secret(account, args)
    relay = await linking.link(db, account, secret, authserv_id, args.default, not args.receive_only)
    _say(f"Linked. Each account can now be written to at {plus.address(address, 'NAME')}.")
    return relay


async def _account(address: str, args: Namespace, old: Relay | None) -> Account:
    """Signing in again needs only the address: what is not given stays as it was."""
    if old and args.provider is None:
        urls = {"imap": args.imap or old.imap, "smtp": args.smtp or old.smtp}
        _, imap, smtp = await linking.find_servers(address, None, urls, _confirm)
        provider = PROVIDERS[old.provider]
    else:
        urls = {"imap": args.imap, "smtp": args.smtp}
        provider, imap, smtp = await linking.find_servers(address, args.provider, urls, _confirm)
    user = args.user or (old.user if old else address)
    if not user.isprintable():
        raise Invalid("--user takes one line of text.")
    authorities = _authorities(args.ca_file) if args.ca_file else old.authorities if old else ""
    _say(f"Linking {address} ({provider.name}) through {imap} and {smtp}.")
    return Account(address, user, provider, imap, smtp, authorities)


async def _secret(account: Account, args: Namespace) -> Secret:
    family = account.provider.family
    if (args.client_file and family != GMAIL) or (args.client_id and family != OUTLOOK):
        raise Invalid("--client-file is for Gmail and --client-id for Outlook. If it is one of them, add --provider.")
    if not 0 <= args.redirect_port <= 65535:
        raise Invalid("--redirect-port takes a port from 1 to 65535.")
    if args.client_file:
        return await oauth.by_browser(account, _google_client(args.client_file), _open, args.redirect_port)
    if args.client_id:
        try:
            client = oauth.Client.microsoft(args.client_id.strip(), args.tenant.strip(), args.authority)
        except ValueError as error:
            raise Invalid(str(error)) from None
        if args.browser:
            return await oauth.by_browser(account, client, _open, args.redirect_port)
        return await oauth.by_device_code(account, client, lambda url, code: _say(f"Open {url} and enter {code}"))
    if not args.password_stdin:
        if family == OUTLOOK:
            raise Invalid(_CLIENT_ID)
        if family == GMAIL:
            _say(_APP_PASSWORD)
        if not sys.stdin.isatty():
            raise Invalid("There is no terminal to ask for the password on. Give it with --password-stdin.")
    password = runner.read_secret(f"Password for {account.user}: ")
    # Google shows an app password in four groups.
    if family == GMAIL and [len(group) for group in password.split()] == [4] * 4:
        password = "".join(password.split())
    if not password or not password.isprintable():
        raise Invalid("A password is one line of text. Give just that.")
    return Secret(password=password)


def _google_client(path: str) -> oauth.Client:
    try:
        client = json.loads(_read(path))["installed"]
        return oauth.Client.google(
            client["client_id"], client["client_secret"], client.get("auth_uri", ""), client.get("token_uri", "")
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        cure = "In the Google Cloud console, make a client of the type Desktop app, and download its JSON."
        raise Invalid(f"{path} is not the file of a Google OAuth client for a desktop app. {cure}") from None


def _authorities(path: str) -> str:
    """Kept in the store, so that the link outlives the file. Only the certificates: the file may hold a key too."""
    text = _read(path).decode("ascii", "ignore")
    blocks = (piece.partition(ssl.PEM_FOOTER)[0] for piece in text.split(ssl.PEM_HEADER)[1:])
    certificates = "".join(f"{ssl.PEM_HEADER}{block}{ssl.PEM_FOOTER}\n" for block in blocks)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificates)
    except (ssl.SSLError, ValueError):
        raise Invalid(f"{path} holds no certificate. Give a PEM file, with lines like {ssl.PEM_HEADER}.") from None
    return certificates


def _read(path: str) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _open(url: str) -> None:
    _say(f"Open this address in a browser on this machine, and allow the access:\n\n{url}\n")
    # Without a display, webbrowser would start a text browser and wait for it.
    if sys.stderr.isatty() and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _confirm(claim: str) -> bool:
    if not sys.stdin.isatty():
        return False
    _say(f"{claim} Send your password there? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
