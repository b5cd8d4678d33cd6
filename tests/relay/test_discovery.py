import pytest

from relay import discovery
from tests.doubles.nameserver import NameServer


@pytest.fixture
def dns(monkeypatch):
    with NameServer() as server:
        monkeypatch.setattr(discovery, "resolver", server.resolver)
        yield server


@pytest.mark.parametrize(
    ("exchangers", "name"),
    [
        (["1 SMTP.google.com."], "google-workspace"),
        (["5 alt1.aspmx.l.google.com.", "10 backup.example.net."], "google-workspace"),
        (["0 example-org.mail.protection.outlook.com."], "microsoft-365"),
        (["0 example-org.a-v1.mx.microsoft."], "microsoft-365"),
        (["2 eur.olc.protection.outlook.com."], "outlook.com"),
        (["1 mx.notgooglemail.com."], None),
        (["1 smtp.google.com.example.net."], None),
        (["1 filter.example.net.", "10 smtp.google.com."], None),
    ],
)
async def test_the_provider_by_mx(dns, exchangers, name):
    dns.records["example.org", "MX"] = exchangers
    assert getattr(await discovery.provider_of("example.org"), "name", None) == name


async def test_well_known_domains_need_no_dns(dns):
    assert (await discovery.provider_of("googlemail.com")).name == "gmail"
    assert (await discovery.provider_of("hotmail.com")).smtp == "smtp://smtp-mail.outlook.com"


async def test_servers_by_srv(dns):
    dns.records["_imaps._tcp.example.org", "SRV"] = ["9 0 993 spare.example.org.", "1 0 1993 imap.example.org."]
    dns.records["_submissions._tcp.example.org", "SRV"] = ["0 0 0 ."]
    dns.records["_submission._tcp.example.org", "SRV"] = ["0 0 587 smtp.example.org."]
    assert str(await discovery.server_of("example.org", "imap")) == "imaps://imap.example.org:1993"
    assert str(await discovery.server_of("example.org", "smtp")) == "smtp://smtp.example.org:587"
    assert await discovery.server_of("example.net", "imap") is None


async def test_only_a_definite_answer_counts_against_a_domain(dns):
    dns.records["own.org", "MX"] = dns.records["mx.org", "MX"] = ["1 mx.own.org."]
    dns.records["null.org", "MX"] = ["0 ."]
    dns.records["bare.org", "A"] = ["192.0.2.1"]
    dns.broken.add("broken.org")
    addresses = [f"a@{name}.org" for name in ("mx", "null", "bare", "broken", "absent")]
    assert list(await discovery.MailDomains("own.org").refusals(addresses)) == ["a@null.org", "a@absent.org"]


async def test_a_resolver_that_denies_everything_blocks_nothing(dns):
    assert await discovery.MailDomains("own.org").refusals(["a@example.org"]) == {}
