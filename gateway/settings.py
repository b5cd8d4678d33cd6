"""Every setting with its default. Flags win over AGENT_MAIL_SECTION_KEY variables, which win over config.toml.

A default's type is its setting's type. docs/settings.md says what each means.
"""

from __future__ import annotations

import os

from gateway.errors import Invalid
from gateway.lean import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

_PREFIX = "AGENT_MAIL_"
_MB = 1024 * 1024


class Server:
    host = "127.0.0.1"
    smtp_port = 2525
    smtps_port = 2465
    imap_port = 1143
    imaps_port = 1993
    http_port = 8765
    trusted_networks: tuple[str, ...] = ()
    log_level = "info"


class Tls:
    names: tuple[str, ...] = ()
    directory = ""
    cert_file = ""
    key_file = ""


class Limits:
    message_bytes = 50 * _MB
    header_bytes = _MB
    recipients = 1000
    imap_command_bytes = _MB
    imap_login_bytes = 8 * 1024
    search_depth = 100
    connections = 2000
    store_wait_seconds = 15.0
    history_days = 90


class Relay:
    check_mx = True
    outbound = "contacts"
    per_sender = 20
    per_domain = 60
    per_account = 200
    per_contact = 120
    poll_seconds = 30.0
    send_per_minute = 0
    send_per_day = 0


class Wake:
    quiet_seconds = 30.0
    batch_seconds = 150.0
    per_thread = 10
    per_agent = 60
    chain = 100
    workers = 50
    timeout_seconds = 1800.0
    retry_seconds = 5.0
    retries = 3
    rate_limit_seconds = 3600.0
    output_bytes = 64 * _MB
    lease_seconds = 30.0


class Webhook:
    timeout_seconds = 15.0
    retry_seconds = 5.0


class Api:
    fetch_hosts: tuple[str, ...] = ()
    link_seconds = 3600


class Archive:
    enabled = True
    batch_seconds = 5.0


class Nats:
    url = ""
    prefix = "agent-mail"
    credentials_file = ""
    ca_file = ""


_CHOICES = {
    "server.log_level": ("debug", "info", "warning", "error"),
    "relay.outbound": ("contacts", "replies", "anyone"),
}


class Settings:
    def __init__(self) -> None:
        self.server = Server()
        self.tls = Tls()
        self.limits = Limits()
        self.relay = Relay()
        self.wake = Wake()
        self.webhook = Webhook()
        self.archive = Archive()
        self.api = Api()
        self.nats = Nats()

    def defaults(self) -> dict[str, object]:
        return {
            f"{name}.{key}": value
            for name, section in vars(self).items()
            for key, value in vars(type(section)).items()
            if not key.startswith("_")
        }


def load(config_file: str, flags: Mapping[str, object]) -> Settings:
    settings = Settings()
    defaults = settings.defaults()
    given = [(key.lower(), value, f"{key} in {config_file}") for key, value in _read(config_file)]
    for variable, text in os.environ.items():
        section, _, key = variable.removeprefix(_PREFIX).lower().partition("_")
        # Variables outside every section, such as AGENT_MAIL_HOME, are not settings. An empty one counts as unset.
        if variable.startswith(_PREFIX) and key and text and section in vars(settings):
            given.append((f"{section}.{key}", text, variable))
    given += [(key, value, key) for key, value in flags.items() if value is not None]
    for key, value, source in given:
        if key not in defaults:
            nearest = _nearest(key, defaults)
            spelled = _PREFIX + nearest.replace(".", "_").upper() if source.startswith(_PREFIX) else nearest
            raise Invalid(f"Unknown setting {source}. Did you mean {spelled}?")
        try:
            value = _converted(key, value, defaults[key])
        except ValueError as wanted:
            raise Invalid(f"Wrong value {value!r} for {source}. Use {wanted}.") from None
        section, _, name = key.partition(".")
        setattr(getattr(settings, section), name, value)
    return settings


def _read(path: str) -> list[tuple[str, object]]:
    if not os.path.exists(path):
        return []
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            table = tomllib.loads(file.read())
    except (ValueError, OSError) as error:
        raise Invalid(f"Cannot read {path}: {error}. It must be TOML, saved as UTF-8.") from None
    found: list[tuple[str, object]] = []
    for section, keys in table.items():
        found += [(f"{section}.{key}", keys[key]) for key in keys] if isinstance(keys, dict) else [(section, keys)]
    return found


def _nearest(key: str, known: Iterable[str]) -> str:
    from difflib import SequenceMatcher

    def likeness(other: str) -> float:
        # A right key in a wrong section is as common as a misspelt one.
        same_key = key.rpartition(".")[2] == other.rpartition(".")[2]
        return same_key + SequenceMatcher(None, key, other).ratio()

    return max(known, key=likeness)


def _converted(key: str, value: object, default: object) -> object:
    """The value in the default's type. The ValueError says what is wanted."""
    text = str(value).strip()
    if isinstance(default, bool):
        if text.lower() not in ("true", "false", "1", "0", "yes", "no"):
            raise ValueError("true or false")
        return text.lower() in ("true", "1", "yes")
    if isinstance(default, int):
        if key.endswith("_port") and not (text.isdecimal() and int(text) <= 65535):
            raise ValueError("a port from 1 to 65535, or 0 for a free one")
        if not text.isdecimal():
            raise ValueError("a whole number, 0 or more")
        return int(text)
    if isinstance(default, float):
        if not text.replace(".", "", 1).isdecimal():
            raise ValueError("a number, 0 or more")
        return float(text)
    if isinstance(default, tuple):
        return tuple(map(str, value)) if isinstance(value, list | tuple) else tuple(text.replace(",", " ").split())
    if key in _CHOICES:
        if text.lower() not in _CHOICES[key]:
            raise ValueError("one of " + ", ".join(_CHOICES[key]))
        return text.lower()
    if not isinstance(value, str):
        raise ValueError("a string in quotes")
    return text
