"""Gmail. No source confirms the attributes marked (?): tests try each both ways."""

import base64
import email.utils
import re

from tests.doubles.imapd import ImapSession
from tests.doubles.oauthd import CLIENT_SECRET
from tests.doubles.provider import Provider, field_of, replace_field

FOLDERS = {
    "inbox": ("INBOX",),
    "all": ("[Gmail]/All Mail", "\\All"),
    "drafts": ("[Gmail]/Drafts", "\\Drafts"),
    "sent": ("[Gmail]/Sent Mail", "\\Sent"),
    "junk": ("[Gmail]/Spam", "\\Junk"),
    "trash": ("[Gmail]/Trash", "\\Trash"),
}
RUSSIAN = {
    "inbox": ("INBOX",),
    "sent": ("[Gmail]/&BB4EQgQ,BEAEMAQyBDsENQQ9BD0ESwQ1-", "\\Sent"),
    "junk": ("[Gmail]/&BCEEPwQwBDw-", "\\Junk"),
}


class Gmail(Provider):
    family = "gmail"
    submission = "smtps"

    self_sent_is_bare = True  # (?) Mail to one's own tag has neither Delivered-To nor a verdict.
    rewrites_plus_from = True  # (?)
    auto_reply_is_bulk = True  # (?)

    imap_greeting = "* OK Gimap ready for requests from 127.0.0.1 a1mb2"
    smtp_greeting = "220 smtp.gmail.com ESMTP a1sm2 - gsmtp"
    smtp_welcome = "235 2.7.0 Accepted"
    smtp_offers = (
        "SIZE 35882577",
        "8BITMIME",
        "AUTH LOGIN PLAIN XOAUTH2 PLAIN-CLIENTTOKEN OAUTHBEARER XOAUTH",
        "ENHANCEDSTATUSCODES",
        "PIPELINING",
        "CHUNKING",
        "SMTPUTF8",
    )
    token_expired = "Session expired, please login again."
    xoauth2_challenge = base64.b64encode(
        b'{"status":"400","schemes":"Bearer","scope":"https://mail.google.com/"}'
    ).decode()
    charsets = ("US-ASCII", "UTF-8")
    list_flags = quotes_names = True
    uid_last = False
    empty_fetches = 0
    scope = "https://mail.google.com/"
    client_secret = CLIENT_SECRET
    device_flow = rotates_refresh_tokens = False
    own_password = "the account's own password"
    daily_limit = 500

    def __init__(self, directory, address="first.last@gmail.com", folders=FOLDERS):
        super().__init__(directory, address, folders)
        self._sent_at = []

    def owns(self, address):
        def plain(one):
            local, _, domain = one.lower().replace("@googlemail.com", "@gmail.com").partition("@")
            return local.partition("+")[0].replace(".", "" if domain == "gmail.com" else "."), domain

        return plain(address) == plain(self.address)

    def imap_capabilities(self, signed_in):
        return "IMAP4rev1 UNSELECT IDLE NAMESPACE QUOTA ID XLIST CHILDREN X-GM-EXT-1 " + (
            "UIDPLUS COMPRESS=DEFLATE ENABLE MOVE CONDSTORE ESEARCH UTF8=ACCEPT LIST-EXTENDED LIST-STATUS LITERAL- "
            "SPECIAL-USE APPENDLIMIT=35651584"
            if signed_in
            else "XYZZY SASL-IR AUTH=XOAUTH2 AUTH=PLAIN AUTH=PLAIN-CLIENTTOKEN AUTH=OAUTHBEARER"
        )

    def imap_password_refusal(self, user, password):
        if password == self.own_password:
            return "NO [ALERT] Application-specific password required: https://support.google.com/ (Failure)"
        return self._imap_refusal(self.owns(user) and password == self.password)

    def imap_token_refusal(self, token):
        return self._imap_refusal(self.oauth.is_valid(token))

    def _imap_refusal(self, right):
        if not right:
            return "NO [AUTHENTICATIONFAILED] Invalid credentials (Failure)"
        return "NO [ALERT] Too many simultaneous connections. (Failure)" if self.signed_in(ImapSession) >= 15 else None

    def smtp_password_refusal(self, user, password):
        if password == self.own_password:
            return "534-5.7.9 Application-specific password required. For more information, go to\r\n534 5.7.9 - gsmtp"
        return self._smtp_refusal(self.owns(user) and password == self.password)

    def smtp_token_refusal(self, token):
        return self._smtp_refusal(self.oauth.is_valid(token))

    def _smtp_refusal(self, right):
        return None if right else "535-5.7.8 Username and Password not accepted.\r\n535 5.7.8 a1sm2 - gsmtp"

    def matches(self, wanted, text):
        return wanted.lower() in re.split(r"[\s<>,]+", text.lower())

    def size_of(self, raw):
        return len(raw)

    def data_refusal(self):
        if sum(moment > self.now() - 86400 for moment in self._sent_at) >= self.daily_limit:
            return "550-5.4.5 Daily user sending limit exceeded. For more information on Gmail\r\n550 5.4.5 - gsmtp"
        return None

    def take(self, raw, recipients):
        if len(raw) > 35882577:
            return "552 5.3.4 Your message exceeded Google's message size limits. - gsmtp"
        self._sent_at.append(self.now())
        self.submit(raw, recipients)
        return f"250 2.0.0 OK  {int(self.now())} a1sm2 - gsmtp"

    def rewritten(self, raw):
        original = field_of(raw, "From")
        name, address = email.utils.parseaddr(str(original))
        if address != self.address and (self.rewrites_plus_from or not self.owns(address)):
            raw = replace_field(raw, "From", email.utils.formataddr((name, self.address)))
            raw = replace_field(raw, "X-Google-Original-From", original)
        if not re.fullmatch(r"<[^<>@\s]+@[^<>@\s]+>", str(field_of(raw, "Message-ID")).strip()):
            raw = replace_field(raw, "Message-ID", f"<{next(self._serial)}.SMTPIN_ADDED_BROKEN@mx.google.com>")
        return raw

    def trace(self, to, real, claimed):
        return (
            f"Delivered-To: {to}\r\n"
            f"ARC-Authentication-Results: i=1; mx.google.com; dmarc=pass header.from={claimed}\r\n"
            f"Authentication-Results: mx.google.com;\r\n"
            f"       dkim=pass header.i=@{real} header.s=s1 header.b=AbCd;\r\n"
            f"       arc=pass (i=1 spf=pass dkim=pass dmarc=pass fromdomain={claimed});\r\n"
            f"       spf=pass (google.com: domain of a@{real} designates 192.0.2.1 as permitted sender)"
            f" smtp.mailfrom=a@{real};\r\n"
            f"       dmarc={'pass' if real == claimed else 'fail'} (p=NONE sp=NONE dis=NONE) header.from={claimed}\r\n"
        )

    def self_trace(self, to):
        domain = self.address.rpartition("@")[2]
        return "" if self.self_sent_is_bare else self.trace(to, domain, domain)

    def report_fields(self, sent, recipient, action):
        return (
            "From: Mail Delivery Subsystem <mailer-daemon@googlemail.com>\r\n"
            f"Subject: Delivery Status Notification ({'Failure' if action == 'failed' else 'Delay'})\r\n"
        ) + (f"X-Failed-Recipients: {recipient}\r\n" if action == "failed" else "")

    def auto_reply_fields(self, sent):
        bulk = "Precedence: bulk\r\n" if self.auto_reply_is_bulk else ""
        return f"Subject: Away Re: {sent['Subject']}\r\nAuto-Submitted: auto-replied\r\n{bulk}"
