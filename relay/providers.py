"""What differs between providers, as data. Sending limits stay a tenth or more below the published ones."""

from typing import NamedTuple

GMAIL, OUTLOOK, GENERIC = "gmail", "outlook", "generic"
FAMILIES = (GMAIL, OUTLOOK, GENERIC)


class Provider(NamedTuple):
    name: str
    family: str
    imap: str = ""
    smtp: str = ""
    # Zero is no limit. The day's limit counts recipients, which is never laxer than counting messages.
    per_minute: int = 0
    per_day: int = 0
    per_message: int = 100
    # Seconds after which a message that is not in the Sent folder was not sent. None: no copy is filed there.
    sent_copy_within: float | None = None


_GOOGLE = Provider("gmail", GMAIL, "imaps://imap.gmail.com", "smtps://smtp.gmail.com", 20, 450, 90, 60)
_MICROSOFT = Provider(
    "microsoft-365", OUTLOOK, "imaps://outlook.office365.com", "smtp://smtp.office365.com", 25, 9000, 90, 300
)

PROVIDERS = {
    provider.name: provider
    for provider in (
        _GOOGLE,
        _GOOGLE._replace(name="google-workspace", per_day=1800),
        _MICROSOFT,
        _MICROSOFT._replace(name="outlook.com", smtp="smtp://smtp-mail.outlook.com", per_day=250),
        Provider("generic", GENERIC),
    )
}

# Their country domains, such as hotmail.fr, are known by their MX records.
_PERSONAL = {
    **dict.fromkeys(("gmail.com", "googlemail.com"), "gmail"),
    **dict.fromkeys(("outlook.com", "hotmail.com", "live.com", "msn.com"), "outlook.com"),
}
_EXCHANGERS = (
    ("smtp.google.com", "google-workspace"),
    ("aspmx.l.google.com", "google-workspace"),
    ("googlemail.com", "google-workspace"),
    ("olc.protection.outlook.com", "outlook.com"),
    ("mail.protection.outlook.com", "microsoft-365"),
    ("mx.microsoft", "microsoft-365"),
)


def by_domain(domain: str) -> Provider | None:
    return PROVIDERS.get(_PERSONAL.get(domain, ""))


def by_exchanger(host: str) -> Provider | None:
    return next((PROVIDERS[name] for suffix, name in _EXCHANGERS if is_within(host, suffix)), None)


def by_server(imap_host: str) -> Provider | None:
    hosted = (for_custom_domain(GMAIL), for_custom_domain(OUTLOOK))
    return next((provider for provider in hosted if provider.imap == f"imaps://{imap_host}"), None)


def for_custom_domain(family: str) -> Provider:
    return PROVIDERS[{GMAIL: "google-workspace", OUTLOOK: "microsoft-365", GENERIC: "generic"}[family]]


def is_within(host: str, domain: str) -> bool:
    """By whole labels: notgooglemail.com is not within googlemail.com."""
    return f".{host}".endswith(f".{domain}")
