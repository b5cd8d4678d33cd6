import ssl
from datetime import timedelta

import pytest
from cryptography import x509

from gateway import certificates
from gateway.certificates import Certificates
from gateway.errors import Invalid
from gateway.home import Home


def handshake(server_context, ca_file, name):
    """The certificate that a client with Python's default context, at its strictest, accepts."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = context.wrap_bio(down, up, server_hostname=name), server_context.wrap_bio(up, down, True)
    for side in (client, server):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
    return client.getpeercert()


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1", "::1", "gateway", "192.0.2.7"])
def test_the_default_context_accepts_each_of_our_names(tmp_path, name):
    made = Certificates(Home(tmp_path, {"tls.names": "Gateway", "server.host": "192.0.2.7"}))
    assert handshake(made.context, tmp_path / "certs" / "ca.pem", name)


@pytest.mark.parametrize("name", ["example.com", "192.0.2.7"])
def test_the_ca_cannot_sign_for_another_name(tmp_path, name):
    made = Certificates(Home(tmp_path))
    made._write("forged", certificates._issue_server(certificates._names([name]), made._read("ca")))
    forged = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    forged.load_cert_chain(tmp_path / "certs" / "forged.pem", tmp_path / "certs" / "forged.key")
    with pytest.raises(ssl.SSLCertVerificationError, match="permitted subtree violation"):
        handshake(forged, made.ca_file, name)


def test_an_old_certificate_is_renewed_in_place_under_the_same_ca(tmp_path, monkeypatch):
    now = certificates._now()
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "_now", lambda: now - timedelta(days=70))
        made = Certificates(Home(tmp_path))
    ca, old = made.ca_file.read_bytes(), handshake(made.context, made.ca_file, "localhost")
    made.refresh()
    new = handshake(made.context, made.ca_file, "localhost")
    assert new["serialNumber"] != old["serialNumber"]
    assert made.ca_file.read_bytes() == ca
    assert handshake(Certificates(Home(tmp_path)).context, made.ca_file, "localhost") == new


def test_a_new_name_gets_a_new_ca_and_says_so(tmp_path, caplog):
    Certificates(Home(tmp_path))
    made = Certificates(Home(tmp_path, {"tls.names": "mail.example.org"}))
    assert handshake(made.context, made.ca_file, "mail.example.org")
    assert "Made a new CA" in caplog.text


def test_a_torn_pair_is_made_again(tmp_path):
    Certificates(Home(tmp_path))
    (tmp_path / "certs" / "server.key").write_bytes((tmp_path / "certs" / "ca.key").read_bytes())
    made = Certificates(Home(tmp_path))
    assert handshake(made.context, made.ca_file, "localhost")


def test_users_may_bring_their_own(tmp_path):
    theirs = Certificates(Home(tmp_path / "theirs", {"tls.names": "mail.example.org"})).ca_file
    pair = {"tls.cert_file": str(theirs.with_name("server.pem")), "tls.key_file": str(theirs.with_name("server.key"))}
    made = Certificates(Home(tmp_path / "home", pair))
    serial = x509.load_pem_x509_certificate(theirs.with_name("server.pem").read_bytes()).serial_number
    assert int(handshake(made.context, theirs, "mail.example.org")["serialNumber"], 16) == serial
    assert not (tmp_path / "home" / "certs").exists()
    with pytest.raises(Invalid, match="Give a PEM certificate and its PEM key"):
        Certificates(Home(tmp_path / "home", pair | {"tls.key_file": str(theirs.with_name("ca.key"))}))
    with pytest.raises(Invalid, match="go together"):
        Certificates(Home(tmp_path / "home", pair | {"tls.key_file": ""}))
