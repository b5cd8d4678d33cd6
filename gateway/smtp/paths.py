"""The arguments of MAIL and RCPT (RFC 5321 §4.1.2). No I/O."""

import re
from functools import lru_cache

# Brackets may be left out and a space may follow the colon, as many small senders write it. A source route is dropped.
_ARGUMENT = re.compile(
    r"""(FROM|TO):\ *(<)?(?:@[^:<>\ ]*:)?
    ((?:(?:"(?:[^"\\]|\\.)*+"|[^\ "<>()@\\]++)(?:@[^\ "<>()@\\]++)?)?)
    (?(2)>)((?:\ .*)?)""",
    re.IGNORECASE | re.VERBOSE,
)
_MAX_ADDRESS = 320


class BadArgument(Exception):
    """Its text is the reply."""


@lru_cache(256)
def mail(argument: str | None) -> tuple[str, int, bool]:
    """The sender ("" for a bounce), the declared size or 0, and whether SMTPUTF8 was asked for."""
    address, parameters = _split(argument, "FROM", "MAIL FROM:<address>")
    size, utf8 = 0, False
    for parameter in parameters:
        key, _, value = parameter.partition("=")
        if key == "SIZE" and value.isascii() and value.isdecimal() and len(value) <= 20:
            size = int(value)
        elif parameter == "SMTPUTF8":
            utf8 = True
        # Office 365 sends AUTH=<>, which a server that offers AUTH must take (RFC 4954 §5).
        elif key != "AUTH" and parameter not in ("BODY=7BIT", "BODY=8BITMIME"):
            raise BadArgument("555 5.5.4 MAIL takes only SIZE=bytes, BODY=7BIT or 8BITMIME, SMTPUTF8 and AUTH=")
    return address, size, utf8


@lru_cache(256)
def rcpt(argument: str | None) -> str:
    address, parameters = _split(argument, "TO", "RCPT TO:<address>")
    if not address:
        raise BadArgument("501 5.1.3 Syntax: RCPT TO:<address>")
    if parameters:
        raise BadArgument("555 5.5.4 RCPT takes no parameters")
    return address


def _split(argument: str | None, keyword: str, syntax: str) -> tuple[str, list[str]]:
    match = _ARGUMENT.fullmatch(argument or "")
    if not match or match[1].upper() != keyword or not (match[2] or match[3]):
        raise BadArgument(f"501 5.5.4 Syntax: {syntax}")
    if len(match[3]) > _MAX_ADDRESS or not match[3].isprintable():
        raise BadArgument(f"553 5.1.3 An address is at most {_MAX_ADDRESS} printable characters of UTF-8")
    return match[3], match[4].upper().split()
