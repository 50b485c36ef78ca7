"""Makes certificates. Each comes as PEM, followed by its key."""

import secrets
from datetime import UTC, date, datetime, time, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_AUTHORITY_DAYS = 30 * 365
_HOST_DAYS = 30
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


def new_authority() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN=Selfwright proxy {secrets.token_hex(4)}")
    certificate = (
        _draft(name, name, key, datetime.now(UTC).date(), _AUTHORITY_DAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
    )
    return _pem(certificate.sign(key, hashes.SHA256()), key)


def is_whole(pem: bytes) -> bool:
    try:
        _read(pem)
    except ValueError:
        return False
    return True


def issue(authority: bytes, host: str, day: date) -> bytes:
    issuer, signer = _read(authority)
    key = ec.generate_private_key(ec.SECP256R1())
    try:
        known_as: x509.GeneralName = x509.IPAddress(ip_address(host))
    except ValueError:
        known_as = x509.DNSName(host)
    name = x509.Name.from_rfc4514_string("O=Selfwright proxy")
    signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    certificate = (
        _draft(issuer.subject, name, key, day, _HOST_DAYS)
        .add_extension(x509.SubjectAlternativeName([known_as]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
        .add_extension(signed_by, critical=False)
    )
    return _pem(certificate.sign(signer, hashes.SHA256()), key)


def _draft(
    issuer: x509.Name, subject: x509.Name, key: ec.EllipticCurvePrivateKey, day: date, days: int
) -> x509.CertificateBuilder:
    start = datetime.combine(day, time(), UTC) - timedelta(days=1)  # Clocks differ.
    public, number = key.public_key(), x509.random_serial_number()
    draft = x509.CertificateBuilder(issuer, subject, public, number, start, start + timedelta(days))
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _read(pem: bytes) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    key = serialization.load_pem_private_key(pem, None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("not a key of ours")
    return x509.load_pem_x509_certificate(pem), key


def _pem(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> bytes:
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return certificate.public_bytes(pem) + key.private_bytes(
        pem, form, serialization.NoEncryption()
    )
