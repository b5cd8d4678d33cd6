"""Outlook.com and Microsoft 365. No source confirms the attributes marked (?): tests try each both ways."""

import email.utils

from tests.doubles.provider import Provider, field_of, replace_field
from tests.doubles.smtpd import SmtpSession

FOLDERS = {
    "inbox": ("Inbox",),
    "junk": ("Junk", "\\Junk"),
    "sent": ("Sent", "\\Sent"),
    "trash": ("Deleted", "\\Trash"),
    "drafts": ("Drafts", "\\Drafts"),
}
MICROSOFT_365 = {"inbox": ("INBOX",), "junk": ("Junk Email", "\\Junk"), "sent": ("Sent Items", "\\Sent")}
FRENCH = {
    "inbox": ("INBOX",),
    "junk": ("Courrier ind&AOk-sirable", "\\Junk"),
    "sent": ("&AMk-l&AOk-ments envoy&AOk-s", "\\Sent"),
}


class Outlook(Provider):
    family = "outlook"
    submission = "smtp"

    replaces_message_id = True  # (?) Microsoft 365 may keep it.
    notes_original_id = True  # (?) Whether every copy has X-Microsoft-Original-Message-ID.
    keeps_bcc_tag = False  # (?)
    drops_unnamed_recipients = False  # (?)
    names_itself_in_results = True  # (?) Which of the two forms of Authentication-Results.
    limits_smtp_connections = True  # (?) Documented for Microsoft 365 only.

    imap_greeting = "* OK Microsoft Exchange IMAP4 service ready."
    smtp_greeting = "220 AM0PR.outlook.office365.com Microsoft ESMTP MAIL Service ready at Fri, 1 Jan 2027 00:00:00"
    smtp_welcome = "235 2.7.0 Authentication successful"
    smtp_offers = (
        "SIZE 157286400",
        "PIPELINING",
        "DSN",
        "ENHANCEDSTATUSCODES",
        "AUTH LOGIN XOAUTH2",
        "8BITMIME",
        "BINARYMIME",
        "CHUNKING",
        "SMTPUTF8",
    )
    token_expired = "Session invalidated - AccessTokenExpired"
    xoauth2_challenge = None
    charsets = ("US-ASCII",)
    list_flags = True
    quotes_names = False
    uid_last = True
    empty_fetches = 0  # So many FETCH commands get an OK and no data.
    scope = "https://outlook.office.com/IMAP.AccessAsUser.All https://outlook.office.com/SMTP.Send offline_access"
    client_secret = None
    device_flow = rotates_refresh_tokens = True
    max_recipients = 500

    def __init__(self, directory, address="first.last@outlook.com", folders=FOLDERS):
        super().__init__(directory, address, folders)

    def owns(self, address):
        local, _, domain = address.lower().partition("@")
        return f"{local.partition('+')[0]}@{domain}" == self.address

    def imap_capabilities(self, signed_in):
        both = "IMAP4 IMAP4rev1 AUTH=XOAUTH2 SASL-IR UIDPLUS MOVE ID UNSELECT CHILDREN IDLE NAMESPACE LITERAL+"
        return f"{both} {'AUTH=PLAIN' if signed_in else 'LOGINDISABLED'}"

    def imap_password_refusal(self, user, password):
        return "NO Basic authentication is disabled."

    def imap_token_refusal(self, token):
        return None if self.oauth.is_valid(token) else "NO AUTHENTICATE failed."

    def smtp_password_refusal(self, user, password):
        return "535 5.7.139 Authentication unsuccessful, basic authentication is disabled."

    def smtp_token_refusal(self, token):
        if not self.oauth.is_valid(token):
            return "535 5.7.3 Authentication unsuccessful"
        if self.limits_smtp_connections and self.signed_in(SmtpSession) >= 3:
            return "432 4.3.2 Concurrent connections limit exceeded"
        return None

    def matches(self, wanted, text):
        return wanted.lower() in text.lower()

    def size_of(self, raw):
        return len(raw) * 3 // 4  # Exchange gives the size of its own form of the message.

    def data_refusal(self):
        return None

    def take(self, raw, recipients):
        if email.utils.parseaddr(str(field_of(raw, "From")))[1] != self.address:
            return "554 5.2.252 SendAsDenied; not allowed to send as that address"
        if self.drops_unnamed_recipients:
            named = " ".join(str(field_of(raw, name)) for name in ("To", "Cc", "Bcc")).lower()
            recipients = [recipient for recipient in recipients if recipient.lower() in named]
        return f"250 2.0.0 OK {self.submit(raw, recipients)['Message-ID']} [Hostname=AM0PR.prod.outlook.com]"

    def rewritten(self, raw):
        if not self.replaces_message_id:
            return raw
        if self.notes_original_id:
            raw = replace_field(raw, "X-Microsoft-Original-Message-ID", field_of(raw, "Message-ID"))
        return replace_field(raw, "Message-ID", f"<AM0PR{next(self._serial)}@AM0PR.prod.outlook.com>")

    def trace(self, to, real, claimed):
        name = "mx.microsoft.com 1; " if self.names_itself_in_results else ""
        stray = "" if self.names_itself_in_results else " outlook.com;"
        dmarc = "pass" if real == claimed else "fail"
        return (
            f"Authentication-Results: {name}spf=pass (sender IP is 192.0.2.1)\r\n smtp.mailfrom={real};{stray}"
            f" dkim=pass (signature was verified)\r\n header.d={real};{stray.strip()}dmarc={dmarc} action=none"
            f" header.from={claimed};compauth={dmarc} reason=100\r\n"
            f"X-MS-Exchange-Authentication-Results: dmarc=pass header.from={claimed}\r\n"
        ) + (f"X-Original-To: {to}\r\n" if self.keeps_bcc_tag else "")

    def self_trace(self, to):
        return (
            "Authentication-Results: dkim=none (message not signed) header.d=none;dmarc=none action=none"
            f" header.from={self.address.rpartition('@')[2]};\r\n"
        )

    def report_fields(self, sent, recipient, action):
        subject = "Undeliverable" if action == "failed" else "Delivery delayed"
        marker = "X-MS-Exchange-Message-Is-Ndr:\r\n"
        return f"From: postmaster@outlook.com\r\nSubject: {subject}: {sent['Subject']}\r\n{marker}"

    def auto_reply_fields(self, sent):
        return f"Subject: Automatic reply: {sent['Subject']}\r\nX-Auto-Response-Suppress: All\r\n"
