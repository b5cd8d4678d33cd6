from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.smtp import paths


@pytest.mark.parametrize(
    ("argument", "parsed"),
    [
        ("FROM:<>", ("", 0, False)),
        ("from: a@b", ("a@b", 0, False)),
        ("FROM:<@relay,@other:a@b> size=12 Body=8bitmime", ("a@b", 12, False)),
        ('FROM:<"a >b"@[127.0.0.1]>  SMTPUTF8', ('"a >b"@[127.0.0.1]', 0, True)),
        ("FROM:<research:lead@localhost>", ("research:lead@localhost", 0, False)),
        ("FROM:<postmaster>", ("postmaster", 0, False)),
    ],
)
def test_mail(argument, parsed):
    assert paths.mail(argument) == parsed


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*'<>@"\\: ()\r\0\udcffé', "a", "a@b", " SIZE=", "1", "²"]), max_size=8))
def test_any_argument_gives_a_printable_address_or_a_reply(pieces):
    with suppress(paths.BadArgument):
        assert paths.mail("FROM:" + "".join(pieces))[0].isprintable()
    with suppress(paths.BadArgument):
        assert paths.rcpt("TO:" + "".join(pieces)).encode()
