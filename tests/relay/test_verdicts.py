import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay import verdicts
from relay.verdicts import Verdict

GOOGLE = (
    "mx.google.com; dkim=pass header.i=@example.org header.s=s1 header.b=AbCd; spf=pass (google.com: domain of "
    "a@example.org designates 192.0.2.1 as permitted sender) smtp.mailfrom=a@example.org; "
    "dmarc=pass (p=NONE sp=NONE dis=NONE) header.from=example.org"
)
MICROSOFT = (
    "spf=pass (sender IP is 192.0.2.1) smtp.mailfrom=example.org; outlook.com; dkim=pass (signature was verified) "
    "header.d=example.org;outlook.com; dmarc=pass action=none header.from=example.org;compauth=pass reason=100"
)


@pytest.mark.parametrize(
    ("value", "family", "authserv_id", "own"),
    [
        (GOOGLE, "gmail", "", True),
        (GOOGLE, "outlook", "", False),
        (GOOGLE, "generic", "", False),
        (GOOGLE, "generic", "MX.google.com", True),
        (GOOGLE.replace("mx.google.com", "mx.google.com.example.net"), "gmail", "", False),
        (MICROSOFT, "outlook", "", True),
        ("mx.microsoft.com 1; " + MICROSOFT, "outlook", "", True),
        (MICROSOFT, "gmail", "", False),
        (MICROSOFT, "generic", "", False),
    ],
)
def test_only_the_providers_own_form_counts(value, family, authserv_id, own):
    results = verdicts.read(value, "example.org")
    assert (results.verdict, results.is_from(family, authserv_id)) == (Verdict.PASS, own)


@pytest.mark.parametrize(
    "results",
    [
        "dkim=pass header.d=example.org",
        "DKIM = Pass header.d = Example.ORG",
        'dkim=pass header.d="example.org"',
        "dkim=fail header.d=example.org; dkim=pass header.i=@mail.example.org",
        'spf=pass smtp.mailfrom="bounce+a=b@news.example.org"',
        "dmarc=bestguesspass action=none header.from=example.org",
    ],
)
def test_an_aligned_pass(results):
    assert verdicts.read("mx; " + results, "example.org").verdict is Verdict.PASS


@pytest.mark.parametrize(
    "results",
    [
        "dkim=pass header.d=example.net",
        "dkim=pass header.d=notexample.org",
        "dkim=pass header.d=example.org.example.net",
        "dmarc=pass header.from=example.net",
        "spf=pass smtp.helo=example.org",
        "spf=softfail smtp.mailfrom=a@example.org",
        "arc=pass (i=1 dmarc=pass header.from=example.org); spf=fail",
        "spf=fail (nested (; dkim=pass header.d=example.org) ; dkim=pass header.d=example.org )",
        'spf=pass smtp.mailfrom="a; dkim=pass header.d=example.org "@example.net',
        'spf=pass smtp.mailfrom="a@example.org"@example.net',
        "spf=fail (domain of a) ; dkim=pass header.d=example.org; x@example.net)",
        "dkim=pass header.d=example.net header.d=example.org",
        "dkim=pass header.d=mail.example.org; dmarc=fail header.from=example.org",
        "dmarc=pass header.from=example.org; dmarc=none header.from=example.org",
    ],
)
def test_what_vouches_for_nothing(results):
    assert verdicts.read("mx; " + results, "example.org").verdict is Verdict.FAIL


@pytest.mark.parametrize(("signer", "author"), [("a.co.uk", "b.co.uk"), ("a.github.io", "github.io")])
def test_a_public_suffix_is_no_organisation(signer, author):
    assert verdicts.read(f"mx; dkim=pass header.d={signer}", author).verdict is Verdict.FAIL


def test_mail_inside_a_tenant_was_not_checked():
    value = "dkim=none (message not signed) header.d=none;dmarc=none action=none header.from=example.org;"
    assert verdicts.read(value, "example.org").verdict is Verdict.NONE


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*'()";\\ =@', "dkim=pass", "header.d=example.org", "\r\n"])).map("".join))
def test_the_senders_text_never_makes_a_pass_when_it_is_escaped(text):
    escaped = "".join("\\" + char if char in '()"\\' else char for char in text)
    value = f'mx; spf=pass (domain of {escaped}) smtp.mailfrom="{escaped}"@example.net'
    assert verdicts.read(value, "example.org").verdict is Verdict.FAIL
    assert verdicts.read(text, "example.com").verdict is not Verdict.PASS
