"""TLS for the listeners: a local CA and a server certificate that renews itself, or the user's own pair.

People install ca.pem in mail clients and system stores. So the CA is constrained to this gateway's names: whoever
steals its key can pose as nothing else.
"""

import asyncio
import ipaddress
import logging
import os
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gateway.errors import Invalid
from gateway.home import Home, write_file

log = logging.getLogger(__name__)

_CA_LIFE = timedelta(days=3650)
_SERVER_LIFE = timedelta(days=90)
_RENEW_BEFORE = timedelta(days=30)
_CHECK_SECONDS = 3600
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

Pair = tuple[ec.EllipticCurvePrivateKey, x509.Certificate]


class Certificates:
    """One context for every listener. Renewal reloads it in place, so new connections get the new certificate."""

    def __init__(self, home: Home) -> None:
        self._settings = home.settings.tls
        self._folder = Path(self._settings.directory or home.path("certs")).expanduser().absolute()
        self._names = _names([*_LOOPBACK, *self._settings.names, home.settings.server.host])
        if bool(self._settings.cert_file) != bool(self._settings.key_file):
            raise Invalid("tls.cert_file and tls.key_file go together. Set both, or neither.")
        self.ca_file = None if self._settings.cert_file else self._folder / "ca.pem"
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.minimum_version = ssl.TLSVersion.TLSv1_2
        self.refresh()

    def refresh(self) -> None:
        if self._settings.cert_file:
            self._load(os.path.expanduser(self._settings.cert_file), os.path.expanduser(self._settings.key_file))
            return
        try:
            self._renew()
        except OSError as error:
            raise Invalid(
                f"Cannot keep certificates in {self._folder}: {error.strerror}. Let this user write to that folder."
            ) from None
        self._load(str(self._folder / "server.pem"), str(self._folder / "server.key"))

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            self.refresh()

    def _load(self, cert_file: str, key_file: str) -> None:
        try:
            # Tried on a spare context first: a half-loaded pair would break the one in use.
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.context):
                context.load_cert_chain(cert_file, key_file, password=lambda: b"")
        except OSError as error:
            raise Invalid(
                f"Cannot use the certificate {cert_file} with the key {key_file}: {error.strerror}. "
                "Give a PEM certificate and its PEM key, without a passphrase."
            ) from None

    def _renew(self) -> None:
        ca = self._read("ca")
        if ca is None or not _covers(ca[1], self._names):
            if (self._folder / "ca.pem").exists():
                log.warning("Made a new CA, as the old one does not serve. Give clients %s again.", self.ca_file)
            ca = self._write("ca", _issue_ca(self._names))
        server = self._read("server")
        if server is None or server[1].issuer != ca[1].subject or _alternative_names(server[1]) != self._names:
            self._write("server", _issue_server(self._names, ca))

    def _read(self, stem: str) -> Pair | None:
        """None if the pair is missing, torn or due for renewal."""
        try:
            key = serialization.load_pem_private_key((self._folder / f"{stem}.key").read_bytes(), None)
            certificate = x509.load_pem_x509_certificate((self._folder / f"{stem}.pem").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
            return None
        valid = certificate.not_valid_before_utc <= _now() < certificate.not_valid_after_utc - _RENEW_BEFORE
        return (key, certificate) if valid else None

    def _write(self, stem: str, pair: Pair) -> Pair:
        pem = serialization.Encoding.PEM
        key = pair[0].private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        write_file(str(self._folder / f"{stem}.key"), key)
        # A folder outside the home is there for other users, such as other containers, to read ca.pem from.
        mode = 0o644 if self._settings.directory else 0o600
        write_file(str(self._folder / f"{stem}.pem"), pair[1].public_bytes(pem), mode)
        return pair


def _now() -> datetime:
    return datetime.now(UTC)


def _names(hosts: list[str]) -> list[x509.GeneralName]:
    found: list[x509.GeneralName] = []
    for host in hosts:
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            try:
                found.append(x509.DNSName(host.lower().encode("idna").decode()))
            except ValueError:
                raise Invalid(f"{host!r} is no host name. Correct it in tls.names.") from None
        else:
            if not address.is_unspecified:
                found.append(x509.IPAddress(address))
    return [name for name in dict.fromkeys(found) if name.value]


def _subtrees(names: list[x509.GeneralName]) -> list[x509.GeneralName]:
    return [x509.IPAddress(ipaddress.ip_network(n.value)) if isinstance(n, x509.IPAddress) else n for n in names]


def _covers(ca: x509.Certificate, names: list[x509.GeneralName]) -> bool:
    permitted = ca.extensions.get_extension_for_class(x509.NameConstraints).value.permitted_subtrees or []
    return all(name in permitted for name in _subtrees(names))


def _alternative_names(certificate: x509.Certificate) -> list[x509.GeneralName]:
    return list(certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)


def _issue_ca(names: list[x509.GeneralName]) -> Pair:
    constraints = x509.NameConstraints(permitted_subtrees=_subtrees(names), excluded_subtrees=None)
    # A name of its own, since clients refuse two CAs with one name and different keys.
    return _issue(f"agent-mail CA {os.urandom(4).hex()}", _CA_LIFE, constraints, None)


def _issue_server(names: list[x509.GeneralName], ca: Pair) -> Pair:
    return _issue("localhost", _SERVER_LIFE, x509.SubjectAlternativeName(names), ca)


def _issue(common_name: str, life: timedelta, names: x509.ExtensionType, issuer: Pair | None) -> Pair:
    """With all that the strict checks of Python 3.13's default context ask for."""
    is_ca = issuer is None
    key = ec.generate_private_key(ec.SECP256R1())
    signer = issuer[0] if issuer else key
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer[1].subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(_now() - timedelta(days=1))
        .not_valid_after(_now() + life)
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(names, critical=is_ca)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    return key, certificate
