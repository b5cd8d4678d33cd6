"""The owner's other mail programs, signed in to a double."""

import imaplib
import smtplib
import ssl


def tls(provider):
    return ssl.create_default_context(cafile=provider.ca_file)


def xoauth2(provider):
    token = provider.oauth.grant(False)["access_token"]
    return f"user={provider.address}\1auth=Bearer {token}\1\1"


def imap(provider):
    client = imaplib.IMAP4_SSL("127.0.0.1", provider.ports["imaps"], ssl_context=tls(provider))
    client.authenticate("XOAUTH2", lambda challenge: "" if challenge else xoauth2(provider))
    return client


def smtp(provider):
    client = smtplib.SMTP("127.0.0.1", provider.ports["smtp"])
    assert client.ehlo() and not client.has_extn("auth")
    client.starttls(context=tls(provider))
    client.ehlo()
    client.auth("XOAUTH2", lambda: xoauth2(provider))
    return client
