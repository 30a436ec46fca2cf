"""The sandbox's own certificate authority."""

import ssl
from dataclasses import dataclass
from pathlib import Path

import trustme

from controlplane.sandbox.processes import LOOPBACK, write_private


@dataclass(frozen=True, slots=True)
class Identity:
    certificate: Path
    key: Path

    def save(self, certificate: trustme.Blob, key: trustme.Blob) -> None:
        write_private(self.key, key.bytes().decode())
        # Last, so that a certificate never exists without its key.
        write_private(self.certificate, certificate.bytes().decode())


class Authority:
    """Keeps what it issues in one folder, so that credentials survive a restart."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.directory = directory
        self.root = self._identity("ca")
        if not self.root.certificate.exists():
            ca = trustme.CA(path_length=0, organization_name="cellwright-sandbox-ca")
            self.root.save(ca.cert_pem, ca.private_key_pem)

    def issue(self, user: str, group: str | None = None) -> Identity:
        """A certificate that names `user` to Kubernetes, and can also serve on loopback."""
        identity = self._identity(user)
        if not identity.certificate.exists():
            ca = trustme.CA.from_pem(self.root.certificate.read_bytes(), self.root.key.read_bytes())
            # Kubernetes reads the common name as the user, and the organization as the group.
            leaf = ca.issue_cert("localhost", LOOPBACK, common_name=user, organization_name=group)
            identity.save(leaf.cert_chain_pems[0], leaf.private_key_pem)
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
