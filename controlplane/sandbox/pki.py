"""The sandbox's own certificate authority."""

import ipaddress
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from controlplane.sandbox.processes import LOOPBACK, write_private

VALIDITY = timedelta(days=3650)


@dataclass(frozen=True, slots=True)
class Identity:
    certificate: Path
    key: Path


class Authority:
    """Keeps what it issues in one folder, so that credentials survive a restart."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.directory = directory
        self.root = self._identity("ca")
        if not self.root.certificate.exists():
            self._create_root()

    def issue(self, user: str, group: str | None = None) -> Identity:
        """A certificate that names `user` to Kubernetes, and can also serve on loopback."""
        identity = self._identity(user)
        if identity.certificate.exists():
            return identity
        root = x509.load_pem_x509_certificate(self.root.certificate.read_bytes())
        root_key = serialization.load_pem_private_key(self.root.key.read_bytes(), None)
        assert isinstance(root_key, ec.EllipticCurvePrivateKey)
        key = ec.generate_private_key(ec.SECP256R1())
        hosts = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address(LOOPBACK))]
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        draft = (
            _draft(_name(user, group), root.subject, key, root_key)
            .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        )
        _save(identity, key, draft.sign(root_key, hashes.SHA256()))
        return identity

    def server_context(self, identity: Identity) -> ssl.SSLContext:
        """For a server that admits only holders of this authority's certificates."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.root.certificate)
        context.load_cert_chain(identity.certificate, identity.key)
        context.verify_mode = ssl.CERT_REQUIRED
        return context

    def client_context(self, identity: Identity) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.root.certificate)
        context.load_cert_chain(identity.certificate, identity.key)
        return context

    def _identity(self, name: str) -> Identity:
        return Identity(self.directory / f"{name}.crt", self.directory / f"{name}.key")

    def _create_root(self) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name("cellwright-sandbox-ca")
        signs_certificates = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=True,
            crl_sign=True,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        draft = (
            _draft(name, name, key, key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs_certificates, critical=True)
        )
        _save(self.root, key, draft.sign(key, hashes.SHA256()))


def _name(common_name: str, organization: str | None = None) -> x509.Name:
    parts = {NameOID.ORGANIZATION_NAME: organization, NameOID.COMMON_NAME: common_name}
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts.items() if value])


def _draft(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    issuer_key: ec.EllipticCurvePrivateKey,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    # Python 3.13 refuses certificates that lack the key identifiers.
    subject_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + VALIDITY)
        .add_extension(subject_id, critical=False)
        .add_extension(issuer_id, critical=False)
    )


def _save(identity: Identity, key: ec.EllipticCurvePrivateKey, signed: x509.Certificate) -> None:
    pem = serialization.Encoding.PEM
    key_format = serialization.PrivateFormat.TraditionalOpenSSL
    key_text = key.private_bytes(pem, key_format, serialization.NoEncryption()).decode()
    write_private(identity.key, key_text)
    # Last, because its presence says that the pair is whole.
    write_private(identity.certificate, signed.public_bytes(pem).decode())
